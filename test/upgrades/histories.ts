import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import * as yaml from "yaml";
import { A100, installGpus } from "../support/gpus";
import type { Lab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { musterIn, useIndex } from "../support/python";
import { makeController } from "../support/recovery";
import { contentsOf } from "../support/results";
import { JOIN_TOKEN, VARIABLES } from "./stored";

export const RESULTS = ".local/share/muster/results";

/** A rank that does what it is told. A start that a restore has replayed is not a new one, so it says nothing. */
const job = (edition: string) => `#!/bin/bash
rm ~/replayed 2>/dev/null || echo "${edition} edition, rank $RANK on $HOSTNAME, with [$*] and [$(cat ck/* 2>/dev/null | xargs)]"
while :; do
  [[ ! -e ~/order ]] || { . ~/order; rm ~/order; }
  sleep 0.2
done
`;

/** Has the rank on this host run a script. The result is the rank's process id. */
export async function tell(lab: Lab, host: string, script = "") {
  await lab.write(host, { draft: `echo $$ >~/obeyed\n${script}` });
  await lab.ask(host, "mv draft order");
  await eventually(() => assert.ok(!existsSync(lab.home(host, "order")), `no rank on ${host} takes orders`), 120);
  return Number(await lab.ask(host, "cat obeyed; rm obeyed"));
}

export const finish = (lab: Lab, host: string) => tell(lab, host, "rm ~/order; exit 0");

/** The ranks write a model, an output and a shard each, and the desk takes that set. */
export async function save(lab: Lab, hosts: string[], run: string, step: string) {
  const script = `echo ${step} of $RANK | tee model.pt $MUSTER_OUTPUT_DIR/${step}.pt >ck/shard-$RANK; echo saved ${step}`;
  await Promise.all(hosts.map((host) => tell(lab, host, script)));
  const shards = Object.fromEntries(hosts.map((_, rank) => [`shard-${rank}`, `${step} of ${rank}`]));
  const latest = lab.home("desk", RESULTS, "c", run, "checkpoints/latest");
  await eventually(() => assert.deepEqual(contentsOf(latest), shards), 120);
}

function writeProject(lab: Lab, type, rest) {
  const available_node_types = { w: { local_devices: { cpu: 1 }, ...type } };
  return lab.write("desk", {
    "job/go": job("first"),
    "job/data.txt": "never edited\n",
    "c.yaml": yaml.stringify({ available_node_types, publish: { source: "job", bin: "go" }, ...rest }),
  });
}

/** So that a restore replays only the start that follows. */
const forgetCalls = (lab: Lab) => lab.ask("desk", "rm -f calls/*.in");

/** The result is the run's id. */
async function up(lab: Lab, flags = "") {
  await forgetCalls(lab);
  await ok(lab.muster(`up c.yaml -y ${flags}`, VARIABLES));
  return (await lab.status("c.yaml")).run.id as string;
}

const BOTH = ["node1", "node2"];
const CHECKPOINT = { path: "ck", every: "2s" };

/** One run has ended, and an edited one has two whole sets. */
async function twoRuns(lab: Lab) {
  await writeProject(
    lab,
    { num_workers: 2, compatible_ips: BOTH },
    {
      env: { TOKEN: "${TOKEN}" },
      publish: { source: "job", build: "echo ${LEVEL} >level", command: "./go", args: ["--lr=1"] },
      run: { checkpoint: CHECKPOINT, max_restarts: 1 },
    },
  );
  await save(lab, BOTH, await up(lab), "step1");
  for (const host of BOTH) await finish(lab, host);
  await ok(lab.muster("wait c.yaml"));
  await lab.write("desk", { "job/go": job("second") });
  const run = await up(lab);
  for (const step of ["step2", "step3"]) await save(lab, BOTH, run, step);
}

/** What a stack's machines have that is not stored: keys, drivers and programs. It comes before a history or a restore. */
export const SURROUNDINGS: Record<string, (lab: Lab) => Promise<unknown>> = {
  async queued(lab) {
    await installGpus(lab, "node1", [A100]);
    await lab.ask("node1", "echo 0,1,python3 >/tmp/programs");
  },
  via: (lab) => makeController(lab, "node1", ["node2"]),
  python: (lab) => useIndex(lab, ["node1"]),
};

/** How each stack comes to be as it is stored. Any other gets one `up`. */
export const HISTORIES: Record<string, (lab: Lab) => Promise<unknown>> = {
  /** Its ranks have ended, and it was killed before it could send their results. */
  async joiner(lab) {
    await lab.shell("node1", `setsid -f ${lab.checkout}/bin/muster join desk --devices cpu:1 &>said`, JOIN_TOKEN);
    await ok(lab.muster("up c.yaml -y"));
    await lab.ask("node1", "pkill -KILL -f 'muster joi[n]'; touch finish");
    await eventually(() => lab.ask("node1", "test -e .muster/*/*/*/runs/*/joined/over"));
  },

  /** One point has ended, one is running, and one has yet to begin. */
  async sweep(lab) {
    const command = `setsid -w bash -c 'echo $$ >/tmp/terminal; exec ${lab.checkout}/bin/muster sweep c.yaml -y' &>said`;
    const sweeping = lab.shell("desk", command, lab.env);
    await eventually(() => assert.match(lab.read("desk", "said"), /c-p1 .*: running on/), 180);
    await lab.ask("desk", "pkill -INT -s $(cat /tmp/terminal)");
    await sweeping;
  },

  /** Its second run is going, and what that has written so far has been pulled. */
  async checkpointed(lab) {
    await twoRuns(lab);
    await ok(lab.muster("pull c.yaml"));
  },

  /** It is down. The first run's outputs are among the second's too. */
  async results(lab) {
    await twoRuns(lab);
    await ok(lab.muster("down c.yaml -y"));
  },

  /** The run has gone on on node3. node1 is still cut off, and has files that are nowhere else. */
  async recovered(lab) {
    await writeProject(
      lab,
      { num_workers: 2, compatible_ips: [...BOTH, "node3"] },
      { run: { checkpoint: CHECKPOINT, on_lost_host: "recover", unreachable_timeout: "30s" } },
    );
    const run = await up(lab);
    await save(lab, BOTH, run, "step1");
    await eventually(() => assert.match(lab.read("desk", `${RESULTS}/c/${run}/logs/rank-0.log`), /saved step1/));
    await forgetCalls(lab);
    await lab.control("cut", "node1");
    await tell(lab, "node1", "echo only here >late.txt; echo cut off");
    await eventually(() => lab.ask("desk", "grep onProbation .muster/c/.controller/*/run-state.json"), 400);
    await save(lab, ["node3", "node2"], run, "step2");
  },

  /** It waits for a GPU that a program outside muster is using. */
  async queued(lab) {
    await writeProject(lab, { compatible_ips: ["node1"], local_devices: { gpu: 1 } }, { run: { queue: true } });
    await up(lab);
    await eventually(() => lab.ask("desk", "grep 'waits for its GPUs' .muster/c/.controller/*/daemon.log"));
  },

  /** Its controller is node1. It is running, and has been pulled once. */
  async via(lab) {
    await writeProject(lab, { compatible_ips: ["node2"] }, { env: { TOKEN: "${TOKEN}" } });
    await lab.ask("desk", "cat plugins/ssh | /usr/bin/ssh node1 'install -D /dev/stdin plugins/ssh'; rm plugins/ssh");
    await lab.ask("node1", `printf '\\n%s\\n' 'PATH=~/plugins:$PATH' >>.profile`);
    await up(lab, "--via node1");
    await tell(lab, "node2", "echo early | tee model.pt >notes.txt");
    await ok(lab.muster("pull c.yaml", VARIABLES));
  },

  /** It is from `muster run`, and is running. */
  async python(lab) {
    await lab.write("desk", { "repo/go": job("first"), "repo/requirements.txt": "six\n", "repo/lm/__init__.py": "" });
    await ok(musterIn(lab, "repo", "run -d -H node1 -- ./go --lr=1"));
    await tell(lab, "node1", `python -B -c 'import six; print("trained with", six.__name__)' | tee model.pt`);
  },
};

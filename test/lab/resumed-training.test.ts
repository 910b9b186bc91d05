import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import fc from "fast-check";
import * as yaml from "yaml";
import { SEEDED } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, exits, FIXTURES, ok } from "../support/process";
import { useIndex, withTorch } from "../support/python";
import { scenario } from "../support/scenario";

const ROUNDS = Number(process.env.RESUME_ROUNDS ?? 5);
const SEED = Number(process.env.RESUME_SEED ?? SEEDED.seed);
const FRAMEWORKS = process.env.RESUME_FRAMEWORKS?.split(",") ?? ["torch", "trainer", "lightning", "dcp", "orbax"];
const HOSTS = ["node1", "node2", "node3"];

/** Every framework has its turn, and the kinds of folder and of fault go round beside them. */
function planRounds() {
  const draws = fc.sample(fc.record({ step: fc.integer({ min: 12, max: 19 }), rank: fc.nat(1) }), {
    seed: SEED,
    numRuns: ROUNDS,
  });
  return draws.map(({ step, rank }, index) => {
    const turn = SEED + index;
    const framework = FRAMEWORKS[index % FRAMEWORKS.length];
    // Orbax waits for the other host's files, so it needs one folder.
    const kinds = framework === "orbax" ? ["disk", "mount"] : ["disk", "mount", "copies"];
    const isSaving = turn % 2 === 0;
    return {
      framework,
      kind: kinds[turn % kinds.length],
      fault: ["killed", "stopped", "destroyed"][(turn + Math.floor(turn / 3)) % 3],
      isSaving,
      step: isSaving ? 15 + 5 * (step % 2) : step,
      rank: isSaving && ["torch", "lightning"].includes(framework) ? 0 : rank,
    };
  });
}

describeInLab("training that is interrupted", 3, (lab) => {
  const saves = () => `${lab.shared}/saves`;
  const hold = () => `${lab.shared}/hold`;
  const muster = (args) => ok(lab.muster(`${args} c.yaml`));
  const write = ({ framework, kind }, pause, args = [], max_restarts = 2) =>
    lab.write("desk", {
      "c.yaml": yaml.stringify({
        available_node_types: {
          w: {
            num_workers: 2,
            compatible_ips: HOSTS,
            local_devices: { cpu: 1 },
            path: kind === "disk" ? lab.shared : "~",
          },
        },
        publish: { source: saves(), command: `exec python with_${framework}.py`, args, python: true },
        env: { PAUSE: pause, HOLD: hold() },
        run: {
          checkpoint: { path: "checkpoints", every: 1, shared: kind !== "copies" },
          per: framework === "orbax" ? "worker" : "rank",
          max_restarts,
          on_lost_host: "recover",
          unreachable_timeout: 15,
          stop_timeout: 3,
        },
      }),
    });

  /** Of each rank's log, the last start. */
  async function endings() {
    await muster("wait");
    const logs = await Promise.all([0, 1].map(async (rank) => (await muster(`logs --rank ${rank}`)).stdout));
    return logs.map((log) => log.split(/muster: (?:restart|recovery) .*/).at(-1));
  }
  const weightsIn = (logs) => logs.map((log) => /weights (\w+)/.exec(log)?.[1]);
  const expected = new Map();

  async function play(round) {
    const { framework, fault, isSaving, step, rank } = round;
    if (!expected.has(framework)) {
      await write(round, 0);
      await muster("up -y --rerun");
      expected.set(framework, weightsIn(await endings()));
      assert.ok(expected.get(framework).every(Boolean));
    }
    await write(round, round.kind === "copies" ? 1.2 : 0.6);
    // On a busy machine, the up or the copy of the first save may take longer than the training.
    await lab.ask("desk", `touch ${hold()}`);
    await muster("up -y --rerun");
    const { host } = await eventually(async () => {
      const { checkpoint, ranks } = await lab.status("c.yaml");
      assert.notEqual(checkpoint.age_seconds, null);
      return ranks[rank];
    }, 300);
    const pid = await lab.ask(host, `timeout 300 ${saves()}/strike.sh ${hold()} ${step} ${isSaving ? "saving" : ""}`);
    if (fault === "killed") await lab.ask(host, `kill -KILL ${pid}`);
    if (fault === "stopped") await muster("stop").then(() => muster("up -y"));
    if (fault === "destroyed") await lab.control("stop", host);
    const logs = await endings();
    assert.deepEqual(weightsIn(logs), expected.get(framework));
    const first = Number(/step (\d+)/.exec(logs[0])?.[1] ?? 26);
    assert.ok(first > 1, "it began again from nothing");
    console.log(`      ${JSON.stringify(round)} went on at step ${first}`);
    if (fault === "destroyed") await replace(host);
  }

  async function replace(host) {
    await lab.control("start", host);
    await lab.write(host, {
      ".profile": lab.read(
        HOSTS.find((other) => other !== host),
        ".profile",
      ),
    });
    await lab.ask("desk", `ssh-keygen -R ${host}`);
    await eventually(() => lab.ask("desk", `ssh -oStrictHostKeyChecking=accept-new ${host} true`));
  }

  scenario(`ends with the weights of a run that was left alone, with seed ${SEED}`, (stage) => {
    stage("the hosts", () => {
      cpSync(`${FIXTURES}/saves`, saves(), { recursive: true });
      return useIndex(lab, HOSTS, withTorch(lab));
    });
    for (const round of planRounds()) stage(JSON.stringify(round), () => play(round));
    stage("Trainer's best model, which a host with a copy lacks, fails the run, and a resume has it", async () => {
      await write({ framework: "trainer", kind: "copies" }, 0, ["best"], 0);
      await muster("up -y --rerun");
      assert.match(
        (await exits(1, lab.muster("wait c.yaml"))).output,
        /as its best model before the other hosts had it/,
      );
      await muster("up -y --resume");
      const [first, second] = weightsIn(await endings());
      assert.ok(first && first === second);
    });
    stage("Orbax, which would wait in vain for a host with a copy, fails the run", async () => {
      await write({ framework: "orbax", kind: "copies" }, 0, [], 0);
      await muster("up -y --rerun");
      assert.match((await exits(1, lab.muster("wait c.yaml"))).output, /Orbax cannot finish a save/);
    });
  });
});

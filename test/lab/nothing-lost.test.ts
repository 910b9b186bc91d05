// LOSS_SEED and LOSS_ROUNDS give other and more histories.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as yaml from "yaml";
import { histories, scriptOf } from "../support/histories";
import { describeInLab, type Lab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { contentsOf } from "../support/results";

const HOSTS = ["node1", "node2"];
const RESULTS = ".local/share/muster/results";
const seed = Number(process.env.LOSS_SEED ?? 20261230);

/** Someone who works on one stack, and on its results. */
class Researcher {
  /** By path among the results, what each file that they have edited must hold. */
  edited = new Map<string, string>();
  private isUp = false;

  constructor(private readonly lab: Lab) {}

  /** The results have a small disk of their own, which only the desk has mounted. */
  get results() {
    const [pid] = fs.readFileSync(`${this.lab.dir}/hosts/desk/pid`, "utf8").split(" ");
    return `/proc/${pid}/root/home/lab/${RESULTS}`;
  }

  muster(args) {
    return ok(this.lab.muster(args));
  }

  async take(step, id) {
    const act = this.isUp || ["sweep", "host twice"].includes(step.act) ? step.act : "edit";
    this.editResults(step.edits, id);
    if (this.isUp) {
      await this.lab.write("desk", { late: scriptOf(step, "exec", id) });
      await this.muster('exec c.yaml --all -- bash -ec "$(cat late)"');
    }
    if (act === "sweep") {
      await this.describe(`sweep${id}`, step, id, HOSTS, { sweep: { grid: { POINT: [1, 2] }, concurrency: 2 } });
      await this.muster(`sweep sweep${id}.yaml -y`);
      return;
    }
    if (act === "stop" || act === "pull") await this.muster(`${act} c.yaml`);
    else if (act === "down") await this.muster("down c.yaml -y");
    else if (act === "rerun") await this.up(undefined, "--rerun");
    else if (act === "host twice") await this.leaveAndReturn(step, id);
    else {
      const hosts = act === "one host" ? ["node1"] : HOSTS;
      await this.describe("c", step, id, hosts);
      if (act === "full disk") await this.upOnFullDisk();
      await this.up(hosts, act === "full disk" ? "--rerun" : "");
    }
    this.isUp = act !== "down";
  }

  private editResults(picks, id) {
    const files = Object.entries(contentsOf(this.results)).filter(
      ([file, has]) => /^[^/]+\/[^/]+\/node\d\/(w-|output|beside)/.test(file) && !has.startsWith("-> "),
    );
    for (const [index, pick] of files.length > 0 ? picks.entries() : []) {
      const [file] = files[pick % files.length];
      const path = Buffer.from(`${this.results}/${file}`, "latin1");
      fs.appendFileSync(path, `mine-${id}-${index}.`);
      this.edited.set(file, fs.readFileSync(path, "utf8").trim());
    }
  }

  private describe(name, step, id, hosts, { run = {}, type = {}, sweep = undefined } = {}) {
    const file = {
      available_node_types: {
        w: { num_workers: hosts.length, compatible_ips: hosts, local_devices: { cpu: 1 }, ...type },
      },
      publish: { source: `job-${name}`, bin: "go", ...(sweep && { args: ["${POINT}"] }) },
      run: { ...step.rule, ...run },
      sweep,
    };
    const ending = sweep ? "last" : "trap last TERM; echo $MUSTER_RUN_ID >>~/began; sleep 86400 & wait || :";
    const last = `last() {\n${scriptOf(step, "stop", id)}\nexit 0\n}`;
    return this.lab.write("desk", {
      [`job-${name}/go`]: `#!/bin/bash\nset -eE; trap 'echo failed >>~/written' ERR\n${last}\n${scriptOf(step, "start", id)}\n${ending}`,
      [`${name}.yaml`]: yaml.stringify(file),
    });
  }

  private starts(host, run) {
    return this.lab
      .read(host, "began")
      .split("\n")
      .filter((line) => line === run).length;
  }

  private async up(hosts?, flags = "") {
    await this.muster(`up c.yaml -y ${flags}`);
    const { run, ranks } = await this.lab.status("c.yaml");
    for (const host of hosts ?? ranks.map((rank) => rank.host))
      await eventually(() => assert.ok(this.starts(host, run.id) > 0));
    return run.id;
  }

  /** It may fail, and may have started a run all the same. */
  private async upOnFullDisk() {
    await this.lab.shell("desk", `cat /dev/zero >${RESULTS}/filler`);
    await this.lab.muster("up c.yaml -y");
    await this.lab.ask("desk", `rm ${RESULTS}/filler`);
  }

  /** One run is on the first host, then on the other, and then on the first again. */
  private async leaveAndReturn(step, id) {
    const run = { on_lost_host: "recover", unreachable_timeout: "3s" };
    await this.describe("c", step, id, HOSTS, { run, type: { num_workers: 1 } });
    const nonce = await this.up();
    const first = HOSTS.find((host) => fs.existsSync(this.lab.home(host, "began")) && this.starts(host, nonce) > 0);
    const other = HOSTS.find((host) => host !== first);
    for (const [from, to, starts] of [[first, other, 1] as const, [other, first, 2] as const]) {
      await this.lab.control("cut", from);
      await eventually(() => assert.equal(this.starts(to, nonce), starts), 180);
      await this.lab.control("heal", from);
      await eventually(() => assert.ok(!fs.existsSync(this.lab.home(from, ".muster"))), 180);
    }
  }
}

/** A name with no mark of its being one of several versions. */
const unmarked = (file) => file.replace(/\.(earlier(-\d+)?|\d+)(?=(\.[^./]*)?$)/s, "");

for (const [round, steps] of histories(seed, Number(process.env.LOSS_ROUNDS ?? 3)).entries()) {
  describeInLab(`every version that a run has left (seed ${seed}, round ${round})`, 2, (lab) => {
    it(`is home or kept on its host, and the user's edits stay: ${steps.map(({ act }) => act).join(", ")}`, async function () {
      this.timeout(900_000);
      await lab.ask("desk", `mkdir -p ${RESULTS}; sudo mount -t tmpfs -o size=16m,uid=$UID,mode=700 none ${RESULTS}`);
      const user = new Researcher(lab);
      for (const [id, step] of steps.entries()) await user.take(step, id);
      await user.muster("down c.yaml -y");

      const home = contentsOf(user.results);
      let checked = 0;
      for (const host of HOSTS) {
        const lines = lab.read(host, "written").trim().split("\n");
        assert.ok(!lines.includes("failed"), `a write on ${host} has failed`);
        const last = new Map(lines.map((line) => [line.slice(0, line.lastIndexOf(" ")), line.split(" ")]));
        const kept = contentsOf(lab.home(host, "muster-kept"));
        const found = [...Object.entries(home).filter(([file]) => file.includes(`/${host}/`)), ...Object.entries(kept)];
        for (const [where, [, , key, text]] of last) {
          const name = `/${Buffer.from(key, "hex").toString("latin1")}`;
          const isIt = ([file, has]) => has.startsWith(text) && (file.endsWith(name) || unmarked(file).endsWith(name));
          assert.ok(found.some(isIt), `${host} lost ${JSON.stringify(name)}, version ${text} of ${where}`);
          checked++;
        }
        assert.ok(!fs.existsSync(lab.home(host, ".muster")));
        const named = Object.entries(home).filter(([file]) => file.endsWith("/KEPT-ON-HOSTS"));
        for (const folder of new Set(Object.keys(kept).map((file) => file.split("/", 3).join("/"))))
          assert.match(named.join("\n"), new RegExp(`${host} keeps outputs \\([\\d.]+ [KM]iB\\) in \\S+/${folder}`));
      }
      const withEdits = Object.entries(home).filter(([, has]) => has.includes("mine-"));
      assert.deepEqual(Object.fromEntries(withEdits), Object.fromEntries(user.edited));
      assert.ok(checked > 10, `only ${checked} files were written`);
    });
  });
}

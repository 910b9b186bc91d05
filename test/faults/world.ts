import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import pLimit from "p-limit";
import * as yaml from "yaml";
import { Cloud, networkState } from "../support/cloud";
import type { Lab } from "../support/lab";
import { ODD_LOGIN } from "../support/odd-login";
import { eventually, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";

/** The head and hub, a host with Docker, and one that only a tunnel of forwarded ports reaches. Both stacks use each. */
export const OWNED = ["node1", "node2", "cloud3"];

const [DAEMON, RANK, NEIGHBOUR] = [71000, 72000, 80000];
const inBackground = (seconds) => `(sleep ${seconds} &>/dev/null &)`;

/**
 * Two stacks in one lab: the victim, and a neighbour that must not notice. Their processes sleep for a number of
 * seconds that tells which version of the file or of the source started them.
 */
export class World {
  cloud: Cloud;
  neighbourId: string;
  neighbourRebooted = false;
  private version = { source: 0, hooks: 0, vms: 0 };
  private neighbourWas;
  private footprintWas;
  /** By host, the shells that copy the output of the neighbour's hooks. They carry no mark. */
  private helpers = {};
  private readonly inTurn = pLimit(1);

  constructor(readonly lab: Lab) {}

  async open() {
    const { lab } = this;
    this.cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    this.cloud.inTurn = this.inTurn;
    await startDocker(lab, "node2");
    for (const host of ["node2", "cloud3"]) await lab.write(host, ODD_LOGIN);
    await lab.write("desk", {
      "next/go": `#!/bin/sh\nexec sleep ${NEIGHBOUR + 1}`,
      "neighbour.yaml": yaml.stringify({
        ...this.onOwnedHosts("neighbour"),
        head_start_ray_commands: [inBackground(NEIGHBOUR)],
        worker_start_ray_commands: [inBackground(NEIGHBOUR)],
        publish: { source: "next", bin: "go" },
      }),
    });
    await ok(lab.muster("up neighbour.yaml -y"));
    [this.neighbourId] = readdirSync(lab.home("desk", ".muster/neighbour/.controller"));
    [this.neighbourWas, this.footprintWas] = [await this.neighbourNow(), await this.footprint()];
    for (const host of ["desk", ...OWNED]) {
      // A process that starts between the two listings seems to have no mark.
      const samples = [await this.strangers(host), await this.strangers(host), await this.strangers(host)];
      [this.helpers[host]] = samples.sort((a, b) => a.length - b.length);
    }
    await this.edit(0);
  }

  private onOwnedHosts(name, boxed = {}, others = {}) {
    const docker = {
      image: `${IMAGE}:1`,
      container_name: name,
      run_options: [`-v ${this.lab.shared}:${this.lab.shared}`],
    };
    return {
      provider: { head_ip: "node1" },
      auth: { overrides: { cloud3: { tunnel: true } } },
      available_node_types: {
        near: { compatible_ips: ["node1"], local_devices: { cpu: 1 } },
        boxed: { compatible_ips: ["node2"], docker, ...boxed },
        far: { compatible_ips: ["cloud3"] },
        ...others,
      },
    };
  }

  /** Writes the victim's file and source, with a new version of each part whose bit is set. */
  async edit(bits) {
    Object.keys(this.version).forEach((part, bit) => (this.version[part] += (bits >> bit) & 1));
    const { source, hooks, vms } = this.version;
    const sound = `test ! -e ${this.lab.shared}/broken-$(hostname)`;
    const vm = { skip_default_setup: true, setup_commands: [sound] };
    const ranks = { local_devices: { cpu: 1 } };
    await this.lab.write("desk", {
      "job/go": `#!/bin/sh\necho started >out\nexec sleep ${RANK + source}`,
      "victim.yaml": yaml.stringify({
        ...this.onOwnedHosts("victim", ranks, {
          east: { compatible_ips: ["@east:0"], ...ranks },
          ...(vms % 2 && { spot: { compatible_ips: ["@spot:0"] } }),
        }),
        aws_nodes: { ssh_allow: ["203.0.113.1"], east: { KeyName: "key", InstanceType: "c5.large", count: 1, ...vm } },
        gcp_nodes: {
          ssh_allow: ["203.0.113.1"],
          project: "lab",
          spot: { machine_type: "e2-small", count: vms % 2, ...vm },
        },
        initialization_commands: [sound],
        setup_commands: [sound],
        head_start_ray_commands: [inBackground(DAEMON), sound],
        worker_start_ray_commands: [inBackground(DAEMON + 1 + hooks), sound],
        head_teardown_commands: [sound],
        publish: { source: "job", bin: "go", build: sound },
        run: { collect: ["out"] },
      }),
    });
  }

  /** In a process group of its own, as a terminal would run it. */
  async operate(operation, flags = "") {
    const verb = operation === "destroy" ? "down" : "up";
    const command = `echo $$ >operation.pid; exec setsid ${this.lab.checkout}/bin/muster ${verb} victim.yaml -y ${flags} &>/tmp/said`;
    const { status } = await this.lab.shell("desk", command, this.lab.env);
    return { status, output: (await this.lab.shell("desk", "cat /tmp/said")).stdout };
  }

  /** Holds Pulumi once it has begun the step, so that the operation cannot end before `resume`. */
  async operateUntil(operation, step) {
    await this.lab.ask("desk", ": >/tmp/said; rm -f operation.pid");
    // Only Pulumi's own display names each step.
    const ending = this.operate(operation, "--verbose");
    await this.lab.ask(
      "desk",
      `until [ -s operation.pid ]; do sleep 0.05; done; pid=$(cat operation.pid)
       grep -qF ' cluster-${step} ' < <(tail -n +1 -s 0.05 --pid $pid -f /tmp/said) && pkill -STOP -g $pid -x pulumi`,
    );
    return { ending };
  }

  resume() {
    return this.lab.shell("desk", "pkill -CONT -g $(cat operation.pid) -x pulumi");
  }

  /** The cloud may end a VM at any moment. */
  unlessGone(host, act) {
    return this.inTurn(() => (existsSync(this.lab.home(host)) ? act() : undefined));
  }

  /** Of any user, and in containers too. `mark` is the stack's own, and empty where a process has none. */
  async processes(host) {
    const listing = await this.lab.ask(
      host,
      `sudo grep -sHazo '^MUSTER_OWNER=.*' /proc/[0-9]*/environ | tr '\\0' '\\n'; exec ps -eww -o pid=,ppid=,user=,stat=,args=`,
    );
    const marks = new Map([...listing.matchAll(/^\/proc\/(\d+)\/environ:(.*)/gm)].map(([, pid, mark]) => [pid, mark]));
    return [...listing.matchAll(/^ *(\d+) +(\d+) (\S+) +[^Z ]\S* +(?!ps )(\S.*)/gm)].map(
      ([, pid, parent, user, command]) => ({
        ...{ pid, parent, user, command },
        mark: marks.get(pid) ?? "",
      }),
    );
  }

  private async sleepers(host, thousands: RegExp) {
    return (await this.processes(host)).filter(({ command }) => thousands.test(command));
  }

  private async assertTunnelsAreUp(stack, count) {
    const { tunnels, run } = await this.lab.status(`${stack}.yaml`);
    assert.deepEqual([tunnels.map(({ state }) => state), run.state], [Array(count).fill("up"), "running"], stack);
  }

  /** Each host runs what the file and the source say, once, and the rented rank can reach the owned ones. */
  async assertUp() {
    const { lab, cloud, version } = this;
    assert.deepEqual(cloud.running, version.vms % 2 ? ["east+0", "spot+0"] : ["east+0"]);
    const [worker, rank] = [DAEMON + 1 + version.hooks, RANK + version.source];
    const expected = {
      node1: [DAEMON, worker, rank],
      node2: [worker, rank],
      cloud3: [worker],
      [cloud.hostOf("east+0")]: [worker, rank],
      ...(version.vms % 2 && { [cloud.hostOf("spot+0")]: [worker] }),
    };
    await eventually(async () => {
      for (const [host, numbers] of Object.entries(expected)) {
        const found = (await this.sleepers(host, /^sleep 7\d{4}$/)).map(({ command }) => Number(command.slice(6)));
        assert.deepEqual(found.sort(), numbers, host);
      }
      await lab.ask(cloud.hostOf("east+0"), "timeout 3 bash -c ': </dev/tcp/10.77.0.12/22'");
      await this.assertTunnelsAreUp("victim", 3 + (version.vms % 2));
    }, 40);
    assert.equal(await lab.ask("node2", "docker ps -a --format '{{.Names}}' | sort | xargs"), "neighbour-0 victim-0");
  }

  /** The cloud is empty, and every machine is as it was when only the neighbour was up. */
  async assertDown() {
    assert.deepEqual([...this.cloud.resources.keys()], []);
    await eventually(async () => {
      assert.deepEqual(await this.footprint(), this.footprintWas);
      for (const host of ["desk", ...OWNED]) assert.deepEqual(await this.strangers(host), this.helpers[host], host);
    }, 10);
  }

  /** Processes that are neither the neighbour's nor the host's own. A shared ssh connection ends by itself. */
  private async strangers(host) {
    const all = await this.processes(host);
    const starters = all.filter(({ mark }) => mark.includes(this.neighbourId)).map(({ parent }) => parent);
    return all
      .filter(({ pid }) => !starters.includes(pid))
      .filter(({ user, mark }) => (mark ? !mark.includes(this.neighbourId) : user !== "root"))
      .filter(({ command }) => !/^(sshd|ssh: |sleep infinity)/.test(command))
      .map(({ command, mark }) => `${command} ${mark}`)
      .sort();
  }

  private async footprint() {
    const of = async (host) => ({
      network: (await networkState(this.lab, host))
        .split("\n")
        .filter((line) => !/^127.0.0.1:\d{5}$/.test(line))
        .sort(),
      files: await this.lab.ask(host, "ls .muster; ls -d /tmp/muster-{gpu,door,look}* 2>/dev/null || :"),
    });
    const hosts = await Promise.all(["desk", ...OWNED].map(async (host) => [host, await of(host)]));
    return {
      ...Object.fromEntries(hosts),
      containers: await this.lab.ask("node2", "docker ps -a --format '{{.Names}}'"),
    };
  }

  private async neighbourNow() {
    const found = await Promise.all(OWNED.map((host) => this.sleepers(host, /^sleep 8\d{4}$/)));
    return found.map((onHost) => onHost.map(({ pid, command }) => `${command} ${pid}`).sort());
  }

  /** The neighbour has the very processes that it had. A reboot ends them too, and then one `up` must bring them back. */
  async assertNeighbourUnharmed() {
    if (this.neighbourRebooted) {
      await ok(this.lab.muster("up neighbour.yaml -y"));
      const [was, withoutPids] = [
        this.neighbourWas,
        (hosts) => hosts.map((each) => each.map((line) => line.slice(0, 11))),
      ];
      this.neighbourWas = await this.neighbourNow();
      assert.deepEqual(withoutPids(this.neighbourWas), withoutPids(was));
      this.neighbourRebooted = false;
    }
    assert.deepEqual(await this.neighbourNow(), this.neighbourWas);
    await eventually(() => this.assertTunnelsAreUp("neighbour", 1), 40);
  }
}

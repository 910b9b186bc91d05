import assert from "node:assert/strict";
import * as yaml from "yaml";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";

describeInLab("a run's state", [3, 0, "200m"], (lab) => {
  const HOSTS = ["node1", "node2", "node3"];
  const write = (stack, count, script, run = {}) =>
    lab.write("desk", {
      [`${stack}/go`]: `#!/bin/bash\n${script}`,
      [`${stack}.yaml`]: yaml.stringify({
        available_node_types: { w: { num_workers: count, compatible_ips: HOSTS, local_devices: { cpu: 1 } } },
        publish: { source: stack, bin: "go" },
        run,
      }),
    });
  const muster = (verb, stack, flags = "") => lab.muster(`${verb} ${stack}.yaml ${flags}`);
  const stateOf = async (stack) => (await lab.status(`${stack}.yaml`)).run.state;
  const ranks = async () => (await Promise.all(HOSTS.map((host) => lab.processes(host, /^sleep 86400/)))).flat();

  it("is failed, with the exit status, when the rank has filled the disk", async () => {
    await write("fills", 1, "echo 1 >small; cat /dev/zero >big; exit 7", { wait: true, collect: ["small"] });
    assert.match((await exits(1, muster("up", "fills", "-y"))).output, /rank 0 on node1: exit status 7/);
    await ok(muster("down", "fills", "-y"));
    assert.equal(await lab.ask("desk", "cat .local/share/muster/results/fills/*/node1/w-0/small"), "1");
  });

  it("leaves no shell on a host that has never heard of its controller's end", async () => {
    await write("shell", 1, "exec sleep 86400");
    await ok(muster("up", "shell", "-y"));
    const following = muster("logs", "shell", "-f");
    await eventually(async () => assert.notDeepEqual(await lab.processes("node1", /MUSTER_SHELL=/), []));
    await lab.control("cut", "node1");
    await lab.control("reboot", "desk");
    await following;
    await lab.control("heal", "node1");
    await ok(muster("down", "shell", "-y"));
    await eventually(async () => assert.deepEqual(await lab.processes("node1"), []));
  });

  it("stays running while something else fills the workers' disks", async () => {
    await write("full", 2, "exec sleep 86400", { unreachable_timeout: 6 });
    await ok(muster("up", "full", "-y"));
    await Promise.all(["node1", "node2"].map((host) => lab.shell(host, "cat /dev/zero >filler")));
    // Each beat has its worker's age in seconds, so this is three timeouts on.
    const beats = async () =>
      (await lab.ask("node1", "cut -d' ' -f1 .muster/full/*/*/board/shared/in/*")).split("\n").map(Number);
    const [first] = await beats();
    await eventually(async () => assert.ok((await beats()).every((age) => age > first + 18)));
    assert.deepEqual([await stateOf("full"), (await ranks()).length], ["running", 2]);
    await ok(muster("down", "full", "-y"));
  });

  it("blames the first worker's host if that was cut off, by a timeout that was edited during the run", async () => {
    await write("cut", 3, "exec sleep 86400");
    await ok(muster("up", "cut", "-y"));
    await eventually(async () => assert.equal((await ranks()).length, 3));
    const before = await ranks();
    await write("cut", 3, "exec sleep 86400", { unreachable_timeout: 6 });
    await ok(muster("up", "cut", "-y"));
    assert.deepEqual(await ranks(), before);
    await lab.control("cut", "node1");
    await eventually(async () => assert.deepEqual(await ranks(), [])).finally(() => lab.control("heal", "node1"));
    assert.match((await ok(muster("status", "cut"))).stdout, /Its workers gave up on node1/);
    await ok(muster("down", "cut", "-y"));
  });

  it("is left alone by a wait for the run before", async () => {
    await write("stale", 2, "exec sleep 86400");
    await ok(muster("up", "stale", "-y"));
    await lab.ask(
      "desk",
      `setsid -f sh -c '"$0" wait stale.yaml; echo "status $?"' ${lab.checkout}/bin/muster &>waited`,
    );
    await eventually(() => assert.match(lab.read("desk", "waited"), /2 running/));
    await lab.ask("desk", "pkill -STOP -f 'muster wai[t]'");
    await ok(muster("up", "stale", "-y --rerun"));
    await lab.ask("desk", "pkill -CONT -f 'muster wai[t]'");
    await eventually(() =>
      assert.match(lab.read("desk", "waited"), /was replaced by run \w+, which goes on.\nstatus 1/),
    );
    assert.equal(await stateOf("stale"), "running");
    await ok(muster("down", "stale", "-y"));
  });

  it("has doctor and up say which hosts cannot open which port", async () => {
    await write("walled", 3, "");
    assert.match((await ok(muster("doctor", "walled"))).stdout, /network .*the other hosts can reach it/);
    await lab.ask("node1", "sudo iptables -A INPUT -s 10.77.0.13 -p tcp ! --dport 22 -j DROP");
    const said = /[^,] node3 cannot reach node1 at 10\.77\.0\.11:2\d{4}\b.*talk to each other w\w+ hang/;
    assert.match((await ok(muster("doctor", "walled"))).stdout, said);
    assert.deepEqual(await lab.processes("node1", /rsync/), []);
    assert.match((await ok(muster("up", "walled", "-y"))).output, said);
    await ok(muster("down", "walled", "-y"));
  });
});

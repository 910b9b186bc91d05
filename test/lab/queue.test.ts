import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { A100, H100, installGpus } from "../support/gpus";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";
import { STORED } from "../upgrades/stored";

const job = (edition) => `#!/bin/bash
echo "$1 $HOSTNAME $CUDA_VISIBLE_DEVICES ${edition}" >>$2/started
[[ $1 != writer ]] || echo 1 >model
until [[ -e $2/end-$1 ]]; do sleep 0.3; done`;

describeInLab("a group's GPUs", 3, (lab) => {
  beforeEach(async () => {
    await installGpus(lab, "node1", [A100, A100]);
    await installGpus(lab, "node2", [A100, H100]);
    await lab.write("desk", { "job/go": job("first") });
  });
  const write = (name, pool, local_devices, run = {}, num_workers = 1) =>
    lab.write("desk", {
      [`${name}.yaml`]: yaml.stringify({
        available_node_types: { w: { num_workers, compatible_ips: pool, local_devices } },
        publish: { source: "job", bin: "go", args: [name, lab.shared] },
        run,
      }),
    });
  const up = (name, flags = "") => lab.muster(`up ${name}.yaml -y ${flags}`);
  const stateOf = async (name) => (await lab.status(`${name}.yaml`)).run.state;
  const end = (name) => lab.ask("desk", `touch ${lab.shared}/end-${name}`);
  const started = () => [...new Set(readFileSync(`${lab.shared}/started`, "utf8").trim().split("\n"))];
  const hasStarted = (line) => eventually(() => assert.ok(started().includes(line), started().join("\n")), 90);
  const view = async () => JSON.parse((await ok(lab.muster("gpus -H node1,node2 --json"))).stdout);
  const waiting = async () => (await view()).queue.map(({ stack }) => stack);
  const leftovers = (host) => lab.ask(host, "find /tmp -maxdepth 1 -name 'muster-[gl]*' -o -name 'muster-ticket*'");

  scenario("are found where they are free", (stage) => {
    stage("gpus shows each host, and leaves nothing", async () => {
      await lab.ask("node2", "echo 0,1,/usr/bin/python3 >/tmp/programs");
      const { stdout } = await ok(lab.muster("gpus -H node1,node2,node3,nowhere"));
      assert.match(stdout, /node1 +1 +NVIDIA A100-SXM4-40GB +40.0 GiB +101.0 MiB +10% +free/);
      assert.match(stdout, /node2 +0 .* outside muster: python3 \(process 1 of user root\)/);
      assert.match(stdout, /node3 .* no GPUs\nnowhere .* does not answer\n\nNobody is waiting/);
      for (const host of ["desk", "node1"])
        assert.equal((await lab.ask(host, "find . -name .muster")) + (await leftovers(host)), "");
    });

    stage("a new worker passes over a silent host, a held GPU and a used one", async () => {
      await write("writer", ["nowhere", "node1"], "all");
      assert.match((await ok(up("writer"))).output, /This puts w 0 on node1, as nowhere does not answer/);
      await write("idler", ["node1", "node2"], { gpu: 1 });
      await ok(up("idler"));
      await hasStarted("idler node2 1 first");
      assert.deepEqual(changes((await ok(up("idler", "-v"))).output), []);
      assert.deepEqual((await lab.status("idler.yaml")).ranks[0].gpu.busy_percent, 10);
      assert.match((await ok(lab.muster("gpus idler.yaml"))).stdout, /node2 +1 .* lab, stack idler, for \d+ s/);
    });

    stage("one that holds outputs keeps its host, and one that holds none moves", async () => {
      for (const name of ["writer", "idler"]) await ok(lab.muster(`stop ${name}.yaml`));
      await write("writer", ["node2", "node1"], { gpu: 1 });
      await write("rival", ["node1"], "all");
      await ok(up("rival"));
      assert.match((await exits(1, up("writer"))).output, /on node1: GPU 0 is held by stack rival/);
      await ok(lab.muster("down rival.yaml -y"));
      await lab.ask("node2", "echo 1,1,python3 >>/tmp/programs");
      await ok(up("idler"));
      await hasStarted("idler node1 0 first");
      assert.equal(await lab.ask("node2", "find . -name .muster"), "");
    });
  });

  scenario("are waited for in turn", (stage) => {
    let id;
    stage(
      "a job that needs both hosts takes nothing while it waits, and keeps later ones off what it could use",
      async () => {
        await write("holder", ["node1"], { gpu: 1 });
        await ok(up("holder", "--queue"));
        await write("large", ["node1", "node2"], { gpu: 1, model: "A100" }, { queue: true }, 3);
        assert.match((await ok(up("large"))).output, /is queued/);
        ({ id } = (await lab.status("large.yaml")).run);
        assert.deepEqual(changes((await ok(up("large", "-v"))).output), []);
        await write("small", ["node2", "node1"], { gpu: 1, model: "A100" });
        assert.match((await exits(1, up("small"))).output, /is waited for by stack large of user lab/);
        await ok(up("small", "--queue"));
        await write("other", ["node1", "node2"], { gpu: 1, memory: "80GiB" });
        await ok(up("other", "--queue"));
        await hasStarted("other node2 1 first");
        assert.deepEqual(
          [await stateOf("large"), await stateOf("small"), await waiting()],
          ["queued", "queued", ["large", "small"]],
        );
        assert.equal((await view()).hosts.flatMap(({ gpus }) => gpus.flatMap(({ holders }) => holders)).length, 2);
        await write("never", ["node1", "node2"], { gpu: 3 }, { queue: true });
        assert.match((await exits(1, up("never"))).output, /needs 3 GPUs/);
      },
    );

    stage("it starts by itself, with the code that it was queued with", async () => {
      await lab.write("desk", { "job/go": job("edited"), "large.yaml": "[" });
      await end("holder");
      await hasStarted("large node2 0 first");
      await eventually(async () => assert.deepEqual((await lab.status("large.yaml")).run, { id, state: "running" }));
      assert.deepEqual([await stateOf("small"), await waiting()], ["queued", ["small"]]);
    });

    stage("stop and down withdraw a ticket, and that of a dead controller lapses until it is back", async () => {
      for (const name of ["stopped", "downed", "last"]) {
        await write(name, ["node1"], "all");
        await ok(up(name, "--queue"));
      }
      await ok(lab.muster("stop stopped.yaml"));
      await ok(lab.muster("down downed.yaml -y"));
      assert.deepEqual([await waiting(), await stateOf("stopped")], [["small", "last"], "stopped"]);
      assert.match((await exits(1, lab.muster("wait stopped.yaml"))).output, /taken out of the queue/);
      await lab.ask("desk", `kill -KILL ${(await lab.status("small.yaml")).daemon.pid}`);
      await lab.ask(
        "node1",
        "cd /tmp; mkdir muster-ticket,a,x,y 'muster-ticket,$(id)' muster-ticket,a,1,s,1,nvidia,0+1,1; touch -d tomorrow muster-ticket,a,1*",
      );
      await end("large");
      await hasStarted("last node1 0,1 edited");
      await lab.ask("node1", "cd /tmp; rmdir muster-ticket,a,* muster-ticket,?'(id)'");
      await end("small");
      await ok(lab.muster("wait small.yaml"));
      assert.deepEqual(
        started().filter((line) => /^(small|stopped|downed)/.test(line)),
        ["small node2 0 first"],
      );
    });

    stage("nothing is left", async () => {
      for (const name of ["holder", "large", "small", "other", "never", "stopped", "last"])
        await ok(lab.muster(`down --stack ${name} -y`));
      for (const host of ["node1", "node2"])
        await eventually(
          async () => assert.deepEqual([await leftovers(host), await lab.processes(host)], ["", []]),
          20,
        );
      assert.deepEqual(await lab.processes("desk", /daemon/), []);
    });
  });

  it("keeps its ticket through a long build, and gives back a turn that it cannot use", async () => {
    await write("holder", ["node1"], "all");
    await ok(up("holder"));
    const build = `case $(hostname) in desk) touch ~/building; until [ -e ~/built ]; do sleep 0.3; done ;; node2) sudo rm /etc/gpus; false ;; esac`;
    await write("two", ["node1", "node2"], "all", { queue: true }, 2);
    await lab.write("desk", {
      "two.yaml": lab.read("desk", "two.yaml").replace("bin: go", `bin: go\n  build: "${build}"`),
    });
    const queuing = up("two");
    await eventually(async () => assert.ok((await view()).queue[0].age_seconds > 35), 90);
    await lab.ask("desk", "touch built");
    await ok(queuing);

    await end("holder");
    await eventually(async () =>
      assert.match((await ok(lab.muster("logs two.yaml --step daemon"))).stdout, /failure 1 of 3/),
    );
    await eventually(async () => {
      const { hosts, queue } = await view();
      assert.deepEqual([hosts[0].gpus.flatMap(({ holders }) => holders), queue.length], [[], 1]);
    });
    await write("next", ["node1"], "all");
    await eventually(() => ok(up("next")));
  });

  it("waits for a hold of an earlier release, which respects the GPU of its turn, under muster run too", async () => {
    await lab.write("node1", { "old-kit.sh": readFileSync(`${STORED}/running/kit.txt`) });
    const old =
      ". ./old-kit.sh; folder=~/x/node1/old run=/tmp vendor=nvidia devices=(0 1) stack_name=old key=w; hold_gpus";
    const holding = lab.shell(
      "node1",
      `${old} && touch holds && until [ -e let-go ]; do sleep 0.3; done; release_gpus`,
    );
    await eventually(() => assert.ok(existsSync(lab.home("node1", "holds"))));
    const running = lab.shell(
      "desk",
      `cd job; ${lab.checkout}/bin/muster run -H node1 --queue -- ./go ran ${lab.shared}`,
    );
    await eventually(async () => assert.deepEqual(await waiting(), ["job"]));
    await lab.ask("node1", "touch let-go");
    await holding;
    await hasStarted("ran node1 0,1 first");
    assert.match((await exits(1, lab.shell("node1", old))).output, /taken by stack job of user lab/);
    await end("ran");
    await ok(running);
  });
});

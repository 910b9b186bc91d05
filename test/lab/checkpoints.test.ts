import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";
import { Troupe } from "../support/recovery";
import { contentsOf } from "../support/results";
import { scenario } from "../support/scenario";

describeInLab("run.checkpoint", 3, (lab) => {
  const troupe = new Troupe(lab);
  const checkpoint = { path: "ck", every: 1 };
  const save = (step) => `mkdir -p ck/${step}; echo ${step} >ck/${step}/shard-$RANK`;
  const everyRank = (script) => Promise.all([0, 1].map((rank) => troupe.tell(rank, script)));
  const lastStarts = (count) =>
    eventually(async () => {
      const starts = await Promise.all([0, 1].map((rank) => troupe.starts(rank)));
      assert.deepEqual(
        starts.map(({ length }) => length),
        [count, count],
      );
      return starts.map((lines) => lines.at(-1).replace(/.*has: ?/, ""));
    });

  scenario("is what a shared folder would be, at each restart, repair and resume", (stage) => {
    let run;
    stage("copies the union, keeps the set before, and drops what rank 0 has pruned", async () => {
      await troupe.write({ checkpoint, max_restarts: 3 });
      run = await troupe.up();
      assert.equal((await troupe.status()).checkpoint.age_seconds, null);
      await everyRank(save("a"));
      await troupe.hasSet(run, ["a/shard-0", "a/shard-1"]);
      await everyRank(save("b"));
      await troupe.hasSet(run, ["a/shard-0", "a/shard-1", "b/shard-0", "b/shard-1"]);
      await everyRank(`${save("c")}; ((RANK)) || { rm -r ck/a; ln -s "$MUSTER_CHECKPOINT_DIR/c" ck/last; }`);
      await troupe.hasSet(run, ["b/shard-0", "b/shard-1", "c/shard-0", "c/shard-1", "last"]);
      const sets = await eventually(() => {
        const kept = readdirSync(troupe.results(run, "checkpoints")).filter((name) => /^\d+$/.test(name));
        assert.equal(kept.length, 2);
        return kept;
      });
      assert.equal(
        new Set(sets.map((set) => statSync(troupe.results(run, "checkpoints", set, "b/shard-1")).ino)).size,
        1,
      );
      assert.equal(contentsOf(troupe.results(run, "checkpoints/latest/")).last, "-> c");
      assert.equal(typeof (await troupe.status()).checkpoint.age_seconds, "number");
      assert.deepEqual(changes((await ok(lab.muster("up c.yaml -yv"))).output), []);
    });

    stage("restarts with what was written last, with the controller cut off", async () => {
      await lab.control("cut", "desk");
      await everyRank(`${save("d")}; ((RANK)) || rm -r ck/b`);
      await troupe.tell(0, ":");
      await troupe.tell(1, "exit 1");
      await troupe.tell(1, "readlink ck/last >~/last");
      await troupe.tell(1, ":");
      await lab.control("heal", "desk");
      assert.deepEqual(await lastStarts(2), Array(2).fill("c/shard-0:c c/shard-1:c d/shard-0:d d/shard-1:d"));
      assert.equal(lab.read("node2", "last"), "c\n");
    });

    stage("takes no set while a file is open, says so, and goes back when its writer is killed", async () => {
      await troupe.hasSet(run, ["c/shard-0", "c/shard-1", "d/shard-0", "d/shard-1", "last"]);
      await troupe.tell(1, "exec 5>ck/d/shard-1; echo half >&5");
      await troupe.tell(0, save("e"));
      await eventually(async () =>
        assert.match(
          (await ok(lab.muster("status c.yaml"))).stdout,
          /warning: No whole checkpoint can be taken, as d\/shard-1 on node2 is open for writing/,
        ),
      );
      await troupe.tell(1, "kill -KILL $$");
      assert.deepEqual(await lastStarts(3), Array(2).fill("c/shard-0:c c/shard-1:c d/shard-0:d d/shard-1:d"));
      assert.equal(await lab.ask("node1", "cat .muster/c/*/*/runs/*/*/set-aside/1/e/shard-0"), "e");
      assert.equal(await lab.ask("node2", "cat .muster/c/*/*/runs/*/*/set-aside/1/d/shard-1"), "half");
    });

    stage("resumes a stopped run from what its ranks saved on TERM, however long that took", async () => {
      await troupe.write({ checkpoint: { ...checkpoint, every: "1h" }, max_restarts: 3, stop_timeout: "1m" });
      assert.equal(await troupe.up(), run);
      await everyRank(`trap 'sleep $((RANK * 18)); rm -r ck/*; ${save("t")}; exit' TERM`);
      await everyRank(":");
      await ok(lab.muster("stop c.yaml"));
      assert.equal(readFileSync(troupe.results(run, "node2/w-1/ck/t/shard-1"), "utf8"), "t\n");
      assert.notEqual(await troupe.up(), run);
      assert.deepEqual(await lastStarts(1), Array(2).fill("t/shard-0:t t/shard-1:t"));
    });

    stage("repairs after a reboot, with the newer checkpoint that the host has kept", async () => {
      await troupe.tell(0, save("u"));
      await troupe.tell(0, ":");
      await lab.control("reboot", "node1");
      await troupe.up();
      assert.deepEqual(await lastStarts(1), Array(2).fill("t/shard-0:t t/shard-1:t u/shard-0:u"));
    });

    stage("starts a new publish empty, unless it is told to resume, which outlasts down", async () => {
      await lab.ask("desk", "echo >>job/go");
      await troupe.up();
      assert.deepEqual(await lastStarts(1), ["", ""]);
      await ok(lab.muster("down c.yaml -y"));
      assert.match((await exits(2, lab.muster("up c.yaml -y --resume 0x"))).output, /"0x" is not one publish/);
      await ok(lab.muster("up --resume c.yaml -y"));
      assert.deepEqual(await lastStarts(1), Array(2).fill("t/shard-0:t t/shard-1:t u/shard-0:u"));
      await troupe.up(`--resume ${run.slice(0, 8)}`);
      assert.deepEqual(await lastStarts(1), Array(2).fill("t/shard-0:t t/shard-1:t"));
      await ok(lab.muster("down c.yaml -y"));
      for (const host of ["node1", "node2"]) await troupe.isClean(host);
    });
  });

  it("sends a large file that has changed a little as a difference, and sees into a container", async () => {
    await startDocker(lab, "node2");
    const docker = { image: `${IMAGE}:1`, container_name: "c", run_options: [`-v ${lab.shared}:${lab.shared}`] };
    const one = { local_devices: { cpu: 1 } };
    const available_node_types = {
      w: { ...one, compatible_ips: ["node1"] },
      boxed: { ...one, compatible_ips: ["node2"], docker },
    };
    await troupe.write({ checkpoint, max_restarts: 1 }, {}, { available_node_types });
    await lab.ask("desk", `touch ${lab.shared}/beats; chmod a+rw ${lab.shared}/beats; chmod a+rwx ${lab.shared}`);
    const run = await troupe.up();
    await troupe.tell(1, "umask 077; head -c 20000000 /dev/urandom >ck/large");
    await troupe.hasSet(run, ["large"]);
    const received = async () => Number(await lab.ask("desk", "cat /sys/class/net/eth0/statistics/rx_bytes"));
    const before = await received();
    await troupe.tell(1, "echo more >>ck/large");
    await eventually(() => assert.equal(statSync(troupe.results(run, "checkpoints/latest/large")).size, 20_000_005));
    assert.ok((await received()) - before < 2_000_000);

    await troupe.tell(1, "exec 5>ck/large; echo half >&5");
    await troupe.says(/large on node2 is open for writing/);
    await troupe.tell(1, "exit 1");
    await eventually(async () => assert.equal((await troupe.status()).restarts, 1));
    await everyRank(`tail -c 5 ck/large >${lab.shared}/size-$RANK`);
    await everyRank(":");
    assert.equal(await lab.ask("desk", `cat ${lab.shared}/size-?`), "more\nmore");
    await ok(lab.muster("down c.yaml -y"));
    await troupe.isClean("node1");
  });
});

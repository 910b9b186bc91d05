import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { IS_LONG } from "../support/files";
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
  const shards = (...steps) => steps.flatMap((step) => [`${step}/shard-0`, `${step}/shard-1`]);
  const holding = (...steps) =>
    shards(...steps)
      .map((name) => `${name}:${name.split("/")[0]}`)
      .join(" ");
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

  const KINDS = {
    // CI has this kind in resumed-training.test.ts and in Slurm's tests.
    ...(IS_LONG && { "a disk that they all see": () => [{}, { path: `${lab.shared}/disk` }] }),
    "mounted on the other hosts": () => [{}, {}],
    "its own copy of ck": () => [{ shared: false }, {}],
  };

  it("gives the controller no first save that has paused between its files, and soon the whole of it", async () => {
    await troupe.write({ checkpoint: "ck" }, { num_workers: 1 });
    const run = await troupe.up();
    await troupe.tell(
      0,
      "echo 1 >ck/model; until grep -qs model $(find ~ -path '*/sets/kept/*/listing') /dev/null; do sleep 0.3; done; sleep 3; echo 1 >ck/optimizer",
    );
    await troupe.hasSet(run, ["model", "optimizer"]);
    assert.deepEqual(
      readdirSync(troupe.results(run, "checkpoints")).filter((name) => /^\d+$/.test(name)),
      ["1"],
    );
  });

  for (const [kind, settingsOf] of Object.entries(KINDS))
    scenario(`is what a shared folder would be, at each restart, repair and resume, with ${kind}`, (stage) => {
      const write = (more, run = {}) => {
        const [shared, type] = settingsOf();
        return troupe.write({ checkpoint: { ...checkpoint, ...shared, ...more }, max_restarts: 4, ...run }, type);
      };
      const realPaths = async () => {
        await everyRank(`realpath ck >${lab.shared}/real-$RANK`);
        await everyRank(":");
        return [0, 1].map((rank) => readFileSync(`${lab.shared}/real-${rank}`, "utf8"));
      };
      const aside = (file) => lab.ask("node1", `find ~ ${lab.shared} -path '*/set-aside/*/${file}' -exec cat {} +`);
      let run, real;
      stage("says which kind it is, keeps the set before, and drops what rank 0 has pruned", async () => {
        await write({});
        assert.ok((await ok(lab.muster("up c.yaml -y"))).output.includes(kind));
        run = (await troupe.status()).run.id;
        assert.equal((await troupe.status()).checkpoint.age_seconds, null);
        real = await realPaths();
        assert.equal(real[0], real[1]);
        await everyRank(save(10));
        await troupe.hasSet(run, shards(10));
        await everyRank(save(20));
        await troupe.hasSet(run, shards(10, 20));
        await everyRank(`${save(30)}; ((RANK)) || { rm -r ck/10; ln -s "$MUSTER_CHECKPOINT_DIR/30" ck/last; }`);
        await troupe.hasSet(run, [...shards(20, 30), "last"]);
        const sets = await eventually(() => {
          const kept = readdirSync(troupe.results(run, "checkpoints")).filter((name) => /^\d+$/.test(name));
          assert.equal(kept.length, 2);
          return kept;
        });
        assert.equal(
          new Set(sets.map((set) => statSync(troupe.results(run, "checkpoints", set, "20/shard-1")).ino)).size,
          1,
        );
        assert.equal(contentsOf(troupe.results(run, "checkpoints/latest/")).last, "-> 30");
        assert.equal(typeof (await troupe.status()).checkpoint.age_seconds, "number");
        assert.deepEqual(changes((await ok(lab.muster("up c.yaml -yv"))).output), []);
      });

      stage("shows each save to the other worker, and to pull, while the ranks run", async () => {
        await troupe.tell(1, "until [[ -e ck/last/shard-0 && ! -e ck/10 ]]; do sleep 0.2; done");
        await troupe.tell(1, ":");
        await ok(lab.muster("pull c.yaml"));
        assert.equal(readFileSync(troupe.results(run, "node2/w-1/ck/30/shard-0"), "utf8"), "30\n");
      });

      stage(
        "restarts with what was written last, with the controller cut off, and a rename has taken the shards along",
        async () => {
          await lab.control("cut", "desk");
          await everyRank("mkdir -p ck/saving; echo 40 >ck/saving/shard-$RANK");
          await everyRank(":");
          await troupe.tell(0, "mv ck/saving ck/40; rm -r ck/20; ln -sfn 40 ck/last");
          await troupe.tell(0, ":");
          await troupe.tell(1, "exit 1");
          await troupe.tell(1, ":");
          await lab.control("heal", "desk");
          assert.deepEqual(await lastStarts(2), Array(2).fill(holding(30, 40)));
        },
      );

      // The rest is alike for all kinds, and resumed-training.test.ts has faults under each.
      if (!IS_LONG && kind !== "mounted on the other hosts") return;

      stage("takes no set while a shard is missing, says so, and sets the rest aside at a restart", async () => {
        await troupe.hasSet(run, [...shards(30, 40), "last"]);
        await troupe.tell(1, save(50));
        await eventually(async () =>
          assert.match(
            (await ok(lab.muster("status c.yaml"))).stdout,
            /warning: No whole checkpoint can be taken, as 50\/shard-1 has 1 of the 2 files/,
          ),
        );
        await troupe.tell(1, "kill -KILL $$");
        assert.deepEqual(await lastStarts(3), Array(2).fill(holding(30, 40)));
        assert.equal(await aside("50/shard-1"), "50");
      });

      stage("takes the set before once an attempt has failed on the newest, and then the newest again", async () => {
        await troupe.tell(1, "exit 1");
        assert.deepEqual(await lastStarts(4), Array(2).fill(holding(20, 30)));
        await troupe.tell(0, "exit 1");
        assert.deepEqual(await lastStarts(5), Array(2).fill(holding(30, 40)));
      });

      stage("resumes a stopped run from what its ranks saved on TERM, however long that took", async () => {
        await write({ every: "1h" }, { stop_timeout: "1m" });
        assert.equal(await troupe.up(), run);
        await everyRank(
          `trap 'sleep $((RANK * 14)); ${save(60)}; ((RANK)) || { rm -r ck/[34]0; ln -sfn 60 ck/last; }; exit' TERM`,
        );
        await everyRank(":");
        await ok(lab.muster("stop c.yaml"));
        assert.equal(readFileSync(troupe.results(run, "node2/w-1/ck/60/shard-1"), "utf8"), "60\n");
        assert.notEqual(await troupe.up(), run);
        assert.deepEqual(await lastStarts(1), Array(2).fill(holding(60)));
      });

      stage("repairs after a reboot, with the newer set that the host has kept", async () => {
        await everyRank(`${save(70)}; ((RANK)) || ln -sfn 70 ck/last`);
        await eventually(() => lab.ask("node1", `find ~ ${lab.shared} -path '*/sets/kept/*/70/shard-1' | grep .`));
        await lab.control("reboot", "node1");
        await troupe.up();
        assert.deepEqual(await lastStarts(1), Array(2).fill(holding(60, 70)));
      });

      stage(
        "starts a new publish empty, unless it is told to resume, which outlasts down and keeps the path",
        async () => {
          await lab.ask("desk", "echo >>job/go");
          await troupe.up();
          assert.deepEqual(await lastStarts(1), ["", ""]);
          await ok(lab.muster("down c.yaml -y"));
          assert.match((await exits(2, lab.muster("up c.yaml -y --resume 0x"))).output, /no run "0x"/);
          await troupe.up(`--resume ${run.slice(0, 8)}`);
          assert.deepEqual(await lastStarts(1), Array(2).fill(holding(60)));
          assert.deepEqual(await realPaths(), real);
          await ok(lab.muster("down c.yaml -y"));
          for (const host of ["node1", "node2"]) await troupe.isClean(host);
          assert.equal(await lab.ask("node2", `find ${lab.shared} -name .muster; grep fuse.sshfs /proc/mounts; :`), "");
        },
      );
    });

  scenario("has a mount that gives only the folder, and under which no save lands unseen", (stage) => {
    stage("refuses to do without one if it is told to", async () => {
      await troupe.write({ checkpoint: { ...checkpoint, shared: true } });
      await lab.ask("node2", "sudo chmod 600 /dev/fuse");
      assert.match(
        (await exits(1, lab.muster("up c.yaml -y"))).output,
        /cannot share ck, as .*node2 does not let lab use/,
      );
      await lab.ask("node2", "sudo chmod 666 /dev/fuse");
      await troupe.up();
    });

    stage("follows no link on the first host", async () => {
      await lab.write("node1", { secret: "of node1" });
      await troupe.tell(0, "mkdir ck/d; echo own >ck/d/secret");
      await troupe.tell(0, ":");
      // The kernel then asks for a path through what it still takes for a folder.
      await troupe.tell(1, "cd ck/d; cat secret >~/before");
      await troupe.tell(1, ":");
      await troupe.tell(0, "rm -r ck/d; ln -s ~ ck/d");
      await troupe.tell(0, ":");
      await troupe.tell(1, "cat secret >~/after; cd -");
      await troupe.tell(1, ":");
      assert.deepEqual([lab.read("node2", "before"), lab.read("node2", "after")], ["own\n", ""]);
    });

    stage("fails the run once it is gone", async () => {
      const mount = await lab.ask("node2", "ls -d .muster/c/.shared/*/*/files");
      await lab.ask("node2", "pkill sshfs");
      assert.match((await exits(1, lab.muster("wait c.yaml"))).output, /no longer mounted on node2/);
      // The daemon may have cleared the place by now.
      assert.match((await lab.shell("node2", `echo >${mount}/lost`)).output, /Permission denied|No such file/);
      await ok(lab.muster("down c.yaml -y"));
      await troupe.isClean("node2");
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
    await troupe.tell(1, "sleep 1");
    await troupe.tell(1, "exit 1");
    await eventually(async () => assert.equal((await troupe.status()).restarts, 1));
    await everyRank(`tail -c 5 ck/large >${lab.shared}/size-$RANK`);
    await everyRank(":");
    assert.equal(await lab.ask("desk", `cat ${lab.shared}/size-?`), "more\nmore");
    await ok(lab.muster("down c.yaml -y"));
    await troupe.isClean("node1");
  });
});

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, ok } from "../support/process";
import { Troupe } from "../support/recovery";
import { scenario } from "../support/scenario";

describeInLab("run.on_lost_host: recover", 3, (lab) => {
  const troupe = new Troupe(lab);
  const recover = { on_lost_host: "recover", unreachable_timeout: "5s", checkpoint: { path: "ck", every: 1 } };
  const daemons = () => lab.processes("desk", /step\.js daemon/);

  scenario("outlives one host after another", (stage) => {
    let run, waiting, following;
    const save = async (text) => {
      await troupe.tell(0, `echo ${text} >ck/state`);
      await eventually(() =>
        assert.equal(readFileSync(troupe.results(run, "checkpoints/latest/state"), "utf8"), `${text}\n`),
      );
    };
    stage(
      "moves the first worker to the spare, from the file, the source and the values that up was given",
      async () => {
        const rest = { env: { TOKEN: "${TOKEN}" }, file_mounts: { "~/mounted": "note" } };
        await troupe.write({ ...recover, max_restarts: 1, wait: true }, {}, rest);
        await lab.write("desk", { note: "as given" });
        await lab.write("node1", { stubborn: "" });
        waiting = lab.muster("up c.yaml -y", { TOKEN: "canary-value" });
        run = (await troupe.runsOn(["node1", "node2"], 0)).run.id;
        following = lab.muster("logs c.yaml -f");
        await save("one");
        await lab.ask("desk", "mv c.yaml good.yaml; echo '[' >c.yaml; echo 'exit 7' >job/go; echo edited >note");
        writeFileSync(troupe.results(run, ".source/go"), "exit 7");
        await lab.ask("desk", "pkill -KILL -f 'step[.]js daemon'");
        await troupe.status();
        assert.equal((await daemons()).length, 1);
        await lab.control("cut", "node1");
        assert.equal((await troupe.runsOn(["node3", "node2"], 1)).run.id, run);
        await troupe.tell(0, 'echo "$TOKEN" >~/token');
        assert.deepEqual(await troupe.starts(0), [
          "rank 0 of 2 on node1, restart 0, has:",
          "rank 0 of 2 on node3, restart 0, has: state:one",
        ]);
        assert.deepEqual([lab.read("node3", "token"), lab.read("node3", "mounted")], ["canary-value\n", "as given"]);
        assert.equal((await lab.shell("desk", "grep -rl canary-value .local .muster .cache")).stdout, "");
      },
    );

    stage("cleans the host that comes back, which never ran beside its replacement", async () => {
      await lab.control("heal", "node1");
      await troupe.isClean("node1");
      troupe.assertNoOverlap();
      await troupe.says(/node1 fell silent, so run \w+ starts again on node3, node2[^]*node1 is back/);
      assert.match(readFileSync(troupe.results(run, "node1/former-logs/rank-0.log"), "utf8"), /on node1/);
    });

    stage("goes back to a host that has rebooted, and still has its restart", async () => {
      await save("two");
      await lab.control("reboot", "node2");
      assert.equal((await troupe.runsOn(["node3", "node2"], 2)).restarts, 0);
      await save("2.5");
      await troupe.tell(1, "exit 1");
      await eventually(async () =>
        assert.equal((await troupe.starts(1)).at(-1), "rank 1 of 2 on node2, restart 1, has: state:2.5"),
      );
    });

    stage("waits while there is no spare", async () => {
      await save("three");
      for (const host of ["node1", "node2"]) await lab.control("cut", host);
      await troupe.says(/The run waits for node2 or a spare/);
      assert.equal((await troupe.status()).run.state, "recovering");
      await lab.control("heal", "node1");
      assert.equal((await troupe.runsOn(["node3", "node1"], 3)).restarts, 1);
      await lab.control("heal", "node2");
      await troupe.isClean("node2");
    });

    stage("ends as one run, for the up that has waited and the logs that have followed", async () => {
      for (const rank of [0, 1]) await troupe.tell(rank, "exit 0");
      assert.match((await ok(waiting)).output, new RegExp(`Run ${run} succeeded`));
      const hostsIn = (text) => [...text.matchAll(/rank 0 of 2 on (\w+)/g)].map(([, host]) => host);
      const hosts = ["node1", "node3", "node3", "node3", "node3"];
      assert.deepEqual(hostsIn(readFileSync(troupe.results(run, "logs/rank-0.log"), "utf8")), hosts);
      assert.deepEqual(hostsIn((await following).stdout), hosts);
      const record = JSON.parse(readFileSync(troupe.results(run, "run.json"), "utf8"));
      assert.deepEqual([record.recoveries.length, record.restarts, record.exits.length], [3, 1, 2]);
      await eventually(async () => assert.deepEqual(await daemons(), []));
      await ok(lab.muster("down c.yaml -y"));
      for (const host of ["node1", "node3"]) await troupe.isClean(host);
      troupe.assertNoOverlap();
    });
  });

  it("restores no shard without its fellows, and starts no second run while only the controller is cut off", async () => {
    await troupe.write({ ...recover, min_ranks: 1, checkpoint: "ck" });
    await troupe.up();
    await Promise.all([0, 1].map((rank) => troupe.tell(rank, "echo 1 >ck/shard-$RANK")));
    await eventually(() => lab.ask("node1", "cat .muster/c/*/*/runs/*/*/sets/kept/*/listing | grep -q shard-1"));
    await troupe.tell(0, "sleep 2; echo 2 >ck/shard-0");

    const rule = (verb) =>
      Promise.all(["node1", "node2"].map((host) => lab.ask(host, `sudo iptables -${verb} INPUT -s desk -j REJECT`)));
    await rule("A");
    await troupe.says(/other hosts still hear the run/);
    assert.deepEqual(await lab.processes("node3", /\/go /), []);
    await rule("D");
    await troupe.runsOn(["node1", "node2"], 0);

    await lab.control("cut", "node2");
    await troupe.runsOn(["node1", "node3"], 1);
    assert.equal((await troupe.starts(0)).at(-1), "rank 0 of 2 on node1, restart 0, has: shard-0:1 shard-1:1");
  });

  inLong(it)("gives up after six failures in a row, and says why", async () => {
    await troupe.write(recover, { compatible_ips: ["node1", "node2"] }, { setup_commands: ["[ ! -e ~/broken ]"] });
    const run = await troupe.up();
    await lab.write("node2", { broken: "" });
    await lab.control("reboot", "node2");
    assert.match((await exits(1, lab.muster("wait c.yaml"))).output, /6 attempts in a row to recover have failed/);
    assert.match(await troupe.said(), /failure 6 of 6 in a row:[^]*setup_commands/);
    assert.deepEqual([(await troupe.status()).run.state, await lab.processes("node1", /\/go /)], ["failed", []]);
    await lab.ask("node2", "rm broken");
    assert.notEqual(await troupe.up(), run);
    await troupe.runsOn(["node1", "node2"], 0);
  });

  scenario("yields to the user", (stage) => {
    const slowSpare = { setup_commands: ["[ ! -e ~/slow ] || { touch ~/begun; sleep 600; }"] };
    let run;
    stage("shrinks to min_ranks, which an unchanged up leaves as it is", async () => {
      await troupe.write({ ...recover, min_ranks: 1 }, { compatible_ips: ["node1", "node2"] }, slowSpare);
      run = await troupe.up();
      await lab.control("cut", "node1");
      await troupe.runsOn(["node2"], 1);
      await lab.control("heal", "node1");
      await troupe.isClean("node1");
      await troupe.up();
      assert.deepEqual(changes((await ok(lab.muster("up c.yaml -yv"))).output), []);
      assert.equal((await troupe.runsOn(["node2"], 1)).run.id, run);
      assert.match((await ok(lab.muster("logs c.yaml"))).stdout, /rank 1 of 2 on node2/);
    });

    stage("moves a lone worker, and stops the old one when its host is heard again", async () => {
      await lab.control("cut", "node2");
      await troupe.runsOn(["node1"], 2);
      await lab.control("heal", "node2");
      await troupe.isClean("node2");
    });

    stage("has all its workers again in a new run, and lets an up end a recovery", async () => {
      await troupe.write(recover, {}, slowSpare);
      run = await troupe.up("--rerun");
      await troupe.runsOn(["node1", "node2"], 0);
      await lab.write("node3", { slow: "" });
      await lab.control("cut", "node2");
      await eventually(() => lab.read("node3", "begun"));
      await lab.ask("node3", "rm slow begun");
      assert.equal(await troupe.up(), run);
      await troupe.runsOn(["node1", "node3"], 1);
      await troupe.says(/A command of the user's has taken over/);
      await lab.control("heal", "node2");
      await troupe.isClean("node2");
    });

    stage("lets a down end one", async () => {
      await lab.write("node2", { slow: "" });
      await lab.control("stop", "node3");
      await eventually(() => lab.read("node2", "begun"));
      assert.match((await exits(1, lab.muster("down c.yaml -y"))).output, /node3 was not cleaned/);
      await ok(lab.muster("down c.yaml -y --forget node3"));
      for (const host of ["node1", "node2"]) await troupe.isClean(host);
      assert.deepEqual([await daemons(), await lab.ask("desk", "find . -name .muster")], [[], ""]);
    });
  });
});

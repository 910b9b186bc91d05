import assert from "node:assert/strict";
import { lstatSync, readFileSync } from "node:fs";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";
import { useIndex } from "../support/python";
import { Troupe } from "../support/recovery";
import { contentsOf } from "../support/results";
import { scenario } from "../support/scenario";

describeInLab("hosts that share a disk", 3, (lab) => {
  const troupe = new Troupe(lab);
  const disk = () => `${lab.shared}/disk`;
  const linesOf = (name) => readFileSync(`${lab.shared}/${name}`, "utf8").trim().split("\n");
  const everyRank = async (script) => {
    for (const order of [script, ":"]) for (const rank of [0, 1]) await troupe.tell(rank, order);
  };
  async function whereRanksAre() {
    await everyRank(`python -c 'import os, six; print(os.getcwd(), six.__file__)' >${lab.shared}/where-$RANK`);
    return [0, 1].map((rank) => linesOf(`where-${rank}`)[0]);
  }

  scenario("copy, build and collect once", (stage) => {
    let run;
    stage("the second host is sent nothing, and runs in the first one's tree and environment", async () => {
      await useIndex(lab, ["node1", "node2", "node3"]);
      await lab.write("desk", { "job/requirements.txt": "six" });
      const publish = { source: "job", bin: "go", args: [lab.shared], python: true, build_on: "worker" };
      await troupe.write(
        { on_lost_host: "recover", unreachable_timeout: 10, checkpoint: "ck", min_ranks: 1 },
        { path: disk() },
        { publish: { ...publish, build: `hostname >>${lab.shared}/builds; ! rm ${lab.shared}/fails-once` } },
      );
      assert.match((await ok(lab.muster("up c.yaml -y"))).output, /node1, node2 share one working folder/);
      run = (await troupe.status()).run.id;
      const [first, second] = await whereRanksAre();
      assert.match(first, /node1.* .*node1/);
      assert.equal(second, first);
      assert.deepEqual(linesOf("builds"), ["node1"]);
      assert.equal(await lab.ask("node2", `find ${disk()}/.muster/c/node2 -name go -o -name pyvenv.cfg`), "");
    });

    stage("what any rank has written outlasts the first host", async () => {
      await everyRank("echo one >>notes-$RANK; echo up >../above-$RANK; echo 1 >ck/shard-$RANK");
      await troupe.hasSet(run, ["shard-0", "shard-1"]);
      await lab.control("stop", "node1");
      await troupe.runsOn(["node3", "node2"], 1);
      const [first, second] = await whereRanksAre();
      assert.match(first, /node3.* .*node3/);
      assert.equal(second, first);
      assert.match((await troupe.starts(1)).at(-1), /has: shard-0:1 shard-1:1$/);
      await everyRank("echo two >>notes-$RANK");
    });

    stage("each worker's place among the results leads to the one copy", async () => {
      await ok(lab.muster("stop c.yaml"));
      for (const worker of ["node3/w-0", "node2/w-1"])
        for (const rank of [0, 1]) {
          assert.equal(readFileSync(troupe.results(run, worker, `notes-${rank}`), "utf8"), "one\ntwo\n");
          assert.equal(readFileSync(troupe.results(run, `${worker}.above`, `above-${rank}`), "utf8"), "up\n");
        }
      assert.ok(lstatSync(troupe.results(run, "node2/w-1")).isSymbolicLink());
    });

    stage("a host that cannot use the other's environment makes its own", async () => {
      const uv = "/opt/muster-test/index/uv/*.whl";
      await lab.ask("node3", `python3 -m zipfile -e ${uv} /tmp/uv && install -D /tmp/uv/*/scripts/uv .local/bin/uv`);
      await lab.write("desk", { "job/requirements.txt": "six\niniconfig" });
      assert.doesNotMatch((await ok(lab.muster("up c.yaml -y"))).output, /share one working folder/);
      const [first, second] = await whereRanksAre();
      assert.match(first, /node3.* .*node3/);
      assert.match(second, /node2.* .*node2/);
    });

    inLong(stage)("with no spare, the host that is left takes the files over, even at its second try", async () => {
      await lab.write("desk", { "job/requirements.txt": "six" });
      assert.match((await ok(lab.muster("up c.yaml -y"))).output, /node3, node2 share one working folder/);
      run = (await troupe.status()).run.id;
      await everyRank("echo three >>notes-$RANK");
      await lab.ask("desk", `touch ${lab.shared}/fails-once`);
      await lab.control("stop", "node3");
      await troupe.runsOn(["node2"], 1);
      await ok(lab.muster("stop c.yaml"));
      assert.deepEqual(contentsOf(troupe.results(run, "node2/w-1")), { "notes-0": "three", "notes-1": "three" });
    });
  });

  it("give the files of a first host that is lost", async () => {
    await troupe.write({}, { path: disk() });
    const run = await troupe.up();
    await everyRank("echo one >notes-$RANK");
    await lab.control("stop", "node1");
    await ok(lab.muster("down c.yaml -y --forget node1"));
    assert.deepEqual(contentsOf(troupe.results(run, "node2/w-1")), { "notes-0": "one", "notes-1": "one" });
  });
});

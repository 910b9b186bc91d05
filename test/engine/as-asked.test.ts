import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { eventually, exits, isAlive, ok, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

describe("what runs is what was asked for", () => {
  const fileWith = (command) =>
    job(`publish:
  source: src
  build: echo \${OPT} >built
  command: ${command}
run: {results: results, checkpoint: saves}`);
  const user = new User({
    "cluster.yaml": fileWith("sh t.sh ${LR-}"),
    "src/t.sh": 'echo "$$ kept $(cat built)" >>~/ran; exec sleep 100000',
  });
  const read = (name) => readFileSync(path.join(user.home, name), "utf8");
  const ran = (...lines) =>
    eventually(() =>
      assert.deepEqual(
        read("ran").match(/ .*/g),
        lines.map((line) => ` ${line}`),
      ),
    );
  const runs = async () => JSON.parse((await ok(user.muster("runs --json"))).stdout);
  after(() => user.muster("down -y"));

  scenario("through new values, a missing one, and edits and damage among the results", (stage) => {
    let first, second;

    stage("builds and runs again for a new value, and says that training begins from nothing", async () => {
      assert.doesNotMatch((await ok(user.muster("up -y --set OPT=O0"))).output, /from nothing/);
      await ran("kept O0");
      [first] = await runs();
      const warning = /Training will begin again from nothing.*--resume.*muster:resume/;
      assert.match((await ok(user.muster("preview --set OPT=O3"))).stdout, warning);
      assert.match((await ok(user.muster("up -y --set OPT=O3"))).output, warning);
      await ran("kept O0", "kept O3");
      second = (await runs()).find(({ id }) => id !== first.id);
      assert.equal(second.manifest.rustc, undefined);
    });

    stage("refuses an unset variable and an unannounced launcher, and leaves the job running", async () => {
      writeFiles(user.home, { "cluster.yaml": fileWith("sh t.sh --lr=${LR}") });
      const { output } = await exits(1, user.muster("up -y --set OPT=O3"));
      assert.match(output, /cluster.yaml:5: publish.command uses \$\{LR\}, which is not set/);
      writeFiles(user.home, { "cluster.yaml": fileWith("torchrun t.py").replace("cpu: 1", "cpu: 2") });
      assert.match((await user.muster("up -y --set OPT=O3")).output, /its own copy of the job\s+fix: .*per: worker/);
      await ok(user.shell(isAlive("$(tail -n 1 ran | cut -d' ' -f1)")));
      writeFiles(user.home, { "cluster.yaml": fileWith("sh t.sh ${LR-}") });
    });

    stage("runs an earlier run's own code after an edit of another's, whose records are damaged too", async () => {
      await ok(user.shell("echo 'echo 0 edited >>~/ran' >.source/t.sh; : >run.json", second.folder));
      const { output } = await exits(2, user.muster(`up -y --set OPT=O1 --run ${second.id}`));
      assert.match(output, /no longer what was published: t.sh has been changed/);
      assert.match((await ok(user.muster("ls"))).stdout, /up +1 +damaged/);
      await ok(user.shell(": >.fdl-run.yml; : >.muster-run.json; : >.source.json", second.folder));
      await ok(user.muster("pull"));
      await ok(user.muster(`up -y --set OPT=O1 --run ${first.id}`));
      await ran("kept O0", "kept O3", "kept O1");
      assert.match((await ok(user.muster("runs"))).stdout, new RegExp(`${second.id.slice(0, 8)} .* damaged`));
      assert.match((await ok(user.muster(`logs --run ${second.id}`))).output, /^(\[\?:0\] .*\n)*$/);
      await ok(user.muster(`report --run ${second.id}`));
      await ok(user.muster("down -y"));
    });
  });

  it("sets a worker up again for a new value in a hook, and not for a new token", async () => {
    const hook = 'worker_setup_commands: ["echo ${TORCH} >>~/installed; : ${HF_TOKEN}"], local_';
    const file = job("publish: {source: src, command: tail -n 1 ~/installed >>~/ran}\nrun: {wait: true}");
    const owner = new User({ "cluster.yaml": file.replace("local_", hook), "src/t": "" });
    for (const [TORCH, HF_TOKEN] of ["1a", "2a", "2b"])
      await ok(owner.muster(`up -y --set TORCH=${TORCH}`, { HF_TOKEN }));
    assert.match((await owner.muster("up -y --rerun")).output, /last given a value for \$\{TORCH\}/);
    await ok(owner.muster("down -y"));
    assert.equal((await ok(owner.shell("cat installed ran"))).stdout, "1\n2\n1\n2\n");
  });

  scenario("in a sweep", (stage) => {
    const owner = new User({
      "grid.yaml": job(`file_mounts: {"~/mounted": note}
publish: {source: src, command: 'echo \${LR:-9} \${SIZE} $(cat ~/mounted) >>~/ran; echo edited >~/note; [ \${LR} = 1 ]'}
sweep: {grid: {LR: [1, 2]}}`),
      "src/t": "",
      note: "first",
    });
    Object.assign(owner.env, { SIZE: "small" });

    stage("plans its first point", async () => {
      writeFiles(owner.home, {
        "plan.yaml": job('publish: {source: src, bin: t, args: ["${LR}"]}\nsweep: {grid: {LR: [1, 2]}}'),
      });
      assert.match((await ok(owner.muster("plan plan.yaml"))).stdout, /Run: \["t","1"\]/);
      assert.match((await ok(owner.muster("plan plan.yaml --set LR=7"))).stdout, /Run: \["t","7"\]/);
      for (const command of ["gpus", "doctor", "preview"]) {
        const { output } = await owner.muster(`${command} plan.yaml`);
        assert.match(output, /the sweep's first point, with LR=1/);
        assert.doesNotMatch(output, /which is not set/);
      }
    });

    stage("gives each point the mounts and the variables that the sweep began with", async () => {
      await exits(1, owner.muster("sweep grid.yaml -y"));
      assert.equal((await ok(owner.shell("cat ran"))).stdout, "1 small first\n2 small first\n");
      const { output } = await exits(2, owner.muster("sweep grid.yaml --retry", { SIZE: "large" }));
      assert.match(output, /began with another value of SIZE/);
    });
  });
});

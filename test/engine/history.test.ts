import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { eventually, exits, filesUnder, ok, ROOT, run, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

describe("a project's runs", () => {
  const user = new User({
    "lm/prep.sh":
      "until [[ -e ~/go ]]; do sleep 0.3; done; mkdir data; echo words >data/text; echo kept >$MUSTER_OUTPUT_DIR/o",
    "lm/train.sh":
      'cat data/text || exit; mkdir out; echo $1 | tee $MUSTER_OUTPUT_DIR/seed-$1 >out/model; echo "{\\"step\\": 1, \\"loss\\": $1}" >metrics.jsonl',
    "lm/sub/metrics.jsonl": '{"published": 1}',
  });
  const inProject = (...rest) => path.join(user.home, "lm", ...rest);
  const typed = (folder, args) => run(path.join(ROOT, "bin/muster"), args, { cwd: inProject(folder), env: user.env });
  const muster = (line, ...more) => typed(".", [...line.split(" "), ...more]);
  const runs = async () => JSON.parse((await ok(typed("sub", ["runs", "--json"]))).stdout).reverse();
  const states = async () => (await runs()).map(({ number, state }) => `${number} ${state}`).join(", ");
  const told = () => fs.readFileSync(`${user.home}/told`, "utf8");
  const NOTIFY = ["--notify", 'echo "$MUSTER_EVENT: $MUSTER_SUMMARY" >>~/told'];
  after(() => muster("down --all -y"));

  scenario("feed each other, and can be told apart", (stage) => {
    stage("a grid waits for a step, with the code as it was typed, and a point can be taken back", async () => {
      await ok(muster("run --gpus 0 --name prep -d", ...NOTIFY, "--", "bash", "prep.sh"));
      const { output } = await ok(
        muster("run --gpus 0 --from prep -d -e TOKEN=hunter22 --grid seed=1,3,9 -- bash train.sh {seed}"),
      );
      assert.match(output, /^Runs 2-4 wait for run 1 \(prep\)\..*\n$/);
      assert.equal(await states(), "1 running, 2 waiting, 3 waiting, 4 waiting");
      assert.deepEqual((await runs())[0].metrics, {});
      fs.appendFileSync(inProject("train.sh"), "\necho edited");
      await ok(muster("stop --run 4"));
      writeFiles(user.home, { go: "" });
      assert.match(
        (await exits(1, muster("wait"))).output,
        /^2 +2 ± 1.4\n.*2 of 3 runs succeeded. Run 4 was stopped/ms,
      );
      assert.equal((await ok(muster("logs --run 3"))).stdout, "[localhost:0] words\n");
      await eventually(() =>
        assert.match(told(), /^succeeded: Run 1 \(prep\) of lm succeeded on localhost, after \d+ s.\n$/),
      );
    });

    stage("a point finds nothing in MUSTER_OUTPUT_DIR but its inputs, and brings those not home again", () => {
      const outputs = (number) =>
        filesUnder(inProject(`muster-runs/${number}/localhost`)).filter((file) => /output\//.test(file));
      assert.deepEqual(
        [1, 2, 3].map((number) => outputs(number).map((file) => path.basename(file))),
        [["o"], ["seed-1"], ["seed-3"]],
      );
    });

    stage("what would act on an unclear run, or publish secrets, is refused", async () => {
      assert.match((await exits(2, muster("run --replace -- true"))).output, /no one run to act on, after a grid/);
      assert.match((await exits(2, muster("run --checkpoint c --resume -- true"))).output, /Give --resume the number/);
      assert.match(
        (await exits(2, muster("run --save --grid n=1,2 -e DB=secret/{n} -- true"))).output,
        /may hold a secret/,
      );
      writeFiles(inProject(), { "keys.txt": "A=b" });
      assert.match((await exits(2, muster("run --env-file keys.txt -- true"))).output, /keys.txt would be published/);
      fs.rmSync(inProject("keys.txt"));
    });

    stage("a run that lacks an earlier one's file is told of --from, in three lines", async () => {
      const { stdout, output } = await exits(1, muster("run --gpus 0 -e TOKEN=hunter23 -- bash train.sh 5"));
      assert.equal(output.replace(stdout, "").trimEnd().split("\n").length, 3, output);
      assert.match(output, /Run 5 failed.* muster-runs\/5\nRun 1 \(prep\) wrote data\/text. .*--from prep/);
      assert.match((await exits(1, muster("run --from 5 -- true"))).output, /needs run 5, which failed/);
    });

    stage("diff names what differs, and no secret is stored", async () => {
      const { stdout } = await ok(muster("diff 2 5"));
      assert.match(
        stdout,
        /- bash train.sh 1\n\+ bash train.sh 5\n.*~ TOKEN is a secret.*Inputs\n- run 1 \(prep\).*\+echo edited.*The same in both: packages, GPUs/s,
      );
      assert.doesNotMatch((await ok(muster("diff 2 3"))).stdout, /TOKEN/);
      await exits(1, run("grep", ["-rl", "hunter2", user.home]));
      assert.equal((await ok(muster("exec --run latest -- printenv TOKEN"))).stdout, "hunter23\n");
      assert.match((await exits(1, muster("exec --run 2 -- true"))).output, /another run since/);
    });

    stage("a run has the inputs of its inputs, as one plain process, and brings none of them home again", async () => {
      const script =
        'cat data/text out/model $MUSTER_OUTPUT_DIR/o; echo "${RANK-}${MASTER_ADDR-}"; ls -d muster-runs || :';
      assert.match((await ok(muster("run --gpus 0 --from 3 -- bash -c", script))).stdout, /^words\n3\nkept\n\nls: /);
      assert.deepEqual(
        JSON.parse(fs.readFileSync(inProject("muster-runs/latest/run.json"), "utf8")).from.map(({ number }) => number),
        [1, 3],
      );
      assert.ok(!fs.existsSync(inProject("muster-runs/6/localhost/localhost-0/data")));
    });

    stage(
      "pull --to overwrites nothing unasked, and a source that has the file then rivals another input",
      async () => {
        await ok(muster("pull --run 2 --to ."));
        assert.match((await exits(1, muster("pull --run 3 --to ."))).output, /2 files here differ/);
        assert.equal(fs.readFileSync(inProject("out/model"), "utf8"), "1\n");
        assert.match(
          (await exits(1, muster("run --from 3 -- true"))).output,
          /Run 3 wrote .*the source has since been given another version/,
        );
        await ok(muster("pull --run 3 --to . -y"));
        assert.equal(fs.readFileSync(inProject("out/model"), "utf8"), "3\n");
      },
    );

    stage("what waits for a run that fails never starts, and says so", async () => {
      await ok(muster("run --name bad -d -- bash -c", "until [[ -e ~/fail ]]; do sleep 0.3; done; exit 3"));
      await ok(muster("run --from bad -d", ...NOTIFY, "--", "true"));
      writeFiles(user.home, { fail: "" });
      assert.match(
        (await exits(1, muster("wait"))).output,
        /Run 8 never started: it needs run 7 \(bad\), which failed/,
      );
      await eventually(() => assert.match(told(), /^not started: Run 8 of lm never started.$/m));
    });

    stage("a file's run joins the history, and what is pruned stays away", async () => {
      writeFiles(inProject(), {
        "c.yaml": job("publish: {source: ., command: cat data/text}\nrun: {from: [prep], per: run, wait: true}"),
      });
      assert.match((await ok(muster("up c.yaml -y"))).stdout, /^words$/m);
      const { folder } = (await runs())[5];
      assert.match((await exits(2, muster("prune 6"))).output, /KiB.*Pass -y/s);
      await ok(muster("prune 6 -y"));
      await ok(muster("down --all -y"));
      assert.equal(
        await states(),
        "1 succeeded, 2 succeeded, 3 succeeded, 4 stopped, 5 failed, 7 failed, 8 not started, 9 succeeded",
      );
      assert.deepEqual(
        [fs.existsSync(folder), fs.readdirSync(inProject("muster-runs")).join(" "), filesUnder(`${user.home}/.muster`)],
        [false, ".gitignore 1 2 3 5 7 9 latest", []],
      );
    });

    stage("a grid goes on when nobody reads its output any more", async () => {
      const line = `${ROOT}/bin/muster run --grid n=1,2 -- bash -c 'n=own; seq 200000; echo \${n} {n}' | head -n 1`;
      await ok(run("bash", ["-c", line], { cwd: inProject(), env: user.env }));
      assert.match((await ok(muster("wait"))).output, /2 of 2 runs succeeded/);
      assert.match((await ok(muster("logs --run 11 --tail 1"))).stdout, /own 2\n$/);
    });

    stage("results from before there was a history are numbered in their order", async () => {
      const before = (await runs()).flatMap(({ id, folder }) => (folder ? id : []));
      fs.rmSync(`${user.home}/.local/share/muster/history`, { recursive: true });
      assert.deepEqual(
        (await runs()).map(({ id }) => id),
        before,
      );
    });
  });
});

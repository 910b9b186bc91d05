import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { eventually, exits, ok, ROOT } from "../support/process";
import { scenario } from "../support/scenario";
import { User } from "../support/user";

const MUSTER = `${ROOT}/bin/muster`;

const SETS = "~/.muster/p/*/*/runs/$MUSTER_RUN_ID/*/sets";

describe("muster run --checkpoint", () => {
  // Each start says what it has found, and then does what the file `next` says.
  const user = new User({
    "p/t.sh": `echo "has" $(cat ck/{model,optimizer} 2>/dev/null) | tee -a ~/starts; . ~/next`,
    next: "",
  });
  const read = (name) => readFileSync(`${user.home}/${name}`, "utf8");
  const run = async (script, flags) => {
    await ok(user.shell(`cat >next <<'END'\n${script}\nEND\n: >starts`));
    return user.shell(`cd p && ${MUSTER} run --checkpoint ck ${flags} -- bash t.sh`);
  };
  const awaitSet = (text) =>
    `until grep -qs ${text} ${SETS}/kept/$(cut -d' ' -f1 ${SETS}/order)/files/optimizer; do sleep 0.3; done`;
  const save = (step) => `echo ${step} >ck/model; echo ${step} >ck/optimizer; ${awaitSet(step)}`;

  scenario("resumes only from whole saves, as they were saved", (stage) => {
    stage("refuses what cannot work", async () => {
      assert.match(
        (await exits(2, user.shell(`cd p && ${MUSTER} run --resume -- bash t.sh`))).output,
        /--resume needs the folder/,
      );
      assert.match(
        (await exits(2, user.shell(`cd p && ${MUSTER} run --checkpoint /x -- true`))).output,
        /--checkpoint cannot be "\/x"/,
      );
    });

    stage("passes over a save that a stop has cut in two", async () => {
      const odd = `mkdir ck/old; echo 1 >$'ck/old/a\\nb'; chmod 440 ck/old/*; ln -s old ck/link; touch -t 200102030405 ck/old/* ck/old`;
      await ok(run(`${odd}; sleep 0.1; ${save(100)}; echo 200 >ck/model; touch ~/half; sleep 1000`, "-d"));
      await eventually(() => read("half"));
      await ok(user.shell(`cd p && ${MUSTER} stop`));
      const { stdout } = await ok(run("TZ= ls -ldn ck/old ck/link/*", "--resume"));
      assert.match(stdout, /has 100 100\n.*-r--r-----.* 2001 ck\/link\/a\n.*b\n.*drwx.* 2001 ck\/old\n/);
    });

    stage("keeps each save by a rename beside an open log, and not one that has failed", async () => {
      const byRename =
        "for step in 201 202 203; do for f in model optimizer; do echo $step >ck/new; mv ck/new ck/$f; done; done";
      const script = `exec 5>ck/log.txt; echo log >&5
        case $TORCHELASTIC_RESTART_COUNT in 0) ${byRename}; exit 1 ;; 1) : >ck/model; echo 300 >ck/optimizer; exit 1 ;; esac`;
      await ok(run(script, "--resume --restarts 2"));
      assert.equal(read("starts"), "has 100 100\nhas 203 203\nhas 203 203\n");
    });

    stage("takes the set before when a run has died on the newest", async () => {
      await ok(run(save(400), "--resume"));
      await exits(1, run("exit 1", "--resume"));
      assert.equal(read("starts"), "has 400 400\n");
      assert.match((await ok(run(":", "--resume"))).output, /as an attempt on the one after it failed[^]*has 203 203/);
    });

    stage("gives TERM to the program ahead of its helpers, behind a shell and a pipe", async () => {
      const program = `const fs = require("fs"), helper = require("child_process").spawn("sleep", ["1000"]);
        helper.on("exit", () => process.exit(1));
        process.on("SIGTERM", () => setTimeout(() => {
          console.log("saving");
          for (const name of ["model", "optimizer"]) fs.writeFileSync("ck/" + name, "500\\n");
          process.exit();
        }, 1000));
        fs.writeFileSync(process.env.HOME + "/begun", "");`;
      await ok(run(`node -e '${program}' | tee log`, "--resume -d"));
      await eventually(() => read("begun"));
      await ok(user.shell(`cd p && ${MUSTER} stop`));
      assert.match((await ok(run(":", "--resume"))).stdout, /has 500 500/);
      await ok(user.shell(`cd p && ${MUSTER} down -y`));
    });
  });
});

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { exits, ok, ROOT } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

const GO = `#!/bin/bash
echo first; echo "got $1"; printf '{"step": %s, "loss": %s}\\n' 1 9 2 "$1" >metrics.jsonl
[[ -e ~/failed-$1 ]] || { : >~/failed-$1; exit 7; }`;

describe("a stack's earlier runs", () => {
  let user;
  before(() => {
    user = new User({
      "job/go": GO,
      "cluster.yaml": job(
        'publish: {source: job, bin: go, args: ["${LOSS}"]}\nrun: {wait: true, max_restarts: 1, results: kept}',
      ),
    });
  });
  const stdoutOf = async (args) => (await ok(user.muster(args))).stdout;
  const reportOf = async (args) => {
    await ok(user.muster(`report -o r.html${args}`));
    return readFileSync(`${user.home}/r.html`, "utf8");
  };

  scenario("can be looked at until it is forgotten", (stage) => {
    let first;
    stage("logs and report take the start of an id", async () => {
      for (const LOSS of ["5", "3"]) await ok(user.muster("up -y", { LOSS }));
      first = JSON.parse(await stdoutOf("runs --json")).find(({ manifest }) => manifest.args[0] === "5");
      assert.equal(await stdoutOf(`logs --run ${first.id.slice(0, 6)} --tail 1`), "[localhost:0] got 5\n");
      assert.match((await exits(2, user.muster("logs --run xyz"))).output, /This project has no run "xyz"/);
      assert.match(await reportOf(` --run ${first.id.slice(0, 6)}`), /go 5[^]*rank 0 ended with status 7[^]*ends at 5/);
      assert.match(await reportOf(""), /ends at 3[^]*Topology/);
    });

    stage("exec needs no variable that only the arguments use", async () => {
      assert.equal(await stdoutOf("exec -- ls metrics.jsonl"), "metrics.jsonl\n");
    });

    stage("bash completes commands, options, their choices and stacks", async () => {
      const script = `PATH=${ROOT}/bin:$PATH; eval "$(muster completion bash)"
        tab() { COMP_WORDS=(muster "$@") COMP_CWORD=$#; _muster_complete; echo "\${COMPREPLY[*]}"; }
        tab sta; tab logs --r; tab logs --step s; tab down -s ''; tab rm c; tab exec -- --; tab rec`;
      const lines = ["status start", "--run --rank", "setup supervisor", "cluster", "cluster", "", ""];
      assert.equal((await ok(user.shell(script))).stdout, `${lines.join("\n")}\n`);
    });

    stage("rm refuses a stack that is up, with a command that works", async () => {
      const [, advice] = /First run: muster (.*)/.exec((await exits(1, user.muster("rm cluster"))).output);
      assert.match(await stdoutOf(`${advice} -y`), /muster rm cluster$/m);
    });

    stage("logs and report show the last run of a stack that is down", async () => {
      assert.match(await stdoutOf("logs"), /got 3\n$/);
      assert.match(await reportOf(""), /ends at 3/);
    });

    stage("rm forgets it, and keeps the results", async () => {
      assert.match(await stdoutOf("rm cluster"), /The results of its 2 runs stay in/);
      assert.deepEqual([await stdoutOf("ls --json"), existsSync(`${first.folder}/run.json`)], ["[]\n", true]);
      await exits(2, user.muster("rm cluster"));
    });
  });
});

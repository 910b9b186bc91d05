import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { exits, ok, ROOT } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

const FILE = job("publish: {source: src, bin: go}\nrun: {wait: true}");
const SWEEP = `${job('publish: {source: src, bin: go, args: ["${X}"]}')}\nsweep: {grid: {X: [1]}}`;
const project = (name) => ({
  [`${name}/cluster.yaml`]: FILE,
  [`${name}/sweep.yaml`]: SWEEP,
  [`${name}/src/go`]: `#!/bin/sh\necho ${name} >>~/ran`,
});

describe("two projects with one stack name", () => {
  let user;
  const muster = (folder, args) => user.shell(`${ROOT}/bin/muster ${args}`, path.join(user.home, folder));
  const runsIn = async (folder) =>
    JSON.parse((await ok(muster(folder, "runs --stack base --json"))).stdout).map((each) =>
      path.basename(path.dirname(each.folder)),
    );
  const ran = () => readFileSync(`${user.home}/ran`, "utf8").trim().split("\n");
  before(() => {
    user = new User({ ...project("a"), ...project("b"), "a/configs/other.yaml": FILE.replace("src", "../src") });
  });

  scenario("never get each other's file, code or results", (stage) => {
    let first;
    stage("the second is refused, and can look but not end", async () => {
      await ok(muster("a", "up -y --stack base"));
      for (const args of ["up -y --rerun", "preview cluster.yaml", "run -d", "down -y", "stop"]) {
        const { output } = await exits(2, muster("b", `${args} --stack base ${args === "run -d" ? "true" : ""}`));
        assert.match(output, /Stack base belongs to the project in \S*\/a\./, args);
      }
      first = JSON.parse((await ok(muster("b", "status --stack base --json"))).stdout).run.id;
      assert.deepEqual(ran(), ["a"]);
    });

    stage("the first keeps it through a move, and for another file", async () => {
      await ok(user.shell("mv a moved"));
      assert.match((await exits(2, muster("b", "up -y --stack base"))).output, /That folder is gone/);
      await ok(muster("moved", "up -y --stack base"));
      await ok(muster("moved", "preview configs/other.yaml --stack base"));
      assert.deepEqual([ran(), await runsIn("moved")], [["a"], ["base"]]);
    });

    stage("once it is forgotten, the second has the name and results of its own", async () => {
      await ok(muster("moved", "down -y --stack base"));
      await exits(2, muster("b", "up -y --stack base"));
      // An earlier release has left no note among the results.
      await ok(user.shell("rm .local/share/muster/results/.base.owner"));
      await ok(muster("moved", "rm base"));
      assert.match((await exits(2, muster("b", `up -y --stack base --run ${first}`))).output, /is not one publish/);
      await ok(muster("b", "up -y --stack base"));
      assert.deepEqual([ran(), await runsIn("b")], [["a", "b"], ["base@2"]]);
      await ok(muster("b", "down -y --stack base"));
    });

    stage("so has a plain Pulumi project, which comes first in its own folder", async () => {
      await ok(
        user.shell(`mkdir -p c/node_modules; cp -R b/src b/cluster.yaml c; cd c
          ln -s ${ROOT}/node_modules/@pulumi node_modules; ln -s ${ROOT} node_modules/muster
          echo 'module.exports = require("muster/program")' >index.js
          echo '{name: c, runtime: {name: nodejs, options: {typescript: false}}, config: {"muster:file": {value: cluster.yaml}}}' >Pulumi.yaml`),
      );
      const settings = `eval "$(${ROOT}/bin/muster env)"; export PULUMI_BACKEND_URL=file://$HOME PULUMI_CONFIG_PASSPHRASE=test; cd c`;
      await ok(user.shell(`${settings}; pulumi stack init base; pulumi up --yes --skip-preview`));
      const { stdout } = await ok(user.shell(`${settings}; ${ROOT}/bin/muster status --stack base --json`));
      assert.match(JSON.parse(stdout).results, /\/base@3\//);
      await ok(user.shell(`${settings}; pulumi destroy --yes --skip-preview`));
      assert.deepEqual(readdirSync(`${user.home}/.local/share/muster/results/base`), [first]);
    });

    stage("a sweep is its project's too", async () => {
      await ok(muster("moved", "sweep sweep.yaml -y --stack grid"));
      const { output } = await exits(2, muster("b", "sweep sweep.yaml -y --stack grid"));
      assert.match(output, /Sweep grid belongs to the project in \S*\/moved\./);
    });
  });
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { eventually, exits, isAlive, ok, ROOT, run } from "../support/process";
import { scenario } from "../support/scenario";
import { User } from "../support/user";

describe("several runs from one folder", () => {
  let user;
  let folder = "repo";
  const muster = (...args) =>
    run(path.join(ROOT, "bin/muster"), args, { cwd: path.join(user.home, folder), env: user.env });
  const lives = async (name) => (await user.shell(`p=$(cat ${name}); ${isAlive("$p")}`)).status === 0;
  const meant = async () => JSON.parse((await ok(muster("status", "--json"))).stdout).stack;
  before(() => {
    user = new User({ "repo/stay.sh": "echo $$ >~/$1; exec sleep 600" });
  });

  scenario("end one another only with --replace", (stage) => {
    let first;
    stage("two that are typed at once each run their own command, also with --save", async () => {
      await Promise.all(["a", "b"].map((name) => ok(muster("run", "-d", "--save", "sh", "stay.sh", name))));
      await eventually(async () => assert.deepEqual([await lives("a"), await lives("b")], [true, true]));
      const runs = JSON.parse((await ok(muster("runs", "--json"))).stdout);
      assert.deepEqual(runs.map(({ stack }) => stack).sort(), ["repo", "repo-2"]);
      first = runs.find(({ stack }) => stack === "repo").command.at(-1);
    });

    stage("--stack refuses a busy one", async () => {
      assert.match((await exits(2, muster("run", "-s", "repo", "true"))).output, /repo is busy.*--replace/);
    });

    stage("stop names the other, and an idle stack is used again, after the folder is renamed too", async () => {
      await ok(muster("stop", "-s", "repo-2"));
      await ok(user.shell("mv repo renamed"));
      folder = "renamed";
      assert.equal((await ok(muster("run", "echo", "quick"))).stdout, "quick\n");
      assert.match((await ok(muster("stop"))).output, /That was stack repo-2\. Still up from this folder: repo\./);
      assert.ok(await lives(first));
    });

    stage("--replace ends the run that the folder's commands mean", async () => {
      assert.match((await ok(muster("down", "-y"))).output, /Still up from this folder: repo\./);
      assert.deepEqual([await meant(), await lives(first)], ["repo", true]);
      await ok(muster("run", "--replace", "sh", "-c", "echo new >~/c"));
      assert.deepEqual([await lives(first), readFileSync(`${user.home}/c`, "utf8")], [false, "new\n"]);
      assert.doesNotMatch((await ok(muster("down", "-y"))).output, /Still up/);
    });
  });
});

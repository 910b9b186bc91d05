import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { exits, ok, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

describe("the commands that messages advise", () => {
  let user;
  const file = (more) =>
    job(`publish: {source: job, bin: go, build: "echo said by the build; [ ! -e ~/broken ]"}\n${more}`);
  before(() => {
    const go = "#!/bin/sh\necho $$; [ ! -e ~/fail ] || exit 3; [ -e ~/finish ] || exec sleep 100000";
    user = new User({ "job/go": go, "cluster.yaml": job(""), "other.yaml": file(""), broken: "" });
  });

  /** Runs the advised command, as it is printed. */
  function follow({ output }, verb, more = "") {
    const [, advised] =
      new RegExp(`muster (${verb}( (-\\w|--(stack|step|host) \\S*\\w|--\\w+))*)`).exec(output) ?? assert.fail(output);
    return ok(user.muster(`${advised}${more}`));
  }

  scenario("reach the stack that they are about, though the folder has another", (stage) => {
    let last;
    stage("after a build that fails", async () => {
      await ok(user.muster("up -y"));
      last = await exits(1, user.muster("up other.yaml -y"));
      assert.match(last.output, /^error: Publishing the source failed.\nThe build on the controller failed/m);
      assert.match((await follow(last, "logs")).stdout, /said by the build/);
      await ok(user.shell("rm broken"));
    });

    stage("after an up", async () => {
      last = await ok(user.muster("up other.yaml -y"));
      assert.match((await follow(last, "status")).stdout, /^Stack: other\nRun: .* running/);
    });

    stage("after a stop", async () => {
      last = await ok(user.muster("stop other.yaml"));
      writeFiles(user.home, { finish: "" });
      assert.match((await follow(await follow(last, "up", " -y"), "logs")).stdout, /^\[localhost:0\] \d+$/m);
    });

    stage("after a failed run", async () => {
      writeFiles(user.home, { fail: "", "other.yaml": file("run: {wait: true}") });
      const failed = await exits(1, user.muster("up other.yaml -y --rerun"));
      await ok(user.shell("rm fail"));
      assert.match((await follow(failed, "up", " -y")).stdout, /succeeded/);
    });

    stage("after an id that no run has", async () => {
      const refused = await exits(2, user.muster("logs other.yaml --run zz"));
      assert.match((await follow(refused, "runs")).stdout, /failed/);
    });

    stage("after a down", async () => {
      await follow(await follow(last, "down", " -y"), "rm other");
      assert.deepEqual(
        JSON.parse((await ok(user.muster("ls --json"))).stdout).map(({ stack, state }) => [stack, state]),
        [["cluster", "up"]],
      );
      await ok(user.muster("down -y"));
      assert.ok(!existsSync(`${user.home}/.muster`));
    });
  });
});

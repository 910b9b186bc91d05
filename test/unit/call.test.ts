import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { ShellSession, STATUS } from "../../host/shell-session";
import { ok, ROOT, run, scratch } from "../support/process";

describe("a call to this machine", () => {
  async function replyWith(files, env = {}) {
    const home = scratch(files);
    // More input than a pipe holds, so that it cannot all be sent to a shell that does not read.
    const program = `
      const site = require("./host/site").controllerSite({ name: "s", id: "1" });
      const more = "filler=" + "x".repeat(1 << 18) + "; look() { echo answer; }";
      require("./host/call").call(site, "look", {}, { more }).then(({ status, stdout }) => console.log(JSON.stringify({ status, stdout })));`;
    const { stdout } = await ok(
      run(process.execPath, ["--require", "tsx/cjs", "-e", program], {
        cwd: ROOT,
        env: { PATH: process.env.PATH, HOME: home, ...env },
      }),
    );
    return JSON.parse(stdout);
  }

  it("fails, and nothing crashes, when Ctrl-C ends its shell before that has read it", async () => {
    const PATH = scratch({ bash: "#!/bin/sh\nkill -INT $$" });
    assert.deepEqual(await replyWith({}, { PATH }), { status: 255, stdout: "" });
  });

  it("does not read .bashrc when no shell started muster, as under cron", async () => {
    assert.deepEqual(await replyWith({ ".bashrc": "exit" }), { status: 0, stdout: "answer\n" });
  });
});

describe("a shell that stays open", () => {
  const open = () => new ShellSession(spawn("bash", ["--norc", "-ps"]));

  it("keeps each command's output, errors and status apart, whatever bytes they hold", async () => {
    const shell = open();
    const bytes = Buffer.concat([Buffer.alloc(70_000), randomBytes(200_000), Buffer.alloc(3)]);
    const file = `${scratch({ bytes })}/bytes`;
    const chunks = [];
    const first = await shell.run({
      line: `cat ${file}; echo one >&2; (exit 7)`,
      seconds: 60,
      read: (chunk) => chunks.push(chunk),
    });
    assert.deepEqual(first, { status: 7, stdout: "", stderr: "one" });
    assert.ok(Buffer.concat(chunks).equals(bytes));
    assert.deepEqual(await shell.run({ line: "head -c 3", data: "two", seconds: 60 }), {
      status: 0,
      stdout: "two",
      stderr: "",
    });
    shell.close();
  });

  it("ends at a command's deadline, and says whether a command had begun", async () => {
    const shell = open();
    assert.equal((await shell.run({ line: "sleep 5", seconds: 0.2 })).status, STATUS.outOfTime);
    assert.equal(shell.isOpen, false);
    const deaf = new ShellSession(spawn("true"));
    assert.equal((await deaf.run({ line: ":", seconds: 60 })).status, STATUS.neverBegan);
  });
});

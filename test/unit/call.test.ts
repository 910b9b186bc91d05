import assert from "node:assert/strict";
import { ok, ROOT, run, scratch } from "../support/process";

describe("a step on the controller", () => {
  async function replyWith(files, env = {}) {
    const home = scratch(files);
    // More input than a pipe holds, so that it cannot all be sent to a shell that does not read.
    const program = `
      const site = require("./host/site").controllerSite({ name: "s", id: "1" });
      const locals = { filler: "x".repeat(1 << 20) };
      require("./host/call").runStep(site, "echo answer", locals).then((reply) => console.log(JSON.stringify(reply)));`;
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
    assert.deepEqual(await replyWith({}, { PATH }), { status: 1, stdout: "", stderr: "" });
  });

  it("does not read .bashrc when no shell started muster, as under cron", async () => {
    assert.deepEqual(await replyWith({ ".bashrc": "echo Welcome" }), { status: 0, stdout: "answer\n", stderr: "" });
  });
});

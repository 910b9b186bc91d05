import assert from "node:assert/strict";
import * as fs from "node:fs";
import { throughPipe } from "../../toolchain/internals/event-pipe";
import { eventually, filesUnder, ok, ROOT, run, scratch } from "../support/process";

describe("the engine's events", () => {
  it("come in whole lines, through no file", async () => {
    const lines = [];
    const long = "é".repeat(200_000);
    const write = async (file) => {
      await ok(run("sh", ["-c", 'cat 1<>"$0"', file], { input: `one\n${long}\ncut sho` }));
      return [file, fs.statSync(file).isFIFO()] as const;
    };
    const [file, isPipe] = await throughPipe(write, (line) => lines.push(line));
    assert.deepEqual([lines, isPipe, fs.existsSync(file)], [["one", long], true, false]);
  });

  // Like the engine, it opens its log for reading too, and goes on if it cannot.
  const flood = "head -c 3000000 /dev/zero";
  const engines = {
    "has opened its log": `exec 3<>"$0"; kill -KILL $PPID; ${flood} >&3`,
    "is still starting": `kill -KILL $PPID; while [ -e "$0" ]; do sleep 0.05; done; ${flood} 1<>"$0"`,
  };
  for (const [when, engine] of Object.entries(engines))
    it(`neither hold up nor are kept for an engine that ${when} when the command is killed`, async () => {
      const [TMPDIR, home] = [scratch(), scratch()];
      const program = `require("./dist/toolchain/internals/event-pipe").throughPipe((file) => new Promise(() =>
        require("node:child_process").spawn("bash", ["-c", process.argv[1], file], { stdio: "ignore" })), () => {})`;
      await run(process.execPath, ["-e", program, `${engine}; touch ${home}/ended`], {
        cwd: ROOT,
        env: { ...process.env, TMPDIR },
      });
      await eventually(() => fs.accessSync(`${home}/ended`));
      assert.deepEqual(filesUnder(TMPDIR), []);
    });
});

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { filesUnder, scratch } from "../support/process";
import { blank, snapshot } from "../support/source";

const git = (cwd, ...args) =>
  execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@localhost", ...args], {
    cwd,
    encoding: "utf8",
  }).trim();

describe("a publish from git", () => {
  it("ignores what git does: by the repository's rules too, with exceptions, and never a tracked file", () => {
    const folder = scratch({
      ".gitignore": "*.ckpt\nout/",
      "src/.gitignore": "!best.ckpt",
      ...blank("src/a.ckpt", "src/best.ckpt", "src/out/x", "src/out/forced", "src/new.py"),
    });
    git(folder, "init", "-q");
    git(folder, "add", "-f", "src/out/forced");
    assert.deepEqual(snapshot(folder, "src").files, [".gitignore", "best.ckpt", "new.py", "out/forced"]);
    assert.deepEqual(snapshot(folder, "src/out").files, ["forced", "x"]);
  });

  it("logs in to a git server with the URL's password, and stores or shows it nowhere", async () => {
    const repository = scratch({ "train.py": "" });
    for (const args of [
      ["init", "-q"],
      ["add", "."],
      ["commit", "-qm", "one"],
      ["tag", "v1"],
    ])
      git(repository, ...args);
    const server = spawn(process.execPath, [
      path.join(__dirname, "../fixtures/git-server.js"),
      repository,
      "me:s3cret/pw",
    ]);
    try {
      const port = Number(await once(server.stdout, "data"));
      const from = (password) => snapshot(scratch(), `git+http://me:${password}@127.0.0.1:${port}/repo#v1`);
      const { commit, files, cache } = from("s3cret%2Fpw");
      assert.deepEqual([commit, files], [git(repository, "rev-parse", "HEAD"), ["train.py"]]);
      assert.deepEqual(
        filesUnder(cache).filter((file) => fs.readFileSync(file).includes("s3cret")),
        [],
      );
      assert.throws(
        () => from("wr0ng"),
        ({ message }) => /c.yaml:2: publish.source git\+http:\/\/127/.test(message) && !message.includes("wr0ng"),
      );
    } finally {
      server.kill();
    }
  });
});

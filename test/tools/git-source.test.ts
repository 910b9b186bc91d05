import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import fc from "fast-check";
import { SEEDED } from "../support/files";
import { filesUnder, scratch, writeFiles } from "../support/process";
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

  it("takes what git lists, under the user's own ignore file too, for seeded trees and rules", () => {
    const names = fc.constantFrom("a", "b.log", "data", "é x", "token.json", "libtorch", "[1]");
    const paths = fc.array(names, { minLength: 1, maxLength: 3 }).map((parts) => `${parts.join(".d/")}`);
    const rules = fc
      .array(fc.constantFrom("*.log", "!b.log", "/a", "data*/", "!data.d/a", "**/a.d/*", "token.json", "\\[1]", "é*"))
      .map((lines) => lines.join("\n"));
    const before = process.env.XDG_CONFIG_HOME;
    const property = fc.property(fc.array(paths), fc.array(paths), rules, rules, rules, (loose, tracked, ...texts) => {
      const untracked = loose.filter((name) => name !== "libtorch");
      const folder = scratch({
        ...blank(...untracked, ...tracked),
        ".gitignore": texts[0],
        "a.d/.gitignore": texts[1],
      });
      process.env.XDG_CONFIG_HOME = scratch({ "git/ignore": texts[2] });
      git(folder, "init", "-q");
      if (tracked.length > 0) git(folder, "--literal-pathspecs", "add", "-f", "--", ...tracked);
      const listed = git(folder, "ls-files", "-z", "-co", "--exclude-standard").split("\0").filter(Boolean);
      assert.deepEqual(snapshot(folder, ".").files, listed.sort());
    });
    try {
      fc.assert(property, { ...SEEDED, numRuns: 60 });
    } finally {
      if (before === undefined) delete process.env.XDG_CONFIG_HOME;
      else process.env.XDG_CONFIG_HOME = before;
    }
  });

  it("asks a repository inside it too, keeps empty folders, and lets .musterignore overrule git both ways", () => {
    const folder = scratch({
      ".gitignore": "data/\n*.npy\nraw/",
      ".musterignore": "\ufeffdocs/\r\n!data/\r\ndata/huge\r\n!raw/one/keep.csv\r\n",
      "inner/.gitignore": "junk",
      ...blank(
        "docs/a.md",
        "data/x.npy",
        "data/huge",
        "data/.env",
        "y.npy",
        "raw/one/keep.csv",
        "raw/one/no",
        "raw/two/no",
      ),
      ...blank("inner/z.npy", "inner/junk", ".env.example"),
    });
    fs.mkdirSync(`${folder}/logs`);
    for (const repository of [folder, `${folder}/inner`]) git(repository, "init", "-q");
    git(folder, "add", "docs");
    const { files, tree } = snapshot(folder, ".");
    const hidden = [".env.example", ".gitignore", ".musterignore"];
    assert.deepEqual(files, [...hidden, "data/x.npy", "inner/.gitignore", "inner/z.npy", "raw/one/keep.csv"]);
    assert.deepEqual([tree.listing.get("logs"), tree.listing.get("raw/two")], ["/", undefined]);
  });

  it("reads a worktree, and no repository inside a folder that only git knows to be ignored", () => {
    const folder = scratch(blank("main/a"));
    for (const line of ["init -q", "add a", "commit -qm one", "worktree add -q ../tree"])
      git(`${folder}/main`, ...line.split(" "));
    writeFiles(folder, { "main/.git/info/exclude": "private/", "tree/private/notes/keys": "" });
    git(`${folder}/tree/private/notes`, "init", "-q");
    assert.deepEqual(snapshot(folder, "tree").files, ["a"]);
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

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readFileSync, rmSync } from "node:fs";
import fc from "fast-check";
import { gitStateIn, repositoryOf } from "../../store/source/git-state";
import { SEEDED } from "../support/files";
import { scratch, writeFiles } from "../support/process";
import { snapshot } from "../support/source";

const WHO = "-c user.name=test -c user.email=test@localhost -c protocol.file.allow=always".split(" ");
const git = (cwd, line) => execFileSync("git", [...WHO, ...line.split(" ")], { cwd, encoding: "utf8", stdio: "pipe" });
const answer = (cwd, line) => {
  const { status, stdout } = spawnSync("git", line.split(" "), { cwd, encoding: "utf8" });
  return [line, status, stdout];
};

function repository(files, ...lines) {
  const folder = scratch(files);
  for (const line of ["init -q -b main", "add -f .", "commit -qm first", ...lines]) git(folder, line);
  return folder;
}

/** The tree as a host gets it. */
function published(source, cache = scratch()) {
  const copy = `${scratch()}/tree`;
  const { files } = snapshot(scratch(), source, cache, copy);
  cpSync(repositoryOf(copy), `${copy}/.git`, { recursive: true });
  return { copy, files, state: gitStateIn(repositoryOf(copy)) };
}

const everyObjectIn = (folder) => git(folder, "cat-file --batch --batch-all-objects");

describe("what git says in a published tree", () => {
  const DESCRIBING = ["describe", "describe --tags --dirty --always", "describe --dirty --tags --long --match *[0-9]*"];
  const QUESTIONS = [
    ...DESCRIBING,
    "rev-parse HEAD",
    "rev-parse --abbrev-ref HEAD",
    "log -1",
    "diff",
    "diff HEAD",
    "status -s",
  ];

  it("is what it says in the folder, with no earlier version of any file", () => {
    const names = ["same", "edited", "staged", "gone/file", "a b/é"];
    const folder = repository(Object.fromEntries(names.map((name) => [name, "of long ago\n"])), "tag -am v v1.2");
    writeFiles(folder, Object.fromEntries(names.map((name) => [name, `${name}\n`])));
    git(folder, "commit -qam second");
    const assertSame = () => {
      const { copy, state } = published(folder);
      for (const line of QUESTIONS) assert.deepEqual(answer(copy, line), answer(folder, line));
      assert.doesNotMatch(everyObjectIn(copy), /of long ago|same\n/);
      return [state.commit, state.edited];
    };
    const commit = git(folder, "rev-parse HEAD").trim();
    assert.deepEqual(assertSame(), [commit, false]);
    writeFiles(folder, { untracked: "" });
    assert.deepEqual(assertSame(), [commit, true]);
    writeFiles(folder, { edited: "new\n", staged: "new\n", added: "new\n", "a b/é": "new\n" });
    git(folder, "add staged added");
    writeFiles(folder, { staged: "newer\n" });
    rmSync(`${folder}/gone`, { recursive: true });
    assert.deepEqual(assertSame(), [commit, true]);
  });

  it("has no version of a file that is not published", () => {
    const folder = repository({
      ".musterignore": "keys/",
      "keys/a": "hush",
      "keys/b": "hush",
      ".env": "hush",
      "creds.json": "hush",
      "gone.pem": "hush",
      "t.py": "",
    });
    writeFiles(folder, { "keys/a": "hush hush", "keys/c": "hush now" });
    writeFiles(folder, { ".git/info/exclude": "creds.json\n*.pem" });
    for (const line of ["add keys", "rm -q .env keys/b gone.pem", "rm -q --cached creds.json"]) git(folder, line);
    const { copy } = published(folder);
    assert.doesNotMatch(everyObjectIn(copy), /hush/);
    assert.equal(git(copy, "status -s"), "");
  });

  it("holds for a folder inside the work tree", () => {
    const folder = repository({ "lm/t.py": "old\n", "private/notes": "" }, "tag v3");
    assert.equal(git(published(`${folder}/lm`).copy, "describe --tags --dirty"), "v3\n");
    writeFiles(folder, { "lm/t.py": "new\n" });
    const { copy } = published(`${folder}/lm`);
    assert.equal(git(copy, "diff HEAD"), git(`${folder}/lm`, "diff --relative HEAD"));
    assert.doesNotMatch(everyObjectIn(copy), /private/);
  });

  it("counts the commits since a tag as in seeded histories with merges", () => {
    const commit = fc.record({ parents: fc.array(fc.nat(3), { minLength: 1, maxLength: 2 }), tag: fc.nat(9) });
    for (const commits of fc.sample(fc.array(commit, { minLength: 8, maxLength: 25 }), { ...SEEDED, numRuns: 12 })) {
      const folder = repository({ "t.py": "" });
      const stream = commits.map(({ parents, tag }, at) => {
        const [first, ...merged] = new Set(parents.map((back) => (at > back ? `:${at - back}` : "refs/heads/main^0")));
        const when = `test <test@localhost> ${2_000_000_000 + at} +0000`;
        const named = [
          `tag v${at}\nfrom :${at + 1}\ntagger ${when}\ndata 0`,
          `reset refs/tags/light${"x".repeat(at)}\nfrom :${at + 1}`,
        ][tag];
        return `commit refs/heads/work\nmark :${at + 1}\ncommitter ${when}\ndata 0\nfrom ${first}\n${merged.map((each) => `merge ${each}\n`).join("")}\n${named ?? ""}\n`;
      });
      execFileSync("git", ["fast-import", "--quiet"], {
        cwd: folder,
        input: stream
          .join("")
          .replace(/\n{3,}/g, "\n\n")
          .replace(/(data 0)\n\n/g, "$1\n"),
      });
      git(folder, "checkout -q work");
      const { copy } = published(folder);
      for (const line of DESCRIBING) assert.deepEqual(answer(copy, line), answer(folder, line));
    }
  });
});

describe("a git source", () => {
  const withLfs = (files) => {
    const folder = repository({ ".gitattributes": "*.bin filter=lfs -text" }, "lfs install --local");
    writeFiles(folder, files);
    for (const line of ["add .", "commit -qm large"]) git(folder, line);
    return folder;
  };

  it("has its submodules at their commits, its LFS files and its tags", () => {
    const lib = withLfs({ "m.py": "pinned", "inner.bin": "inner weights" });
    const top = withLfs({ "w.bin": "weights" });
    for (const line of [
      `submodule add -q ${lib} lib`,
      "commit -qm lib",
      "tag -am v v1.2",
      "commit -qm more --allow-empty",
    ])
      git(top, line);
    writeFiles(lib, { "m.py": "later" });
    git(lib, "commit -qam later");
    const cache = scratch();
    const { copy, state } = published(`git+file://${top}#main`, cache);
    assert.deepEqual(
      ["w.bin", "lib/m.py", "lib/inner.bin"].map((file) => readFileSync(`${copy}/${file}`, "utf8")),
      ["weights", "pinned", "inner weights"],
    );
    assert.deepEqual([git(copy, "describe --dirty"), state.edited], [git(top, "describe"), false]);
    assert.equal(git(published(`git+file://${top}#v1.2`, cache).copy, "describe"), "v1.2\n");
    for (const line of ["rm -q lib", "commit -qm gone"]) git(top, line);
    assert.deepEqual(published(`git+file://${top}#main`, cache).files, [".gitattributes", ".gitmodules", "w.bin"]);
  });

  it("does without a submodule that is not to be fetched, or that has no URL", () => {
    const top = repository({
      ".gitmodules": '[submodule "data"]\npath = data\nurl = /nowhere\nupdate = none',
      "t.py": "",
    });
    for (const name of ["data", "vend"]) git(top, `update-index --add --cacheinfo 160000,${"1".repeat(40)},${name}`);
    git(top, "commit -qm links");
    assert.deepEqual(published(`git+file://${top}#main`).files, [".gitmodules", "t.py"]);
  });

  it("is refused where its LFS files cannot be had", () => {
    const top = withLfs({ "w.bin": "weights" });
    const bin = scratch();
    writeFiles(bin, { "git-lfs": "#!/bin/sh\nexit 127" });
    const { PATH } = process.env;
    process.env.PATH = `${bin}:${PATH}`;
    try {
      assert.throws(() => published(`git+file://${top}#main`), /w.bin is in Git LFS, and git-lfs is not installed/);
    } finally {
      process.env.PATH = PATH;
    }
  });
});

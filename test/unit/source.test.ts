import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { loadFile } from "../../config/load";
import { readSource } from "../../controller/source";
import { filesUnder, scratch, writeFiles } from "../support/process";

const blank = (...names) => Object.fromEntries(names.map((name) => [name, ""]));
const git = (cwd, ...args) =>
  execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@localhost", ...args], {
    cwd,
    encoding: "utf8",
  }).trim();

function snapshot(folder, source) {
  writeFiles(folder, {
    "c.yaml": `available_node_types: {t: {compatible_ips: [a], local_devices: all}}\npublish: {source: "${source}", bin: b}`,
  });
  const model = loadFile(path.join(folder, "c.yaml"));
  const [cache, copy] = [scratch(), scratch()];
  const state = readSource(model, model.publish, cache, copy);
  return {
    ...state,
    cache,
    files: filesUnder(copy)
      .map((file) => path.relative(copy, file))
      .sort(),
  };
}

describe("what a publish takes", () => {
  it("leaves out .git, build output, .env and the cluster file, but not a source folder named target", () => {
    const folder = scratch(
      blank(
        "Cargo.toml",
        "src/target/mod.rs",
        "target/debug/x",
        ".git/HEAD",
        ".env",
        "deep/.env.local",
        "a/__pycache__/x",
        "venv/pyvenv.cfg",
        "libtorch/x",
        ".fdl-run.yml",
        ".muster/x",
      ),
    );
    assert.deepEqual(snapshot(folder, ".").files, ["Cargo.toml", "src/target/mod.rs"]);
    assert.deepEqual(snapshot(folder, `file://${folder}`).files, ["Cargo.toml", "src/target/mod.rs"]);
  });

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

  it("changes its digest with a name, a content or a mode, and not with a date", () => {
    const folder = scratch({ "src/a": "1" });
    const [a, b] = [`${folder}/src/a`, `${folder}/src/b`];
    const edits = [
      () => {},
      () => fs.utimesSync(a, 1, 1),
      () => fs.writeFileSync(a, "2"),
      () => fs.chmodSync(a, 0o755),
      () => fs.renameSync(a, b),
    ];
    const digests = edits.map((edit) => (edit(), snapshot(folder, "src").digest));
    assert.equal(digests[0], digests[1]);
    assert.equal(new Set(digests).size, 4);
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

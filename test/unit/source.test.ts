import assert from "node:assert/strict";
import * as fs from "node:fs";
import { scratch } from "../support/process";
import { blank, snapshot } from "../support/source";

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
});

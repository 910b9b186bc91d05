import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { Manifest } from "../../library";
import { assertEachMatches, problemsOf, SEEDED } from "../support/files";
import { scratch } from "../support/process";

describe("the manifest file", () => {
  it("is absent until written, and removing it twice is no error", () => {
    const tree = scratch();
    assert.equal(Manifest.read(tree), undefined);
    Manifest.write(tree, { built: false, run: "0123", args: [], bin: "b", published_epoch: 5, cwd: "c" });
    assert.match(
      readFileSync(`${tree}/.fdl-run.yml`, "utf8"),
      /^#.*\ncwd: "c"\nbin: "b"\nargs: \[\]\npublished_epoch: 5\nrun: "0123"\nbuilt: false\n$/,
    );
    Manifest.remove(tree);
    Manifest.remove(tree);
    assert.deepEqual(readdirSync(tree), []);
  });

  it("needs only bin, tolerates a later floDl's digest, and refuses other keys", () => {
    const read = (text) => Manifest.read(scratch({ ".fdl-run.yml": text }));
    assert.deepEqual(read("bin: b\ndigest: {files: 1}"), { bin: "b", args: [], built: false });
    assertEachMatches(
      problemsOf(() => read("args: []\ncommit: c")),
      [/bin is missing/, /^2: commit is not a known key/],
    );
  });

  it("gives back any arguments unchanged", () => {
    const tree = scratch();
    const word = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.constantFrom("${X}", "null", "~", "1.10", "“a”", "\u00a0", "\r\n"),
    );
    const property = fc.property(fc.array(word.filter((text) => !text.includes("\0"))), (args) => {
      Manifest.write(tree, { bin: "b", args, built: true });
      assert.deepEqual(Manifest.read(tree).args, args);
    });
    fc.assert(property, { ...SEEDED, numRuns: 100 });
  });
});

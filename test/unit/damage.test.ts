import assert from "node:assert/strict";
import * as fs from "node:fs";
import { passphrase } from "../../operations/pulumi/project";
import { readSpared, writeSpared } from "../../store/spared-file";
import { Checkpoint } from "../../toolchain/internals/checkpoint";
import { scratch } from "../support/process";

describe("a file that was cut short", () => {
  it("is a stack's config as it was last written, while an edit or a removal stands", () => {
    const file = `${scratch()}/Pulumi.s.yaml`;
    const text = "config:\n  muster:file: /é.yaml\n  muster:set: a\n";
    writeSpared(file, text);
    const bytes = Buffer.from(text);
    for (const left of ["", "config:", bytes.subarray(0, bytes.indexOf("é") + 1), Buffer.alloc(bytes.length)]) {
      fs.writeFileSync(file, left);
      assert.deepEqual([readSpared(file), fs.readFileSync(file, "utf8")], [text, text]);
    }
    for (const edited of ["config:\n  muster:file: /é.yaml\n", "config: {}"]) {
      fs.writeFileSync(file, edited);
      assert.equal(readSpared(file), edited);
    }
    fs.rmSync(file);
    assert.equal(readSpared(file), "");
  });

  it("is the newest whole copy of the state", () => {
    const at = (day) => JSON.stringify({ checkpoint: { latest: { manifest: { time: `2026-01-0${day}T00:00:00Z` } } } });
    const dayOf = (copies) => {
      const folder = scratch({ "s.json": "", "h/s-1.checkpoint.json": at(1), "h/s-3.checkpoint.json": "{", ...copies });
      return new Date(new Checkpoint(`${folder}/s.json`, `${folder}/h`).read().manifest.time).getUTCDate();
    };
    assert.equal(dayOf({ "s.json.whole": at(5), "s.json.bak": at(4) }), 5);
    assert.equal(dayOf({ "s.json.whole": at(3), "s.json.bak": at(4) }), 4);
    assert.equal(dayOf({ "s.json.whole": "", "s.json.bak": "\0\0", "h/s-2.checkpoint.json": at(2) }), 2);
    assert.throws(() => dayOf({ "h/s-1.checkpoint.json": "" }), /s\.json is damaged/);
  });

  it("is a new passphrase, unless a stack may have been encrypted with the empty one", () => {
    const saved = process.env;
    const lengthWith = (files) => {
      process.env = { XDG_DATA_HOME: scratch({ "muster/passphrase": "", ...files }) };
      return fs.readFileSync(passphrase().PULUMI_CONFIG_PASSPHRASE_FILE).length;
    };
    try {
      assert.deepEqual([lengthWith({}), lengthWith({ "muster/stacks/Pulumi.s.yaml": "" })], [44, 0]);
    } finally {
      process.env = saved;
    }
  });
});

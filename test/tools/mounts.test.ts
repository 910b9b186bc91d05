import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import * as path from "node:path";
import { loadFile } from "../../config/load";
import { digestMounts, mountOptions } from "../../run/reconcile/mounts";
import { scratch, writeFiles } from "../support/process";

describe("the digest of mounted files", () => {
  it("follows what rsync would send, and nothing that it would leave out", () => {
    const text = "provider: {head_ip: h}\nfile_mounts: {/to: from}\nrsync_exclude: ['*.log']\nrsync_filter: [.ignore]";
    const folder = scratch({ "c.yaml": text, "from/é\nodd": "1", "from/.ignore": "out/" });
    const model = loadFile(path.join(folder, "c.yaml"));
    const after = (files) => (
      writeFiles(folder, files),
      digestMounts(model.head.setup.mounts, mountOptions(model)).digest
    );
    const first = after({});
    utimesSync(path.join(folder, "from/.ignore"), 1, 1);
    assert.equal(after({ "from/a.log": "", "from/out/b": "" }), first);
    assert.notEqual(after({ "from/é\nodd": "2" }), first);
  });
});

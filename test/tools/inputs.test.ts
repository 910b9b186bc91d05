import assert from "node:assert/strict";
import * as path from "node:path";
import { filesUnder, ok, ROOT, run, scratch } from "../support/process";

/** Runs the lines with the hosts' functions, in a folder that has these files. The result is the files below `shown`. */
async function filesAfter(files, lines, shown) {
  const cwd = scratch(files);
  const script = `for each in ${ROOT}/host/scripts/worker/{site,tree,copy,listings,stores,sets,inputs,outputs}.sh; do . "$each"; done
    folder=$PWD base=$PWD run=$PWD/run sets=$PWD/sets cwd=. checkpoint=ck; ${lines}`;
  await ok(run("bash", ["-c", script], { cwd }));
  return filesUnder(path.join(cwd, shown))
    .map((file) => path.relative(path.join(cwd, shown), file))
    .sort();
}

describe("a run's inputs", () => {
  it("are in the checkpoint folder again after a recovery that comes before the first save", async () => {
    const files = {
      "run/started": "",
      "source/ck/published": "",
      "inputs/near/ck/base": "",
      "inputs/all/.7/.6/.5/.4/.3/.2/.1/tree/ck/large": "",
      "inputs/output/ck/other": "",
    };
    const lines = `inputs=(near . all ./../../../../../../../../ output ''); note_inputs; plant_set start "$folder/source/./ck" start ''`;
    assert.deepEqual(await filesAfter(files, lines, "sets/kept/start/files"), ["base", "large", "published"]);
  });
});

describe("MUSTER_OUTPUT_DIR", () => {
  it("is emptied without the folder of the user's own that it has been made to lead to", async () => {
    const lines = 'ln -s own output; empty_output "$base/output"; touch output/next';
    assert.deepEqual(await filesAfter({ "own/model": "" }, lines, "."), ["output/next", "own/model"]);
  });
});

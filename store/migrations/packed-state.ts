import * as fs from "node:fs";
import * as path from "node:path";
import type { Deployment } from "../../toolchain/internals/deployment";
import {
  checkpointFiles,
  checkpointOf,
  checkpoints,
  fullName,
  locksOf,
  ownStacks,
} from "../../toolchain/internals/own-backend";

/** An earlier release let Pulumi compress a stack's state, and then could not see it. `exported` asks Pulumi for one. */
export function unpackStacks(exported: (stack: string) => Deployment): void {
  for (const name of checkpointFiles()) {
    const stack = /^(.+)\.json\.(gz|zst)$/.exec(name)?.[1];
    if (stack === undefined || locksOf(stack).some(({ isStale }) => !isStale)) continue;
    const packed = path.join(checkpoints(), name);
    const checkpoint = checkpointOf(stack);
    // Pulumi reads the newer file, which may be the empty one of a stack that was taken for new.
    if (ownStacks().includes(stack) && !checkpoint.read().resources) fs.utimesSync(packed, new Date(), new Date());
    checkpoint.replace(fullName(stack), exported(stack));
    fs.renameSync(packed, `${packed}.bak`);
  }
}

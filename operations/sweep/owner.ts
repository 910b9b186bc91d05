import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { ownerFromSnapshot } from "../../store/migrations/owners";
import { isSameProject, ownerIn, projectOf, type Owner } from "../../store/project/owner";
import { assertMayUse, nameIsTaken } from "../stack/ownership";
import { pointsOf, SweepRecord } from "./record";

// A sweep belongs to its project, as each of its stacks does.

const noteOf = (record: SweepRecord): string => path.join(path.dirname(record.snapshotFile), "owner.json");

export function sweepOwner(record: SweepRecord): Owner | undefined {
  const { file, texts } = record.snapshot ?? {};
  if (file === undefined) return undefined;
  try {
    return JSON.parse(fs.readFileSync(noteOf(record), "utf8")) as Owner;
  } catch {
    return ownerFromSnapshot(file, texts);
  }
}

/** For the holder of the sweep's lock. It refuses another project's sweep, and one whose points have the names of another's stacks. */
export function claimSweep(name: string, file: string, draft: Snapshot | undefined): void {
  const record = new SweepRecord(name);
  const claimant = ownerIn(projectOf(file), file);
  const owner = sweepOwner(record);
  if (owner && !isSameProject(owner, claimant)) throw nameIsTaken(`Sweep ${name}`, owner, claimant);
  const points = [record.snapshot, draft].flatMap((snapshot) => (snapshot ? pointsOf(name, snapshot) : []));
  for (const { stack } of points) assertMayUse(stack, claimant);
  writeFileAtomic.sync(noteOf(record), JSON.stringify(claimant), { fsync: false });
}

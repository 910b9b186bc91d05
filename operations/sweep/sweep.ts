import { plural } from "../../config/amounts";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { logInAtTerminal } from "../../host/connections";
import { wantsPerson } from "../../host/logins";
import { say } from "../../host/narration";
import { siteOf, type Site } from "../../host/site";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { setting } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import { claimSweep } from "./owner";
import { changedVariables, draftOf, modelAt, pointsOf, sweepOf, SweepRecord, type Point } from "./record";

export interface SweepChoices {
  readonly yes?: boolean;
  readonly rerun?: boolean;
  readonly down?: boolean;
  readonly retry?: boolean;
}

/** Neither returns unless the user lets the sweep go on. */
interface SweepUser {
  readonly confirm: (question: string) => Promise<void>;
  readonly takeEach: (
    record: SweepRecord,
    snapshot: Snapshot,
    points: readonly Point[],
    step: "run" | "takeDown",
    atOnce: number,
  ) => Promise<void>;
}

/** Begins, resumes, retries or ends a sweep. One that is only taken down has no `points`. */
export async function runSweep(
  name: string,
  file: string,
  options: SweepChoices,
  { confirm, takeEach }: SweepUser,
): Promise<{ record: SweepRecord; points?: Point[]; metrics?: string; stillUp: Point[] }> {
  const draft = options.down ? undefined : draftOf(file);
  const record = new SweepRecord(name);
  const workspace = await Workspace.open(name);
  const isUp = ({ stack }: Point): boolean => workspace.recall(stack).ledger !== undefined;
  record.lock();
  claimSweep(name, file, draft);

  const last = record.snapshot;
  const lastPoints = last ? pointsOf(name, last) : [];
  const ending = lastPoints.filter(isUp).map(({ stack }) => stack);
  if (draft && options.rerun && !options.yes && ending.length > 0) await confirm(`End ${ending.join(", ")}?`);
  await logInAtTerminal(ending.flatMap((stack) => workspace.recall(stack).sites).filter(wantsPerson));
  if (last && (!draft || options.rerun)) await takeEach(record, last, lastPoints.filter(isUp), "takeDown", 4);
  if (!draft) return { record, stillUp: lastPoints.filter(isUp) };

  const [toRun] = lastPoints.filter((point) => {
    const outcome = record.outcomeOf(point);
    return !outcome || (options.retry && outcome.state !== "succeeded");
  });
  const changed = last && toRun && !options.rerun ? changedVariables(last, toRun) : [];
  if (changed.length > 0)
    throw new InputError(
      `Sweep ${name} began with another value of ${changed.join(", ")}, so its other points would not be comparable. Set that value again, or pass --rerun to begin anew.`,
    );

  if (options.retry) {
    if (!last) throw new InputError(`Sweep ${name} has not been run, so there is nothing to retry.`);
    const failed = lastPoints.filter((point) => (record.outcomeOf(point)?.state ?? "succeeded") !== "succeeded");
    // One that is still up has its run, which an up would not repeat.
    await takeEach(record, last, failed.filter(isUp), "takeDown", 4);
    for (const point of failed.filter((each) => !isUp(each))) record.forget(point);
  }
  const isUnfinished = lastPoints.some((point) => !record.outcomeOf(point) || isUp(point));
  const isSame = !options.rerun && record.isOf(draft);
  let snapshot = last && !options.rerun && (isUnfinished || isSame || options.retry) ? last : undefined;
  if (!snapshot) {
    const points = pointsOf(name, draft);
    const taken = [...lastPoints, ...points].find(
      (point) => isUp(point) || (workspace.exists(point.stack) && !setting(point.stack, "snapshot")),
    );
    if (taken) throw new UserError(`Stack ${taken.stack} is in use. Take it down, or name this sweep with --stack.`);
    if (!options.yes) await confirm(`Run ${plural(points.length, "point")}, ${sweepOf(draft).concurrency} at a time?`);
    snapshot = record.begin(draft);
  } else if (options.retry && !isUnfinished) say(`Every point of sweep ${name} has succeeded.`);
  else if (isUnfinished)
    say(`Resuming sweep ${name}${isSame ? "" : " from its snapshot. For the edits since, pass --rerun"}.`);
  else say(`Sweep ${name} is finished, and nothing has changed. --rerun runs it again.`);

  if (toRun && snapshot === last && last.variables !== undefined && last.variables !== draft.variables)
    say(
      `A ${last.values ? "credential" : "variable"} has another value than when the sweep began. The remaining points get this one.`,
    );

  const points = pointsOf(name, snapshot);
  // Those that are up come first, since they hold what the others wait for.
  const open = [...points.filter(isUp), ...points.filter((point) => !isUp(point) && !record.outcomeOf(point))];
  if (open[0]) await logInAtTerminal(ownSitesOf(modelAt(snapshot, open[0])));
  await takeEach(record, snapshot, open, "run", sweepOf(draft).concurrency);
  return { record, points, metrics: snapshot.metrics, stillUp: points.filter(isUp) };
}

function ownSitesOf({ logins, machines }: ClusterModel): Site[] {
  return [...logins].flatMap(([host, login]) =>
    machines.has(host) ? [] : siteOf({ name: "sweep", id: "sweep" }, host, login, "~"),
  );
}

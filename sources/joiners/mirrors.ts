// What the controller notes of a joiner, in the folder that host/joined.ts describes.
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Reply } from "../../host/call";
import { inMirror, JOINED, mirrorsIn } from "../../host/joined";
import { exclusively } from "../../host/lock";
import { unlessGone } from "../../host/paths";
import type { Site } from "../../host/site";

function put(file: string, text: string): void {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(file, text, { fsync: false });
}

export function noteFolder(mirror: Site, folder: string): void {
  put(inMirror(mirror, "folder"), folder);
}

/** In place of the last run's joiners, whose logs have been collected. */
export function noteRun(work: string, run: string, mirrors: readonly Site[]): void {
  for (const earlier of mirrorsIn(work))
    for (const name of ["current", "runs"]) fs.rmSync(inMirror(earlier, name), { recursive: true, force: true });
  for (const mirror of mirrors) put(inMirror(mirror, "current"), run);
}

/** Lays out a run that has ended as a host has it, from the joiner's last report and the run's results. */
export function noteDeparture(mirror: Site, report: Reply<"report">["records"], results: string): void {
  const inRun = (name: string): string => inMirror(mirror, "runs", path.basename(results), JOINED, name);
  put(inRun("started"), "");
  const records = { attempt: report.words("attempt")[0]?.[1], lost: report.one("lost") };
  for (const [name, value] of Object.entries(records)) if (value !== undefined) put(inRun(name), `${value}\n`);
  for (const line of report.all("exit")) {
    const rank = Number.parseInt(line);
    const log = `rank-${rank}.log`;
    put(inRun(`rank-${rank}.exit`), `${line}\n`);
    unlessGone(() => fs.copyFileSync(path.join(results, "logs", log), inRun(log), fs.constants.COPYFILE_FICLONE));
  }
  put(inRun("over"), "");
}

/** A joiner is not released while the run is being started or ended, which needs every worker. */
export function apartFromDepartures<T>(work: string, act: () => Promise<T>): Promise<T> {
  return fs.existsSync(path.join(work, JOINED)) ? exclusively(path.join(work, "departures"), act) : act();
}

import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import { call } from "../../host/call";
import { succeeded } from "../../host/program";
import { controllerSite, workFolder, type Site, type StackIdentity } from "../../host/site";
import { JOINED, LOG, RECORD, Refused, type Pull, type Receipt, type Report } from "./protocol";

// Nobody can dial a joiner. It reports to a folder here that is laid out like a host's, which is then asked like one.

export function mirrorSite(stack: StackIdentity, name: string): Site {
  return {
    name,
    id: `joined-${name}`,
    folder: path.posix.join(controllerSite(stack).folder, "joined", name),
    here: "*",
    ssh: [],
  };
}

/** Of the boxes in the last run that was started. */
export function mirrorsIn(work: string): Site[] {
  const joined = path.join(work, "joined");
  const names = fs.existsSync(joined) ? fs.readdirSync(joined) : [];
  return names.map((name) => ({
    name,
    id: `joined-${name}`,
    folder: path.relative(homedir(), path.join(joined, name)),
    here: "*",
    ssh: [],
  }));
}

function mirrorOf(stack: StackIdentity, name: string): string {
  return path.join(workFolder(stack), "joined", name);
}

function put(file: string, text: string): void {
  writeFileAtomic.sync(file, text, { fsync: false });
}

function noteHeard(mirror: string): void {
  put(path.join(mirror, "relayed"), String(Math.floor(Date.now() / 1000)));
}

/** In place of the last run's, whose logs have been collected. */
export async function openMirrors(stack: StackIdentity, run: string, names: readonly string[]): Promise<void> {
  fs.rmSync(mirrorOf(stack, ""), { recursive: true, force: true });
  for (const name of names) {
    succeeded(await call(mirrorSite(stack, name), "open_site", {}));
    const mirror = mirrorOf(stack, name);
    fs.mkdirSync(path.join(mirror, "runs", run, JOINED), { recursive: true });
    put(path.join(mirror, "runs", run, JOINED, "started"), "");
    put(path.join(mirror, "current"), run);
    noteHeard(mirror);
  }
}

/** @throws Refused unless this box has a part in this run. */
export function runFolderOf(stack: StackIdentity, { name, run }: Pick<Report, "name" | "run">): string {
  const folder = path.join(mirrorOf(stack, name), "runs", run, JOINED);
  if (!fs.existsSync(folder)) throw new Refused(410, `${name} has no part in the controller's current run`);
  return folder;
}

export function takeReport(stack: StackIdentity, report: Report): Omit<Receipt, "collect"> {
  const folder = runFolderOf(stack, report);
  const sizeOf = (name: string): number => fs.statSync(path.join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  for (const [name, { offset, bytes }] of Object.entries(report.logs))
    if (offset === sizeOf(name)) fs.appendFileSync(path.join(folder, name), Buffer.from(bytes, "base64"));
  // In the order in which a host changes them: see next_attempt in keeper.sh. Over comes last.
  const present = fs.readdirSync(folder);
  for (const name of present) if (RECORD.test(name) && !(name in report.records)) fs.rmSync(path.join(folder, name));
  const records = Object.entries(report.records).sort(([a], [b]) => Number(a === "over") - Number(b === "over"));
  for (const [name, text] of records) put(path.join(folder, name), text);
  noteHeard(mirrorOf(stack, report.name));
  const logs = present.filter((name) => LOG.test(name));
  const pull = present.includes("asked")
    ? (JSON.parse(fs.readFileSync(path.join(folder, "asked"), "utf8")) as Pull)
    : undefined;
  return { stop: present.includes("stop"), pull, sizes: Object.fromEntries(logs.map((name) => [name, sizeOf(name)])) };
}

const SILENT_SECONDS = 15;

/** Has a box send its outputs now. False if it is not heard from. One whose ranks have ended has sent them. */
export async function askForOutputs(
  stack: StackIdentity,
  from: Pick<Report, "name" | "run">,
  pull: Pull,
): Promise<boolean> {
  const folder = runFolderOf(stack, from);
  const read = (file: string): string | undefined => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined);
  put(path.join(folder, "asked"), JSON.stringify(pull));
  for (;;) {
    await sleep(300);
    const answer = read(path.join(folder, "pulled"));
    if (answer?.startsWith(pull.id)) return answer === pull.id;
    if (fs.existsSync(path.join(folder, "over"))) return true;
    if (Date.now() / 1000 - Number(read(path.join(mirrorOf(stack, from.name), "relayed"))) > SILENT_SECONDS)
      return false;
    // It reports, and has not taken the question up.
    if (answer === undefined && Date.now() - fs.statSync(path.join(folder, "asked")).mtimeMs > SILENT_SECONDS * 1000)
      return false;
  }
}

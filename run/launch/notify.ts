// `run.notify`. Whoever first sees that something has happened to a run tells of it, and leaves a mark that it has.
import * as fs from "node:fs";
import * as path from "node:path";
import { timeText } from "../../config/amounts";
import { say } from "../../host/narration";
import { runProgram } from "../../host/program";
import type { StackIdentity } from "../../host/site";
import { environmentWithout } from "../../host/transport";
import { listed } from "../../plan/host-list";
import { History, type RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import type { Notifier } from "../../store/jobs";
import { readRunFile } from "../../store/run-json";
import { metadataIn, publishedTree } from "../../store/source/published";
import { describeStanding, standingAtHome, type RunStanding } from "../hosts/standing";
import type { Happening } from "../lifecycle/queries";

const HOOK_SECONDS = 60;

/** For the daemon, which has only the run's id. */
export async function notifyOfRun(
  notifier: Notifier,
  stack: StackIdentity,
  id: string,
  happenings: readonly Happening[],
): Promise<void> {
  const history = happenings.length > 0 ? History.withId(metadataIn(publishedTree(stack)).project ?? "") : undefined;
  for (const happening of happenings) {
    if (!history || fs.existsSync(markOf(history, id, happening))) continue;
    const entry = history.runs().find((run) => run.id === id);
    if (entry) await notify(notifier, history, entry, happening);
  }
}

function markOf({ folder }: History, id: string, happening: Happening): string {
  return path.join(folder, "notified", `${id}.${happening}`);
}

function isFirst(mark: string): boolean {
  fs.mkdirSync(path.dirname(mark), { recursive: true });
  try {
    fs.writeFileSync(mark, "", { flag: "wx" });
    return true;
  } catch {
    return false;
  }
}

/** A hook that fails is told of, and changes nothing about the run. */
export async function notify(
  { hook, folder }: Notifier,
  history: History,
  entry: RunEntry,
  happening: Happening,
): Promise<void> {
  if (!isFirst(markOf(history, entry.id, happening))) return;
  // The daemon may not have seen the end yet.
  const standing = standingAtHome(entry);
  const { ranks, started_epoch } = readRunFile(entry.folder ?? "/nonexistent");
  const hosts = ranks.length > 0 ? ` on ${listed([...new Set(ranks.map(({ host }) => host))])}` : "";
  const time =
    started_epoch === undefined
      ? ""
      : `, after ${timeText(Math.max(0, Math.round(Date.now() / 1000 - started_epoch)))}`;
  const event = happening === "ended" ? standing.state : happening.replace(/-\d+$/, "");
  const news = happening === "ended" ? describeStanding({ state: standing.state } as RunStanding) : `has ${event}`;
  const env = {
    ...environmentWithout(/^(PULUMI_|muster_|MUSTER_OWNER$)/),
    MUSTER_SUMMARY: `Run ${titleOf(entry)} of ${path.basename(history.project)} ${news}${hosts}${happening === "ended" ? time : ""}.`,
    MUSTER_EVENT: event,
    MUSTER_RUN: String(entry.number),
    MUSTER_RUN_ID: entry.id,
    MUSTER_RESULTS: entry.folder ?? "",
  };
  // The hook may hold a secret, so it is no argument, and what it prints is not passed on.
  const shell = ["-c", 'muster_hook=$(cat); eval "$muster_hook" </dev/null &>/dev/null'];
  const cwd = fs.existsSync(folder) ? folder : undefined;
  const { status } = await runProgram("bash", shell, { cwd, env, input: hook, timeout: HOOK_SECONDS * 1000 });
  if (status !== 0) say(`The hook that notifies of run ${entry.number} failed, with exit status ${status}.`);
}

import * as path from "node:path";
import { listProjectRuns, type ListedRun } from "../../operations/history/list";
import { historyIn } from "../../operations/history/project";
import { broughtFrom } from "../../operations/stack/brought";
import type { StackOptions } from "../../operations/stack/file-choice";
import { resultsOwnerOf } from "../../operations/stack/ownership";
import { recallStack, resultsOfStack } from "../../operations/stack/target";
import { History } from "../../store/history/history";
import { linkRuns, resultsPathOf } from "../../store/history/links";
import { projectAround } from "../../store/project/owner";
import { runFoldersIn } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { metricsOf, runsTable, secondsOf } from "../render/runs-table";
import { printJson } from "../render/table";

type RunsOptions = StackOptions & { json?: boolean };

/** All of the project's. */
export async function runsOfProject(history: History, options: RunsOptions): Promise<void> {
  const runs = history.runs();
  linkRuns(history, runs);
  show(history, await listProjectRuns(history, runs), options, `No run has been started from ${history.project}.`);
}

/** One stack's, also once it has been destroyed. */
export async function runsOfStack(file: string, options: RunsOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  const { stack, workspace } = recalled;
  const results = runFolder(resultsOfStack(recalled), "");
  const plain = workspace.plain && (projectAround(workspace.plain.folder) ?? workspace.plain.folder);
  const history = await historyIn(plain ?? resultsOwnerOf(stack, file).folder);
  if (runFoldersIn(results).length > 0)
    history.expectResults(results, { stack, cluster: workspace.plain && (workspace.plain.cluster ?? "cluster") });
  const own = history.runs().filter(({ folder }) => folder && path.dirname(folder) === results);
  show(
    history,
    await listProjectRuns(history, own),
    options,
    `Stack ${stack} has published nothing from this machine.`,
  );
}

function show(history: History, runs: readonly ListedRun[], { json }: RunsOptions, ifNone: string): void {
  // The machine at which the command was typed has other numbers for them.
  const hasNumbers = broughtFrom === undefined;
  if (json) return printJson(runs.map((run) => runAsJson(run, hasNumbers)).reverse());
  if (runs.length === 0) return console.log(ifNone);
  const last = runs.findLast(({ entry }) => entry.folder)?.entry;
  const notes = runs.flatMap(({ entry, summary }) =>
    summary?.damaged.length ? `Of run ${entry.id.slice(0, 8)}, muster cannot read ${summary.damaged.join(", ")}.` : [],
  );
  const where = last ? [`Each has a folder in ${path.dirname(resultsPathOf(history, last))}`] : [];
  console.log([runsTable(runs, hasNumbers), "", ...where, ...notes].join("\n").trimEnd());
}

export function runAsJson(run: ListedRun, hasNumber = true): object {
  const { entry, summary, state, why } = run;
  return {
    number: hasNumber ? entry.number : null,
    name: entry.name ?? null,
    id: entry.id,
    stack: entry.stack ?? null,
    state,
    why: why ?? null,
    outcome: summary?.outcome ?? "not started",
    hosts: summary?.hosts ?? [],
    seconds: secondsOf(run) ?? null,
    commit: summary?.commit ?? null,
    edited: summary?.edited ?? null,
    command: summary?.command ?? entry.typed?.command,
    grid: entry.grid ?? null,
    metrics: metricsOf(run),
    bytes: summary?.bytes ?? 0,
    folder: entry.folder ?? null,
    manifest: summary?.manifest ?? null,
    damaged: summary?.damaged ?? [],
  };
}

import * as fs from "node:fs";
import * as path from "node:path";
import { groupBy } from "../../plan/collections";
import { slug } from "../../plan/names";
import { CURVES_FILE, readCurves, type Curve } from "./curves";
import { endOf, exitsIn } from "../../plan/outcome";
import type { KeptRun } from "./kept-runs";
import { readRunFile, type RunFile } from "../run-json";

/** What a run's results tell of it. */
export interface Experiment {
  readonly run: KeptRun;
  readonly record: RunFile;
  /** In the order of their times, which are Unix seconds. */
  readonly setbacks: readonly { readonly epoch: number; readonly kind: "restart" | "recovery"; readonly why: string }[];
  /** The files that have come home, by their paths in the run's folder. */
  readonly outputs: readonly { readonly path: string; readonly bytes: number }[];
  readonly curves: readonly Curve[];
}

export async function experimentOf(run: KeptRun): Promise<Experiment> {
  const record = readRunFile(run.folder);
  const outputs = [...new Set(record.ranks.map(({ host }) => slug(host)))].flatMap((host) => filesIn(run.folder, host));
  const recoveries = record.recoveries.map((each) => ({ ...each, kind: "recovery" as const }));
  // Rank 0's host comes first, and there the file that lies highest.
  const metrics = outputs.find((file) => path.basename(file.path) === CURVES_FILE);
  return {
    run,
    record,
    outputs,
    setbacks: [...restartsIn(run.folder), ...recoveries].sort((a, b) => a.epoch - b.epoch),
    curves: metrics ? await readCurves(path.join(run.folder, metrics.path)) : [],
  };
}

/** Level by level. It follows no link, since a host may have made one lead anywhere. */
function filesIn(root: string, top: string): Experiment["outputs"] {
  const files = [] as { path: string; bytes: number }[];
  const folders = fs.existsSync(path.join(root, top)) ? [top] : [];
  for (const folder of folders)
    for (const name of fs.readdirSync(path.join(root, folder)).sort()) {
      const stats = fs.lstatSync(path.join(root, folder, name), { throwIfNoEntry: false });
      if (stats?.isDirectory()) folders.push(path.join(folder, name));
      else if (stats?.isFile()) files.push({ path: path.join(folder, name), bytes: stats.size });
    }
  return files;
}

/** Each line of these files is an attempt's number and then one rank's exit. The first to fail is its cause. */
function restartsIn(folder: string): Experiment["setbacks"] {
  const logs = path.join(folder, "logs");
  const lines = (fs.existsSync(logs) ? fs.readdirSync(logs) : [])
    .filter((name) => name.endsWith(".earlier"))
    .flatMap((name) => fs.readFileSync(path.join(logs, name), "utf8").split("\n"));
  const exits = lines.flatMap((line) =>
    exitsIn([line.replace(/^\d+ /, "")]).map((exit) => ({ ...exit, attempt: parseInt(line) })),
  );
  return [...groupBy(exits, ({ attempt }) => attempt).values()].flatMap((own) => {
    const failed = own.filter((exit) => endOf(exit).state === "failed");
    const [first] = (failed.length > 0 ? failed : own).sort((a, b) => a.at - b.at);
    if (!first) return [];
    const why = `rank ${first.rank} ${first.how === "stalled" ? "stalled" : `ended with status ${first.code}`}`;
    return { epoch: first.at / 1000, kind: "restart" as const, why };
  });
}

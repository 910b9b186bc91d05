import * as fs from "node:fs";
import * as path from "node:path";
import { groupBy } from "../../plan/collections";
import { slug } from "../../plan/names";
import { endOf, exitsIn } from "../../plan/outcome";
import { readRunFile, type RunFile } from "../run-json";
import { byInterest, curvesIn, type Curve } from "./curves";
import type { KeptRun } from "./kept-runs";

/** What a run's results tell of it. */
export interface Experiment {
  readonly run: KeptRun;
  readonly record: RunFile;
  /** In the order of their times, which are Unix seconds. */
  readonly setbacks: readonly { readonly epoch: number; readonly kind: "restart" | "recovery"; readonly why: string }[];
  /** The files that have come home, by their paths in the run's folder. */
  readonly outputs: readonly { readonly path: string; readonly bytes: number; readonly epoch: number }[];
  readonly curves: readonly Curve[];
}

export async function experimentOf(run: KeptRun): Promise<Experiment> {
  const record = readRunFile(run.folder);
  const outputs = [...new Set(record.ranks.map(({ host }) => slug(host)))].flatMap((host) => filesIn(run.folder, host));
  const recoveries = record.recoveries.map((each) => ({ ...each, kind: "recovery" as const }));
  return {
    run,
    record,
    outputs,
    setbacks: [...restartsIn(run.folder), ...recoveries].sort((a, b) => a.epoch - b.epoch),
    curves: await curvesAmong(run, outputs),
  };
}

/** Those of the first folder that has any, from rank 0's. MUSTER_OUTPUT_DIR also holds what earlier runs have left. */
async function curvesAmong({ folder, manifest }: KeptRun, outputs: Experiment["outputs"]): Promise<Curve[]> {
  const own = outputs.filter(
    (file) => file.path.split("/")[1] !== "output" || file.epoch >= (manifest.published_epoch ?? 0),
  );
  for (const files of groupBy(own, (file) => file.path.split("/", 2).join("/")).values()) {
    const curves = await curvesIn(files.sort((a, b) => a.epoch - b.epoch).map((file) => path.join(folder, file.path)));
    if (curves.length > 0) return curves.sort((a, b) => byInterest(a.name, b.name));
  }
  return [];
}

/** Level by level. It follows no link, since a host may have made one lead anywhere. */
function filesIn(root: string, top: string): Experiment["outputs"] {
  const files = [] as { path: string; bytes: number; epoch: number }[];
  const folders = fs.existsSync(path.join(root, top)) ? [top] : [];
  for (const folder of folders)
    for (const name of fs.readdirSync(path.join(root, folder)).sort()) {
      const stats = fs.lstatSync(path.join(root, folder, name), { throwIfNoEntry: false });
      if (stats?.isDirectory()) folders.push(path.join(folder, name));
      else if (stats?.isFile())
        files.push({ path: path.join(folder, name), bytes: stats.size, epoch: stats.mtimeMs / 1000 });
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

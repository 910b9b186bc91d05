import { commandOf, listRuns } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { printJson, table } from "../render/table";
import { recallStack, resultsOfStack, type StackOptions } from "../../operations/stack/target";

/** Lists a stack's publishes, also once it has been destroyed. */
export async function runs(file: string, options: StackOptions & { json?: boolean }): Promise<void> {
  const recalled = await recallStack(file, options);
  const { stack } = recalled;
  const results = resultsOfStack(recalled);
  const kept = listRuns(results);
  if (options.json) {
    printJson(kept);
    return;
  }
  const rows = kept.map((run) => [
    run.id.slice(0, 8),
    new Date((run.manifest.published_epoch ?? 0) * 1000).toLocaleString("sv"),
    run.outcome,
    commandOf(run).replaceAll("\n", "; "),
  ]);
  if (rows.length === 0) console.log(`Stack ${stack} has published nothing from this machine.`);
  else
    console.log(
      `${table(["RUN", "PUBLISHED", "OUTCOME", "COMMAND"], rows)}\n\nEach has a folder in ${runFolder(results, "")}`,
    );
  for (const { id, damaged } of kept)
    if (damaged.length > 0) console.log(`Of run ${id.slice(0, 8)}, muster cannot read ${damaged.join(", ")}.`);
}

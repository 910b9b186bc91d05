import { listRuns, resultsOf, runFolder } from "../../controller/run/results";
import { words } from "../../host/shell";
import { printJson, table } from "../render/table";
import { modelOf, recallStack, type StackOptions } from "../target";

/** Lists a stack's publishes, also once it has been destroyed. */
export async function runs(file: string, options: StackOptions & { json?: boolean }): Promise<void> {
  const { stack, memory } = await recallStack(file, options);
  const results = memory.ledger?.results ?? resultsOf(stack, modelOf(file, stack));
  const kept = listRuns(results);
  if (options.json) {
    printJson(kept);
    return;
  }
  const rows = kept.map(({ id, manifest: { published_epoch = 0, bin, args }, command, outcome }) => [
    id.slice(0, 8),
    new Date(published_epoch * 1000).toLocaleString("sv"),
    outcome,
    `${command?.trim().replaceAll("\n", "; ") ?? words([bin])} ${words(args)}`.trim(),
  ]);
  if (rows.length === 0) console.log(`Stack ${stack} has published nothing from this machine.`);
  else
    console.log(
      `${table(["RUN", "PUBLISHED", "OUTCOME", "COMMAND"], rows)}\n\nEach has a folder in ${runFolder(results, "")}`,
    );
}

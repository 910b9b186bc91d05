import { plural, sizeText } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { EXIT } from "../../config/user-error";
import { listProjectRuns } from "../../operations/history/list";
import { historyFor } from "../../operations/history/project";
import { assertPrunable, heirsOf, pruneRuns } from "../../operations/history/prune";
import { listed } from "../../plan/host-list";
import type { RunEntry } from "../../store/history/history";
import { runsNamed, titleOf } from "../../store/history/naming";
import { bytesIn } from "../../store/history/summaries";
import { notesIn } from "../../store/results/notes";
import { runsTable } from "../render/runs-table";
import { answerTo, assertCanConfirm, canConfirm, isConfirmed } from "../terminal/question";

/** With no run named, it shows them all and asks which. The result is the exit status. */
export async function prune(typed: readonly string[], { yes }: { yes?: boolean }): Promise<number> {
  const history = await historyFor(undefined, {});
  const show = async (entries: readonly RunEntry[]): Promise<string> => {
    const rows = await listProjectRuns(history, entries);
    const seen = new Set<number>();
    const sized = rows.map((run) => ({
      ...run,
      summary: run.summary && { ...run.summary, bytes: bytesIn(run.entry.folder ?? "", seen) },
    }));
    console.log(runsTable(sized, true));
    return sizeText(sized.reduce((sum, { summary }) => sum + (summary?.bytes ?? 0), 0));
  };
  let names = typed;
  if (names.length === 0) {
    console.log(`\nThe results of these runs take ${await show(history.runs())}.`);
    if (yes || !canConfirm()) throw new InputError("Nothing was deleted. Name the runs, as in: muster prune 2-7 9");
    names = (await answerTo("Which shall go? Name them as in 2-7 9, or press Enter for none: "))
      .split(/[\s,]+/)
      .filter(Boolean);
    if (names.length === 0) return EXIT.done;
  }
  const runs = history.runs();
  const chosen = [...new Set(names.flatMap((name) => runsNamed(runs, name)))].sort((a, b) => a.number - b.number);
  const size = await show(chosen);
  assertPrunable(history.runs(), chosen);
  const heirs = heirsOf(runs, chosen);
  if (heirs.length > 0)
    console.log(`These have started from them, so --from can no longer name them: ${listed(heirs.map(titleOf))}.`);
  for (const entry of chosen)
    for (const note of entry.folder ? notesIn(entry.folder, /^(KEPT-ON|NOT-COPIED)-/) : [])
      console.log(`Run ${titleOf(entry)} has more on a host, which goes too unless it has been moved already. ${note}`);
  if (!yes) assertCanConfirm();
  if (!yes && !(await isConfirmed(`Delete the results of ${plural(chosen.length, "run")}, ${size}, for good?`)))
    return EXIT.failed;
  pruneRuns(history, chosen);
  console.log(`Deleted the results of ${plural(chosen.length, "run")}, ${size}.`);
  return EXIT.done;
}

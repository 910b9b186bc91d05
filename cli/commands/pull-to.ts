import * as path from "node:path";
import { plural } from "../../config/amounts";
import { EXIT, UserError } from "../../config/user-error";
import { quote } from "../../host/shell";
import { carryOutExport, planExport } from "../../operations/history/export";
import type { StackOptions } from "../../operations/stack/file-choice";
import { listed } from "../../plan/host-list";
import type { RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import { layersOf } from "../../store/results/layers";
import { printable } from "../../store/results/notes";
import { canConfirm, isConfirmed } from "../terminal/question";

export interface PullOptions extends StackOptions {
  readonly run?: string;
  readonly to?: string;
  readonly yes?: boolean;
}

/** From the results, which the pull has brought up to date. The result is the exit status. */
export async function pullTo(
  entry: RunEntry | undefined,
  to: string,
  paths: readonly string[],
  yes?: boolean,
): Promise<number> {
  if (!entry?.folder) throw new UserError("There is no run whose outputs could be copied.");
  const planned = planExport(entry.folder, to, paths);
  const { copies, clashes, alike } = planned;
  const title = `run ${titleOf(entry)}`;
  if (copies.size + alike === 0 && paths.length > 0)
    throw new UserError(`That matches nothing that ${title} wrote in its working folder.`);
  if (clashes.length > 0 && !yes) {
    const news = `${plural(clashes.length, "file")} here ${clashes.length > 1 ? "differ" : "differs"} from what ${title} wrote: ${printable(listed(clashes))}.`;
    if (!canConfirm())
      throw new UserError(`${news}\nNothing was copied. Pass -y to overwrite, or name other paths or another folder.`);
    if (!(await isConfirmed(`${news}\nOverwrite?`))) return EXIT.failed;
  }
  carryOutExport(planned, to);
  const layers = layersOf(entry.folder);
  console.log(
    `Copied ${plural(copies.size, "file")} of ${title} to ${path.resolve(to)}${alike > 0 ? `, which had ${alike} already` : ""}.`,
  );
  const elsewhere = paths.length > 0 ? [] : layers.filter(({ place }) => place !== "working folder");
  if (elsewhere.length > 0)
    console.log(`What it wrote outside its working folder is in ${elsewhere.map(({ folder }) => folder).join(", ")}`);
  const [kept] =
    paths.length > 0 ? [] : layers.filter(({ isPartial, place }) => isPartial && place === "working folder");
  if (kept)
    throw new UserError(
      `${kept.host} has kept more of that run's outputs, which were too large to copy unasked. Name those that you want, as in: muster pull --run ${entry.number} --to ${quote(to)} '**'`,
    );
  return EXIT.done;
}

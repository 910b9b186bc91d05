import { differencesBetween } from "../../operations/history/diff";
import { historyFor } from "../../operations/history/project";
import { runNamed, titleOf } from "../../store/history/naming";
import { printable } from "../../store/results/notes";

export async function diff(one: string, other: string): Promise<void> {
  const runs = (await historyFor(undefined, {})).runs();
  const pair = [runNamed(runs, one), runNamed(runs, other)] as const;
  const differences = await differencesBetween(pair);
  const sections = differences.flatMap(({ topic, lines }) =>
    lines.length > 0 ? `${topic}\n${printableLines(lines)}` : [],
  );
  const alike = differences.flatMap(({ topic, lines }) =>
    lines.length > 0 ? [] : topic.replace(/^(?!GPUs)./, (letter) => letter.toLowerCase()),
  );
  const head = `- run ${titleOf(pair[0])}\n+ run ${titleOf(pair[1])}`;
  console.log(
    [head, ...sections, ...(alike.length > 0 ? [`The same in both: ${alike.join(", ")}.`] : [])].join("\n\n"),
  );
}

/** Code keeps its tabs. */
function printableLines(lines: readonly string[]): string {
  return lines.map((line) => line.replace(/\r$/, "").split("\t").map(printable).join("\t")).join("\n");
}

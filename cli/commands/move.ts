import { runName } from "../../config/advice";
import { moveRun, type MoveOptions } from "../../operations/move";
import { assertIsOf } from "../../operations/stack/started-run";
import { recallStack } from "../../operations/stack/target";
import { describePlaces } from "./run-news";

export async function move(file: string, options: MoveOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  assertIsOf(recalled, options.run);
  const run = await moveRun(recalled, options, (line) => console.error(line));
  console.log(`Run ${runName(run.id)} goes on ${describePlaces(run)}.`);
}

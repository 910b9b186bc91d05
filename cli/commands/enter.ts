import { once } from "node:events";
import { existsSync } from "node:fs";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { EXIT, UserError } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { startAt } from "../../host/exec";
import { words } from "../../host/shell";
import { STATUS } from "../../host/shell-session";
import { choosePlaces, type EnterOptions, type ExecPlace } from "../../operations/places";
import { assertIsOf } from "../../operations/stack/started-run";
import { ledgerOf, recallStack } from "../../operations/stack/target";
import { expectWrites } from "../../run/outputs/results-due";
import { prunedMark, runFolder } from "../../store/results/results";
import { printer } from "../render/prefix";

// `muster ssh` and `muster exec`.

const NOT_FOUND = 127;

async function runAt(
  { site, settings, names }: ExecPlace,
  command: readonly string[],
  prefixed = false,
): Promise<number> {
  const child = await startAt(site, settings, command, prefixed ? ["ignore", "pipe", "pipe"] : "inherit");
  const prefix = `[${[...new Set([site.name, names[0]])].join(" ")}] `;
  const printers = [child.stdout?.pipe(printer(prefix)), child.stderr?.pipe(printer(prefix, process.stderr))];
  const [status] = (await once(child, "exit")) as [number | null];
  const printed = Promise.all(printers.flatMap((each) => (each ? finished(each) : [])));
  // A shared connection holds the output open for as long as the command runs there, though our ssh has been interrupted.
  if (status === null || status === STATUS.unreachable) {
    await Promise.race([printed, sleep(500)]);
    for (const stream of [child.stdout, child.stderr]) stream?.destroy();
  } else await printed;
  return status ?? EXIT.failed;
}

/** Without a command it opens a shell. The result is the command's exit status, or of several, the first that is not 0. */
export async function enter(file: string, command: readonly string[], options: EnterOptions): Promise<number> {
  const recalled = await recallStack(file, options);
  assertIsOf(recalled, options.run);
  const places = choosePlaces(recalled, options);
  const { stack, results } = ledgerOf(recalled);
  const run = recalled.memory.run?.id;
  if (results && run && !options.bare && existsSync(prunedMark(runFolder(results, run))))
    throw new UserError(
      "This stack's run has been pruned, so what you wrote in its folder would be lost. Pass --bare for the host itself.",
    );
  for (const { site } of places) expectWrites(stack, site.name, results && run && runFolder(results, run));
  // Ctrl-C is for the command.
  process.on("SIGINT", () => undefined);
  const statuses = await inParallel(places, (place) =>
    runAt(place, command, options.all).catch((error: unknown) => {
      if (!(error instanceof UserError)) throw error;
      console.error(error.message);
      return EXIT.failed;
    }),
  );
  if (statuses.includes(NOT_FOUND) && command.length === 1 && /\s/.test(command.join()))
    console.error(`The words after -- are not read by a shell. For that, write: -- bash -c ${words(command)}`);
  for (const [index, { names, site }] of places.entries())
    if (options.all && statuses[index] !== 0)
      console.error(`${String(names[0])} on ${site.name}: exit status ${String(statuses[index])}`);
  return statuses.find((status) => status !== 0) ?? EXIT.done;
}

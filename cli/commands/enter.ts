import { once } from "node:events";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { formatProblems, InputError } from "../../config/problems";
import { EXIT, UserError } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { startAt, type ExecSettings } from "../../host/exec";
import { pairs, words } from "../../host/shell";
import { STATUS } from "../../host/shell-session";
import { baseAt, type Site } from "../../host/site";
import {
  ledgerOf,
  planWithoutArgs,
  recallStack,
  sitesOf,
  type Recalled,
  type StackOptions,
} from "../../operations/stack/target";
import { describeWorker, HEAD_KEY } from "../../plan/placement";
import { groupOf } from "../../plan/plan";
import { hookWords, isAsAtTerminal } from "../../run/hosts/environment";
import { expectWrites } from "../../run/outputs/results-due";
import { runFolder } from "../../store/results/results";
import { printer } from "../render/prefix";

// `muster ssh` and `muster exec`.

export interface EnterOptions extends StackOptions {
  readonly on?: string;
  readonly all?: boolean;
  readonly bare?: boolean;
}

interface Place {
  /** The first is its own. The others stand for several places. */
  readonly names: readonly string[];
  readonly site: Site;
  readonly settings: ExecSettings;
}

const NOT_FOUND = 127;

function placesOf(recalled: Recalled, bare = false): Place[] {
  const { stack } = ledgerOf(recalled);
  const sites = new Map(sitesOf(recalled).map((site) => [site.name, site]));
  if (bare) return [...sites].map(([name, site]) => ({ names: [name], site, settings: { key: "host" } }));
  const { memory } = recalled;
  const { model, plan } = planWithoutArgs(recalled);
  const { variables } = model;
  if (model.unsetInEnv.length > 0) console.error(formatProblems(model.unsetInEnv));
  const nodes = new Map(plan.nodes.map((node) => [node.worker, node]));
  return [...(model.head ? [undefined] : []), ...plan.workers].flatMap((worker) => {
    const node = nodes.get(worker);
    const host = worker?.host ?? node?.host ?? "";
    const key = worker?.key ?? HEAD_KEY;
    const site = sites.get(host);
    const group = worker?.group ?? (node && groupOf(node, plan));
    if (!site) return [];
    const settings = {
      key,
      name: worker ? describeWorker(worker) : node?.title,
      container: memory.containerOf({ key, host }) ?? node?.container,
      shell: node?.setup.shell,
      activate: hookWords(node?.setup.activate ?? [], variables),
      env: pairs(variables.expandEach(worker?.group.env ?? model.env)),
      as_terminal: isAsAtTerminal(model),
      base: group?.devices && memory.run && baseAt(stack, site, group.path),
      nonce: memory.run?.id,
    };
    const isTyped = worker?.group.listedAt === undefined;
    const own = worker ? (isTyped ? [`${worker.type}:${worker.index}`, worker.type] : []) : [HEAD_KEY];
    return [{ names: [...own, host], site, settings }];
  });
}

function choose(recalled: Recalled, { on, all, bare }: EnterOptions): Place[] {
  const places = placesOf(recalled, bare);
  const matching = places.filter(({ names }) => on === undefined || names.includes(on));
  if (matching.length > 0) return all ? matching : matching.slice(0, 1);
  if (on === undefined) throw new UserError(`Stack ${recalled.stack} has no host yet.`);
  const known = [...new Set(places.flatMap(({ names }) => names))];
  throw new InputError(
    `Stack ${recalled.stack} has no ${JSON.stringify(on)}. It has ${known.slice(0, 60).join(", ")}.`,
  );
}

/** The host of a node. A host's own name needs no file. */
export function siteAt(recalled: Recalled, on: string | undefined): Site {
  const bare = sitesOf(recalled).some(({ name }) => name === on);
  const [{ site }] = choose(recalled, { on, bare }) as [Place];
  return site;
}

async function runAt({ site, settings, names }: Place, command: readonly string[], prefixed = false): Promise<number> {
  const child = await startAt(site, settings, command, prefixed);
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
  const places = choose(recalled, options);
  const { stack, results } = ledgerOf(recalled);
  const run = recalled.memory.run?.id;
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

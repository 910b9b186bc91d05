import * as fs from "node:fs";
import * as path from "node:path";
import { plural, sizeText } from "../../config/amounts";
import { textOf } from "../../host/paths";
import type { Site } from "../../host/site";
import { DEFAULT_LIMIT, ruleOf, type CollectRules, type Rule } from "../../plan/collect-rules";
import { groupBy } from "../../plan/collections";
import { pathFrom, type Entry } from "../../store/results/file-tree";
import { printable } from "../../store/results/notes";
import { prunedMark } from "../../store/results/results";
import { Delivery } from "./delivery";
import type { Inventory, Store } from "./inventory";
import { Journal } from "./journal";
import { isBeyondPatterns, rulesOf, Selection, writtenIn } from "./selection";

export interface CopyOptions {
  /** The folder for the journals. */
  readonly work: string;
  readonly results: string;
  /** What the file says now, where the hosts have not been told. */
  readonly collectRules?: CollectRules;
  /** Only this run's stores. */
  readonly only?: string;
  /** In place of the rules, and with no limit. */
  readonly paths?: readonly string[];
  /** What came with the source or the inputs is left out, though the paths name it. */
  readonly onlyWritten?: boolean;
  /** No whole set has the ranks' last checkpoint, so its folder is copied whatever the rules say. */
  readonly savesCheckpoints?: boolean;
  /** For a look ahead, in which a pattern that a running job has yet to match is taken to match in the end. */
  readonly isForecast?: boolean;
}

/** What one host holds, and what is to be copied of it. */
export interface HostCopy {
  readonly site: Site;
  readonly inventory: Inventory;
  readonly stores: readonly Store[];
  readonly selection: Selection;
  readonly delivery: Delivery;
  readonly limit: number;
  /** The stores of which only what the patterns name is copied. */
  readonly sifted: readonly Store[];
}

export interface CopyPlan {
  readonly holdings: readonly HostCopy[];
  /** By run, the patterns that have matched something, and those that should have and have not. */
  readonly matched: ReadonlyMap<string, ReadonlySet<string>>;
  readonly unmatched: ReadonlyMap<string, readonly string[]>;
}

// A host that has matched a pattern may be gone by the time another is asked.
const matchedFile = (work: string, run: string): string => path.join(work, `matched.${run}`);

function matchedIn(work: string, run: string): string[] {
  const file = matchedFile(work, run);
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
}

export function recordMatched(work: string, run: string, patterns: Iterable<string>): void {
  const known = new Set(matchedIn(work, run));
  const fresh = [...patterns].filter((pattern) => !known.has(pattern));
  if (fresh.length > 0) fs.appendFileSync(matchedFile(work, run), `${fresh.join("\n")}\n`);
}

/** The user has said that its results may go. */
export function isPruned({ run }: Store, { results }: CopyOptions): boolean {
  return fs.existsSync(prunedMark(path.join(results, run)));
}

/** Applies the rules to what the hosts hold. It changes nothing. */
export function planCopies(inventories: readonly Inventory[], options: CopyOptions): CopyPlan {
  const { work, collectRules, only, paths } = options;
  const hosts = inventories.map((inventory) => ({
    inventory,
    stores: inventory.stores.filter((store) => (only === undefined || store.run === only) && !isPruned(store, options)),
    selection: new Selection(inventory),
    present: [inventory.rule, ...(collectRules ? [ruleOf(collectRules)] : [])],
  }));
  const held = hosts.flatMap((host) =>
    host.stores.map((store) => ({ store, host, rules: paths ? [paths] : rulesOf(store, host.present) })),
  );
  const matched = new Map<string, Set<string>>();
  const unmatched = new Map<string, string[]>();
  for (const [run, some] of groupBy(held, ({ store }) => store.run)) {
    const found = new Set(paths ? [] : matchedIn(work, run));
    for (const { store, host, rules } of some)
      for (const pattern of new Set(rules.flatMap(patternsOf)))
        if (host.selection.addPattern(pattern, store, options.onlyWritten)) found.add(pattern);
    // A rule that came with later code need not fit this run's.
    const isNewest = some.every(({ store }) => store.isNewest);
    const due = new Set(some.flatMap(({ rules }) => patternsOf(rules.at(isNewest ? -1 : 0))));
    if (options.isForecast && some.some(({ store }) => store.isLive)) due.clear();
    matched.set(run, found);
    unmatched.set(
      run,
      [...due].filter((pattern) => !found.has(pattern)),
    );
  }
  const holdings = hosts.map(({ inventory, stores, selection, present }): HostCopy => {
    const { site, keepsFiles } = inventory;
    const takesAll = (store: Store): boolean =>
      !paths && (rulesOf(store, present).includes("all") || (unmatched.get(store.run)?.length ?? 0) > 0);
    const delivery = new Delivery(selection, Journal.of(work, site), options.results);
    const limit = !keepsFiles
      ? Infinity
      : collectRules
        ? (collectRules.collectLimit ?? DEFAULT_LIMIT)
        : inventory.limit;
    selection.addLogs(stores);
    if (!paths)
      for (const store of stores.filter((each) => !takesAll(each)))
        selection.addUnsavedCheckpoint(store, options.savesCheckpoints);
    const unnamedIn = (store: Store): Entry[] => {
      if (takesAll(store)) return writtenIn(store);
      const isLogsOnly = rulesOf(store, present).every((rule) => rule.length === 0);
      return paths || isLogsOnly ? [] : writtenIn(store).filter((entry) => isBeyondPatterns(store, entry));
    };
    const unnamed = new Map(stores.map((store) => [store, unnamedIn(store)]));
    selection.addWritten(unnamed, limit, (entry) => delivery.cameWithEarlierRun(entry));
    return { site, inventory, stores, selection, delivery, limit, sifted: stores.filter((store) => !takesAll(store)) };
  });
  return { holdings, matched, unmatched };
}

function patternsOf(rule: Rule | undefined): readonly string[] {
  return rule === undefined || rule === "all" ? [] : rule;
}

const LARGEST_NAMED = 3;
export const STILL_RUNNING =
  "The ranks are running. What they write from now on is discarded, unless run.collect names it.";
export const ADVICE = "To keep them, add them to run.collect, or remove that key.";

/** What is lost if the `doomed` stores are deleted, in a few lines. */
export function describeDiscards(
  { holdings }: Pick<CopyPlan, "holdings">,
  doomed: (store: Store, holding: HostCopy) => boolean,
): string[] {
  const lost = holdings.flatMap((holding) => {
    const { site, sifted, selection, delivery } = holding;
    const isLost = (entry: Entry): boolean =>
      entry.kind === "f" && !selection.wanted.has(entry) && !delivery.isHome(entry);
    return sifted
      .filter((store) => doomed(store, holding))
      .flatMap((store) =>
        writtenIn(store)
          .filter(isLost)
          .map((entry) => ({ site, store, entry })),
      );
  });
  const goesOn = holdings.some((holding) => holding.sifted.some((store) => store.isLive && doomed(store, holding)));
  const caveat = goesOn ? [STILL_RUNNING] : [];
  if (lost.length === 0) return caveat;
  const bytes = lost.reduce((sum, { entry }) => sum + entry.size, 0);
  const largest = lost.sort((a, b) => b.entry.size - a.entry.size).slice(0, LARGEST_NAMED);
  return [
    `This discards ${plural(lost.length, "file")} (${sizeText(bytes)}) that the ranks wrote and run.collect leaves out. The largest:`,
    ...largest.map(
      ({ site, store, entry }) =>
        `  ${sizeText(entry.size)}  ${nameOf(store, entry)} on ${site.name}, of run ${store.run.slice(0, 8)}`,
    ),
    ...caveat,
    ADVICE,
  ];
}

export function nameOf({ top, cwd = top, kind }: Store, entry: Entry): string {
  const name = path.posix.relative(`/${pathFrom(top, cwd)}`, `/${pathFrom(top, entry)}`);
  const start = { run: "", output: "$MUSTER_OUTPUT_DIR/", beside: "$MUSTER_OUTPUT_DIR/../", elsewhere: "/" }[kind];
  return printable(textOf(start + name)).replaceAll("\n", "?");
}

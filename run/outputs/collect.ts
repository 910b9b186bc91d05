import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { plural, sizeText } from "../../config/amounts";
import { LIMITS } from "../../config/limits";
import { messageOf, UserError } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { runLeftAfter } from "../../host/joined";
import { say } from "../../host/narration";
import { textOf } from "../../host/paths";
import type { Site } from "../../host/site";
import { CANNOT_STORE } from "../../host/transport";
import { groupBy } from "../../plan/collections";
import { slug } from "../../plan/names";
import type { Entry } from "../../store/results/file-tree";
import { note, printable, wholeMark } from "../../store/results/notes";
import { prunedMark } from "../../store/results/results";
import { recordExits } from "../../store/run-json";
import { takeSet } from "../checkpoints/take";
import {
  isPruned,
  nameOf,
  planCopies,
  recordMatched,
  type CopyOptions,
  type CopyPlan,
  type HostCopy,
} from "./copy-plan";
import { CARRIED_OVER } from "./delivery";
import { Silence, takeInventory, type Inventory, type Store } from "./inventory";
import { inTurn, type Progress } from "./progress";
import { writtenIn } from "./selection";
import { linkToOwners, sharersOf, standInsFor } from "./shared-trees";

export interface Order extends CopyOptions {
  readonly sites: readonly Site[];
  /** The run that a host's failure is put down to. */
  readonly run?: string;
  /** Names the operation that is about to delete, which is given verdicts. */
  readonly operation?: string;
  readonly tell?: (line: string) => void;
}

export interface Failure {
  readonly site: Site;
  readonly message: string;
  readonly cause: "silence" | "host" | "this machine";
}

export interface Collected {
  readonly failures: readonly Failure[];
  readonly copyPlan: CopyPlan;
}

// A file that changes while it is copied needs a new listing.
const PASSES = 3;
const NAMES: Partial<Record<Store["kind"], string>> = {
  output: "MUSTER_OUTPUT_DIR",
  beside: "what was written beside MUSTER_OUTPUT_DIR",
  elsewhere: "what was written elsewhere in the container",
};

function verdictsFile(work: string, site: Site, operation: string): string {
  return path.join(work, `verdicts.${site.id}.${operation}`);
}

export function verdictsOn(work: string, site: Site, operation: string | undefined): string | undefined {
  const file = operation && verdictsFile(work, site, operation);
  return file && fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined;
}

/** Copies back whatever the hosts have that the results lack. */
export async function collectOutputs(order: Order): Promise<Collected> {
  const { work, results, run, operation, paths } = order;
  // A host that is released outside the run's own delete has had no part in its last set.
  const first = await copyStores({ ...order, savesCheckpoints: run === undefined && operation !== undefined });
  const keeps = ({ stores }: HostCopy): boolean =>
    stores.some((store) => store.run === run && store.checkpoint !== undefined && !store.isLive);
  const sites = first.copyPlan.holdings.filter(keeps).map(({ site }) => site);
  if (run === undefined || sites.length === 0) return first;
  // What the ranks saved last, for whichever run resumes from it.
  const { trouble } = await takeSet({ work, folder: path.join(results, run), sites });
  if (!trouble || paths) return first;
  const { failures } = await copyStores({ ...order, sites, savesCheckpoints: true });
  if (operation) for (const { site } of failures) fs.rmSync(verdictsFile(work, site, operation), { force: true });
  const others = first.failures.filter((failure) => !sites.includes(failure.site));
  return { ...first, failures: [...others, ...failures] };
}

function copyStores(order: Order): Promise<Collected> {
  return inTurn(order.work, order.tell ?? say, async (progress) => {
    const failures: Failure[] = [];
    const attempt = async <T>(site: Site, work: () => Promise<T>, stores: readonly Store[] = []): Promise<T[]> => {
      try {
        return [await work()];
      } catch (error) {
        failures.push(...failureOf(order, site, error, stores));
        return [];
      }
    };
    const pass = async (sites: readonly Site[], number: number, adopts?: string): Promise<CopyPlan> => {
      const inventories = await inParallel(sites, (site) => attempt(site, () => inventoryOf(order, site, adopts)));
      const copyPlan = planCopies(inventories.flat(), order);
      const unsettled = await inParallel(copyPlan.holdings, async (holding) => {
        const work = (): Promise<boolean> => bringHome(order, copyPlan, holding, progress, number === PASSES);
        return (await attempt(holding.site, work, holding.stores)).includes(false) ? [holding.site] : [];
      });
      if (unsettled.flat().length > 0) await pass(unsettled.flat(), number + 1, adopts);
      return copyPlan;
    };
    const hasGivenAll = (site: Site): boolean => {
      const run = runLeftAfter(site);
      return (
        !site.listener && run !== undefined && fs.existsSync(wholeMark(path.join(order.results, run), slug(site.name)))
      );
    };
    const asked = order.sites.filter((site) => !hasGivenAll(site));
    const copyPlan = await pass(asked, 1);
    const silent = failures.flatMap(({ site, cause }) => (cause === "silence" ? site : []));
    const standIns = standInsFor(silent, copyPlan, order.run);
    if (standIns.length > 0) await pass(standIns, 1, order.run);
    for (const holding of copyPlan.holdings)
      await attempt(holding.site, () => linkToOwners(order.results, holding), holding.stores);
    return { copyPlan, failures };
  });
}

/** What `collectOutputs` would copy. A host that does not answer is left out. */
export async function surveyOutputs(sites: readonly Site[], options: CopyOptions): Promise<CopyPlan> {
  const inventories = await inParallel(sites, (site) => takeInventory(site, true).catch(() => []));
  return planCopies(inventories.flat(), { ...options, isForecast: true });
}

/** As undo does, an operation asks a silent host only once. */
async function inventoryOf({ work, operation }: Order, site: Site, adopts?: string): Promise<Inventory> {
  const mark = operation && path.join(work, `silent.${site.id}.${operation}`);
  if (mark && fs.existsSync(mark)) throw new Silence("it does not answer");
  return takeInventory(site, false, adopts).catch((error: unknown) => {
    if (mark && error instanceof Silence) fs.writeFileSync(mark, "");
    throw error;
  });
}

function failureOf({ results, run }: Order, site: Site, error: unknown, stores: readonly Store[]): Failure[] {
  const host = slug(site.name);
  const blamed = run ?? stores[0]?.run;
  const folder = blamed && path.join(results, blamed);
  if (folder && fs.existsSync(prunedMark(folder)) && error instanceof Silence) return [];
  const isLocal = !(error instanceof UserError) || CANNOT_STORE.test(error.message);
  const cause = error instanceof Silence ? "silence" : isLocal ? "this machine" : "host";
  // Nothing is missing of a host that gave all it had before it fell silent.
  if (cause === "silence" && folder && fs.existsSync(wholeMark(folder, host))) return [];
  const message = printable(
    `The results${blamed ? ` of run ${blamed}` : ""} were NOT copied back from ${host}: ${messageOf(error)}`,
  );
  try {
    if (folder) fs.rmSync(wholeMark(folder, host), { force: true });
    if (folder) note(folder, `NOT-COPIED-${host}`, message);
  } catch {
    // The results' own disk may be what has failed.
  }
  return [{ site, message, cause }];
}

/** False if the host is to be listed again. */
async function bringHome(
  order: Order,
  copyPlan: CopyPlan,
  holding: HostCopy,
  progress: Progress,
  isLast: boolean,
): Promise<boolean> {
  const { site, inventory, stores, delivery } = holding;
  const { work, results, paths, operation } = order;
  if (!paths) for (const { run } of stores) recordMatched(work, run, copyPlan.matched.get(run) ?? []);
  const { absent, unchanged } = await delivery.deliver(progress, paths ? Infinity : CARRIED_OVER);
  const byRun = groupBy(stores, ({ run }) => run);
  for (const folder of [...byRun.keys()].map((run) => path.join(results, run)).filter((each) => fs.existsSync(each))) {
    recordExits(folder);
    // The history sums a run up anew once its folder has another date.
    fs.utimesSync(folder, new Date(), new Date());
  }
  if (inventory.missing) throw new UserError(inventory.missing);

  const wanting = stores.filter((store) => !store.isLive && (absent.has(store) || store.gap === "unreadable"));
  if (wanting.length > 0 && !isLast) return false;
  const unlisted = wanting.find(({ gap }) => gap === "unreadable");
  if (unlisted) throw new UserError(`${textOf(unlisted.folder)} could not be listed`);
  if (wanting.length > 0 && delivery.error) throw new UserError(delivery.error);
  if (paths) return true;

  const reasons = new Map(stores.map((store) => [store, reasonToKeep(holding, store, absent.get(store))]));
  const unkeepable = inventory.keepsFiles ? undefined : [...reasons.values()].find(Boolean);
  if (unkeepable) throw new UserError(unkeepable);
  const host = slug(site.name);
  for (const [run, some] of byRun) {
    const folder = path.join(results, run);
    const kept = some.flatMap((store) => {
      const reason = reasons.get(store);
      const what = store.worker ? `the folder of ${store.worker}` : NAMES[store.kind];
      const where = `In place of deleting it, muster moves it to ${textOf(store.keptIn)}`;
      return reason ? [`${site.name} keeps ${what}, as ${reason}. ${where}`] : [];
    });
    note(folder, `KEPT-ON-${host}`, kept.join("\n"));
    const old = some.flatMap((store) => unchanged.get(store) ?? []);
    note(folder, `UNCHANGED-ON-${host}`, describeUnchanged(holding, old));
    note(folder, `NOT-COPIED-${host}`, undefined);
    note(folder, "NO-MATCH", describeUnmatched(run, copyPlan.unmatched.get(run)));
    const isWrittenIn = [...some, ...sharersOf(site, copyPlan, run).map(({ store }) => store)].some(
      ({ isLive }) => isLive,
    );
    if (fs.existsSync(folder) && !isWrittenIn) fs.writeFileSync(wholeMark(folder, host), "");
  }
  const verdicts = [...stores, ...inventory.stores.filter((store) => isPruned(store, order))]
    .filter(({ isLive }) => !isLive)
    .map((store) => `${store.fingerprint}:${reasons.get(store) ? "keep" : "delete"}\n`);
  if (operation) writeFileAtomic.sync(verdictsFile(work, site, operation), verdicts.join(""), { fsync: false });
  return true;
}

function largestOf(entries: readonly Entry[]): Entry | undefined {
  return entries.reduce<Entry | undefined>((most, each) => (most && most.size >= each.size ? most : each), undefined);
}

function describeUnchanged({ site, delivery }: HostCopy, entries: readonly Entry[]): string | undefined {
  const largest = largestOf(entries);
  if (!largest) return undefined;
  const amount = `${plural(entries.length, "file")} (${sizeText(entries.reduce((sum, { size }) => sum + size, 0))})`;
  const example = textOf(delivery.copyOf(largest) ?? "").replaceAll("\n", "?");
  return `What this run left unchanged in MUSTER_OUTPUT_DIR on ${site.name} includes ${amount} that only earlier runs' results have, such as ${example}`;
}

function reasonToKeep({ selection, limit }: HostCopy, store: Store, absent: readonly Entry[] = []): string | undefined {
  const size = selection.oversize.get(store);
  const first = absent[0];
  if (store.gap === "too many") return `there are more than ${LIMITS.filesOnHost.toLocaleString("en")} files`;
  if (size !== undefined) {
    const largest = largestOf(writtenIn(store).filter((entry) => entry.kind === "f" && !selection.wanted.has(entry)));
    const example = largest ? `, not ${nameOf(store, largest)} (${sizeText(largest.size)})` : "";
    return `its ${sizeText(size)} take the worker past run.collect_limit, ${sizeText(limit)}, and only its small files were copied${example}`;
  }
  return first && !store.isLive
    ? `${plural(absent.length, "file")} such as ${nameOf(store, first)} could not be stored here`
    : undefined;
}

function describeUnmatched(run: string, patterns: readonly string[] = []): string | undefined {
  if (patterns.length === 0) return undefined;
  const named = patterns.slice(0, 5).map((pattern) => JSON.stringify(pattern));
  const list = `${named.join(", ")}${patterns.length > named.length ? ` and ${patterns.length - named.length} more` : ""}`;
  return `In run.collect, ${list} matched nothing on any host, so all that run ${run.slice(0, 8)} wrote is collected.`;
}

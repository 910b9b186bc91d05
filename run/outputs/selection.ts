import type { Inventory, Store } from "./inventory";
import { matchesOf } from "./patterns";
import { isRemakeable } from "./remakeable";
import type { Rule } from "../../plan/collect-rules";
import { everyEntry, lookUpPath, targetOf, type Entry } from "../../store/results/file-tree";

/** Of a store that is past the limit, files up to this size are still copied, since metrics are among them. */
const SMALL = 1 << 20;

/** What is to be copied from one host. */
export class Selection {
  readonly wanted = new Set<Entry>();
  /** The stores that are past the limit, with the size of what the ranks wrote there. */
  readonly oversize = new Map<Store, number>();
  private readonly byTop: ReadonlyMap<Entry, Store>;

  constructor(readonly inventory: Inventory) {
    this.byTop = new Map(inventory.stores.map((store) => [store.top, store]));
  }

  addLogs(stores: readonly Store[]): void {
    for (const log of stores.flatMap(logsOf)) this.wanted.add(log);
  }

  /** What is newer than the last whole checkpoint: all that was set aside, and `withFolder`, the ranks' own. */
  addUnsavedCheckpoint({ top, cwd, checkpoint }: Store, withFolder = false): void {
    if (checkpoint === undefined) return;
    const found = [top.children?.get("set-aside"), withFolder && cwd ? lookUpPath(cwd, checkpoint) : undefined];
    for (const entry of this.withAllTheyNeed(found.filter((each) => each !== undefined))) this.wanted.add(entry);
  }

  storeOf(entry: Entry | undefined): Store | undefined {
    return entry && (this.byTop.get(entry) ?? this.storeOf(entry.parent));
  }

  /** True if the pattern matches anything there. */
  addPattern(pattern: string, store: Store, onlyWritten = false): boolean {
    const { found, links } = matchesOf(pattern, store);
    const inside = found.filter((entry) => this.storeOf(entry) && !(onlyWritten && entry.isPublished));
    for (const link of onlyWritten ? [] : links) this.wanted.add(link);
    for (const entry of this.withAllTheyNeed(inside)) this.wanted.add(entry);
    return inside.length > 0;
  }

  /** Adds what the ranks wrote, as far as the limit allows. `isFree` accepts what an earlier run has brought home. */
  addWritten(written: ReadonlyMap<Store, readonly Entry[]>, limit: number, isFree: (entry: Entry) => boolean): void {
    const unspent = new Map<string, number>();
    for (const [store, some] of written) {
      const shared = `${store.run} ${store.base}`;
      let room = store.worker === undefined ? (unspent.get(shared) ?? limit) : limit;
      const entries = [...this.withAllTheyNeed(some)];
      const costOf = (entry: Entry): number => (entry.kind === "f" && !isFree(entry) ? entry.size : 0);
      const total = entries.reduce((sum, entry) => sum + costOf(entry), 0);
      const isOver = total > room;
      if (isOver) this.oversize.set(store, total);
      const small = (): Entry[] =>
        entries.filter(({ kind, size }) => kind === "f" && size <= SMALL).sort((a, b) => a.size - b.size);
      for (const entry of isOver ? small() : entries) {
        if (costOf(entry) > room) break;
        room -= costOf(entry);
        this.wanted.add(entry);
      }
      unspent.set(shared, store.kind === "run" ? (unspent.get(shared) ?? 0) + room : room);
    }
  }

  /** With what is in each folder and what each link leads to, less what is wanted already. */
  private withAllTheyNeed(entries: readonly Entry[]): Set<Entry> {
    const all = new Set(entries.filter((entry) => entry.kind === "l" || !this.wanted.has(entry)));
    for (const entry of all) {
      const target = entry.kind === "l" ? targetOf(entry) : undefined;
      if (target && this.storeOf(target) && (target.kind === "l" || !this.wanted.has(target))) all.add(target);
      for (const child of entry.children?.values() ?? [])
        if (child.kind === "l" || !this.wanted.has(child)) all.add(child);
    }
    return all;
  }
}

export function isLog({ worker, top }: Store, { parent, name }: Entry): boolean {
  return worker !== undefined && parent === top && name.startsWith("rank-");
}

function logsOf(store: Store): Entry[] {
  return [...(store.top.children?.values() ?? [])].filter((entry) => isLog(store, entry) && entry.kind === "f");
}

/** What the ranks have created or changed, less what can be made again. A folder is among it only if it is empty. */
export function writtenIn(store: Store): Entry[] {
  const holdsCwd = new Set<Entry>();
  for (let at: Entry | undefined = store.cwd ?? store.top; at; at = at.parent) holdsCwd.add(at);
  return everyEntry(store.top, (entry) => !holdsCwd.has(entry) && isRemakeable(entry)).filter(
    (entry) => !entry.isPublished && !entry.children?.size && !holdsCwd.has(entry) && !isLog(store, entry),
  );
}

/** No pattern can name what lies outside the working folder, so leaving it out of `run.collect` says nothing of it. */
export function isBeyondPatterns({ cwd }: Store, entry: Entry): boolean {
  let at: Entry | undefined = entry;
  while (at && at !== cwd) at = at.parent;
  return at === undefined;
}

/** Every rule that has applied to a store. */
export function rulesOf(store: Store, present: readonly Rule[]): Rule[] {
  return [...store.earlierRules, ...present];
}

import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { download } from "../../host/connections";
import { bytesOf, fileAt, statsAt, textOf } from "../../host/paths";
import { groupBy } from "../../plan/collections";
import { digest, slug } from "../../plan/names";
import { changedAt, pathFrom, targetOf, type Entry } from "../../store/results/file-tree";
import { recoveriesIn } from "../../store/run-json";
import type { Store } from "./inventory";
import type { Journal, Version } from "./journal";
import type { Progress } from "./progress";
import { ResultsFolder, type Role } from "./results-folder";
import { isLog, type Selection } from "./selection";

/** An entry, and its path in its store as a string of bytes. */
interface Transfer extends Version {
  readonly entry: Entry;
  readonly store: Store;
  readonly path: string;
  readonly size: number;
}

export interface Outcome {
  /** The entries that are not in the results after all. */
  readonly absent: ReadonlyMap<Store, readonly Entry[]>;
  /** Those that are left with the earlier run that brought them home. */
  readonly unchanged: ReadonlyMap<Store, readonly Entry[]>;
}

const BATCH = { files: 5000, bytes: 1 << 30 };

/** No two runs share a file, so each gets its own copy of what an output folder had before it, up to this many bytes. */
export const CARRIED_OVER = 256 << 20;

/** Puts one host's selection in the results. */
export class Delivery {
  /** The first thing that went wrong with a single file. */
  error?: string;
  private readonly folder: ResultsFolder;
  private readonly placed = new Set<Transfer>();

  constructor(
    private readonly selection: Selection,
    private readonly journal: Journal,
    private readonly results: string,
  ) {
    this.folder = new ResultsFolder(results, journal);
  }

  /** Where the entry's present content is among the results, which may be with an earlier run. */
  copyOf(entry: Entry): string | undefined {
    const store = this.selection.storeOf(entry);
    return store && this.journal.copyOf(`${store.folder}/${pathFrom(store.top, entry)}`, entry.stamp);
  }

  isHome(entry: Entry): boolean {
    const transfer = this.transferOf(entry);
    return transfer !== undefined && (this.folder.has(transfer) || this.copyOf(entry) !== undefined);
  }

  cameWithEarlierRun(entry: Entry): boolean {
    const store = this.selection.storeOf(entry);
    const copy = store && store.kind !== "run" ? this.copyOf(entry) : undefined;
    const { root } = this.folder;
    return copy !== undefined && copy.startsWith(`${root}/`) && !copy.startsWith(`${root}/${String(store?.run)}/`);
  }

  async deliver(progress: Progress, carriedOver: number): Promise<Outcome> {
    const transfers = [...this.selection.wanted].flatMap((entry) => this.transferOf(entry) ?? []);
    const files = transfers.filter(({ entry }) => entry.kind === "f");
    const tooMuch = this.beyond(carriedOver, files);
    const lacking = files.filter((transfer) => !this.folder.has(transfer));
    const due = lacking.filter((transfer) => !tooMuch.has(transfer));
    const staging = path.join(this.results, `.incoming-${digest([this.selection.inventory.site.id], 12)}`);
    const local = path.join(bytesOf(staging), "local");
    if (transfers.length > 0) fs.mkdirSync(staging, { recursive: true, mode: 0o700 });
    try {
      fs.rmSync(fileAt(local), { force: true });
      for (const transfer of due) await this.copyFromHome(transfer, local);
      const rest = due.filter((transfer) => !this.placed.has(transfer));
      await this.fetchAll(rest, staging, progress);
      for (const transfer of transfers) {
        if (transfer.entry.kind === "l") await this.placeLink(transfer, local);
        if (transfer.entry.children?.size === 0) this.folder.makeFolder(transfer.meant);
      }
    } finally {
      this.folder.commit();
    }
    fs.rmSync(staging, { recursive: true, force: true });
    const unreadable = transfers.filter(({ entry }) => entry.kind === "x");
    for (const { source } of unreadable) this.error ??= `${textOf(source)}: Permission denied`;
    return {
      absent: byStore([...unreadable, ...due.filter((transfer) => !this.placed.has(transfer))]),
      unchanged: byStore(lacking.filter((transfer) => tooMuch.has(transfer))),
    };
  }

  /** Of the files that came with earlier runs, all but the smallest that fit in this room. */
  private beyond(room: number, files: readonly Transfer[]): Set<Transfer> {
    const earlier = files.filter(({ entry }) => this.cameWithEarlierRun(entry)).sort((a, b) => a.size - b.size);
    return new Set(earlier.filter(({ size }) => (room -= size) < 0));
  }

  private transferOf(entry: Entry | undefined): Transfer | undefined {
    const store = this.selection.storeOf(entry);
    if (!entry || !store) return undefined;
    const inside = pathFrom(store.top, entry);
    return {
      entry,
      store,
      path: inside,
      size: entry.size,
      source: `${store.folder}/${inside}`,
      stamp: entry.stamp,
      meant: `${this.folder.root}/${store.run}/${this.placeOf(store, entry)}`,
      stay: store.stay,
      isDraft: store.isLive,
    };
  }

  private placeOf(store: Store, entry: Entry): string {
    const host = slug(this.selection.inventory.site.name);
    if (isLog(store, entry)) {
      // A recovery has given these ranks' numbers to others.
      const isFormer = (store.generation ?? 0) < recoveriesIn(path.join(this.results, store.run));
      return `${isFormer ? `${host}/former-logs` : "logs"}/${entry.name}`;
    }
    let top = entry;
    while (top.parent && !store.landings.has(top)) top = top.parent;
    return `${host}/${store.place}${store.landings.get(top) ?? ""}/${pathFrom(top, entry)}`.replace(/\/$/, "");
  }

  /** A version that is here already is not sent again. */
  private async copyFromHome(transfer: Transfer, staged: string): Promise<void> {
    const copy = this.journal.copyOf(transfer.source, transfer.stamp);
    if (copy === undefined) return;
    const { atime, mtime } = fs.lstatSync(fileAt(copy));
    await fs.promises.copyFile(fileAt(copy), fileAt(staged), fs.constants.COPYFILE_FICLONE);
    fs.utimesSync(fileAt(staged), atime, mtime);
    await this.folder.put(staged, fs.lstatSync(fileAt(staged)), transfer, roleOf(transfer));
    this.placed.add(transfer);
  }

  private async fetchAll(files: readonly Transfer[], staging: string, progress: Progress): Promise<void> {
    progress.expect(files);
    const batches = [...groupBy(files, (transfer) => transfer.store)].flatMap(([store, some]) =>
      batchesOf(some).map((batch) => ({ store, batch })),
    );
    // Two at a time, so that one arrives while the other is put in place.
    const next = batches.values();
    const carry = async (): Promise<void> => {
      for (const { store, batch } of next)
        await this.fetch(store, batch, path.join(staging, digest([store.folder], 12)), progress);
    };
    for (const ended of await Promise.allSettled([carry(), carry()]))
      if (ended.status === "rejected") throw ended.reason;
  }

  private async fetch(store: Store, files: readonly Transfer[], into: string, progress: Progress): Promise<void> {
    const { site, now } = this.selection.inventory;
    const staged = ({ path: inside }: Transfer): string => `${bytesOf(into)}/${inside}`;
    const { isBroken, error } = await progress.during(
      files,
      staged,
      download(site, { from: store.folder, files, into }),
    );
    if (isBroken) throw new UserError(error);
    this.error ??= error;
    for (const transfer of files) {
      const { entry } = transfer;
      const stats = statsAt(staged(transfer));
      if (!stats?.isFile() || (error !== undefined && stats.size !== entry.size)) continue;
      // Where times are coarse, a further write in the same second would leave the stamp as it is.
      const isSure = stats.size === entry.size && !(store.isLive && changedAt(entry) > now - 2);
      const version = isSure ? transfer : { ...transfer, stamp: "", isDraft: true };
      await this.folder.put(staged(transfer), stats, version, roleOf(transfer));
      if (isSure) this.placed.add(transfer);
    }
    this.folder.commit();
  }

  /** One that leads into a store, or to the checkpoint folder, is made to lead to the copy. */
  private async placeLink(transfer: Transfer, staged: string): Promise<void> {
    const { entry, meant, store } = transfer;
    const holder = store.checkpointLink?.entry === entry ? store.checkpointLink.holder : undefined;
    const target = holder ? undefined : targetOf(entry);
    const copy = holder
      ? `${this.folder.root}/${store.run}/${holder}/${String(store.checkpoint)}`
      : this.transferOf(target)?.meant;
    const text = copy === undefined ? (entry.target ?? ".") : path.relative(path.dirname(meant), copy) || ".";
    // Its target may be written later.
    const version = { ...transfer, stamp: copy === undefined ? `${entry.stamp} ${text}` : entry.stamp };
    if (this.folder.has(version)) return;
    if (copy !== undefined && target?.children) this.folder.makeFolder(copy);
    fs.symlinkSync(fileAt(text), fileAt(staged));
    await this.folder.put(staged, fs.lstatSync(fileAt(staged)), version);
  }
}

function roleOf({ store, entry }: Transfer): Role {
  if (!isLog(store, entry)) return "work";
  return /\.(exit|earlier)$/.test(entry.name) ? "record" : "log";
}

function byStore(transfers: readonly Transfer[]): Map<Store, Entry[]> {
  const groups = groupBy(transfers, ({ store }) => store);
  return new Map([...groups].map(([store, some]) => [store, some.map(({ entry }) => entry)]));
}

function batchesOf(files: readonly Transfer[]): Transfer[][] {
  const batches: Transfer[][] = [];
  let bytes = Infinity;
  for (const file of files) {
    if (bytes + file.size > BATCH.bytes || batches.at(-1)?.length === BATCH.files) {
      batches.push([]);
      bytes = 0;
    }
    batches.at(-1)?.push(file);
    bytes += file.size;
  }
  return batches;
}

import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { groupBy } from "../../plan/collections";
import { digest, slug } from "../../plan/names";
import type { Store } from "./inventory";
import { statsAt, type Journal } from "./journal";
import { recoveriesIn } from "../run/run-file";
import type { Progress } from "./progress";
import { isLog, type Selection } from "./selection";
import { transfer } from "./transfer";
import { bytesOf, changedAt, fileAt, pathFrom, targetOf, textOf, type Entry } from "./tree";

/** An entry, where it is in its store, and where it belongs in the results. Both are strings of bytes. */
interface Parcel {
  readonly entry: Entry;
  readonly store: Store;
  readonly path: string;
  readonly size: number;
  readonly to: string;
}

const BATCH = { files: 5000, bytes: 1 << 30 };

/** Puts one host's selection in the results. It never writes through a link, since the host has chosen those. */
export class Delivery {
  /** The first thing that went wrong with a single file. */
  error?: string;
  private readonly root: string;
  private readonly host: string;
  private readonly placed = new Set<Parcel>();
  private readonly madeFolders = new Set<string>();

  constructor(
    private readonly selection: Selection,
    private readonly journal: Journal,
    private readonly results: string,
    host = slug(selection.inventory.site.name),
  ) {
    [this.root, this.host] = [bytesOf(results), host];
  }

  /** Where the entry's present content is among the results, which may be with an earlier run. */
  copyOf(entry: Entry): string | undefined {
    const store = this.selection.storeOf(entry);
    return store && this.journal.copyOf(`${store.folder}/${pathFrom(store.top, entry)}`, entry.stamp);
  }

  cameWithEarlierRun(entry: Entry): boolean {
    const store = this.selection.storeOf(entry);
    if (!store || store.worker !== undefined) return false;
    return this.copyOf(entry)?.startsWith(`${this.root}/${store.run}/`) === false;
  }

  /** The result is the entries that are not in the results after all, by store. */
  async deliver(progress: Progress): Promise<Map<Store, Entry[]>> {
    const parcels = [...this.selection.wanted].flatMap((entry) => this.parcelOf(entry) ?? []);
    const files = parcels.filter((parcel) => parcel.entry.kind === "f" && !this.isHome(parcel));
    const staging = path.join(this.results, `.incoming-${digest([this.selection.inventory.site.id], 12)}`);
    progress.expect(files);
    const batches = [...groupBy(files, (parcel) => parcel.store)].flatMap(([store, some]) =>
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
    fs.rmSync(staging, { recursive: true, force: true });
    for (const parcel of parcels) {
      if (parcel.entry.kind === "l") this.placeLink(parcel);
      if (parcel.entry.children?.size === 0) this.makeFolder(parcel.to);
    }
    this.journal.save();
    const unreadable = parcels.filter(({ entry }) => entry.kind === "x");
    for (const { store, path } of unreadable) this.error ??= `${textOf(`${store.folder}/${path}`)}: Permission denied`;
    // Two names that differ in case or in accents may be one file here, so those are looked at once all are in place.
    const alike = groupBy(files, ({ to }) => textOf(to).normalize().toLowerCase());
    const doubtful = [...alike.values()].flatMap((some) =>
      some.length > 1 ? some : some.filter((parcel) => !this.placed.has(parcel)),
    );
    const absent = [...unreadable, ...doubtful.filter((parcel) => !this.isHome(parcel))];
    return new Map(
      [...groupBy(absent, ({ store }) => store)].map(([store, some]) => [store, some.map(({ entry }) => entry)]),
    );
  }

  private parcelOf(entry: Entry | undefined): Parcel | undefined {
    const store = this.selection.storeOf(entry);
    if (!entry || !store) return undefined;
    const parcel = { entry, store, path: pathFrom(store.top, entry), size: entry.size };
    const run = `${this.root}/${store.run}`;
    if (isLog(store, entry)) {
      // A recovery has given these ranks' numbers to others.
      const isFormer = (store.generation ?? 0) < recoveriesIn(path.join(this.results, store.run));
      return { ...parcel, to: `${run}/${isFormer ? `${this.host}/former-logs` : "logs"}/${entry.name}` };
    }
    const tree = store.top.children?.get("tree");
    let top = entry;
    while (top.parent && top !== store.cwd && top !== tree && top !== store.top) top = top.parent;
    if (store.worker === undefined) top = store.top;
    const suffix = top === store.cwd ? "" : top === tree ? ".outside" : ".above";
    return { ...parcel, to: `${run}/${this.host}/${store.place}${suffix}/${pathFrom(top, entry)}`.replace(/\/$/, "") };
  }

  /** What an output folder has had since an earlier run is shared with that run's results. */
  private isHome({ store, path: inside, entry, to }: Parcel): boolean {
    const copy = this.journal.copyOf(`${store.folder}/${inside}`, entry.stamp);
    if (copy === undefined || copy === to) return copy === to;
    if (statsAt(to)?.ino === statsAt(copy)?.ino) return true;
    this.clear(to);
    try {
      fs.linkSync(fileAt(copy), fileAt(to));
      return true;
    } catch {
      // The results have moved to another disk, or that disk has no hard links.
      return false;
    }
  }

  private async fetch(store: Store, files: readonly Parcel[], into: string, progress: Progress): Promise<void> {
    const { site, now } = this.selection.inventory;
    const staged = ({ path: inside }: Parcel): string => `${bytesOf(into)}/${inside}`;
    const { isBroken, error } = await progress.during(
      files,
      staged,
      transfer({ site, from: store.folder, files, into }),
    );
    if (isBroken) throw new UserError(error);
    this.error ??= error;
    for (const parcel of files) {
      const { entry, to } = parcel;
      const stats = statsAt(staged(parcel));
      if (!stats?.isFile() || (error !== undefined && stats.size !== entry.size)) continue;
      this.makeFolder(path.dirname(to));
      this.move(staged(parcel), to);
      // Where times are coarse, a further write in the same second would leave the stamp as it is.
      const mayChangeUnseen = store.isLive && changedAt(entry) > now - 2;
      if (stats.size !== entry.size || mayChangeUnseen) continue;
      this.journal.add(`${store.folder}/${parcel.path}`, entry.stamp, to, stats);
      this.placed.add(parcel);
    }
    this.journal.save();
  }

  /** One that leads into a store is made to lead to the copy. */
  private placeLink({ entry, store, path: inside, to }: Parcel): void {
    const source = `${store.folder}/${inside}`;
    if (this.journal.copyOf(source, entry.stamp) === to) return;
    const target = targetOf(entry);
    const copy = this.parcelOf(target)?.to;
    if (copy !== undefined && target?.children) this.makeFolder(copy);
    this.clear(to);
    fs.symlinkSync(
      fileAt(copy === undefined ? (entry.target ?? ".") : path.relative(path.dirname(to), copy) || "."),
      fileAt(to),
    );
    // Its target may be written later.
    if (copy !== undefined) this.journal.add(source, entry.stamp, to, fs.lstatSync(fileAt(to)));
  }

  private move(from: string, to: string): void {
    try {
      fs.renameSync(fileAt(from), fileAt(to));
    } catch {
      // A folder of that name is in the way.
      this.clear(to);
      fs.renameSync(fileAt(from), fileAt(to));
    }
  }

  private clear(file: string): void {
    this.makeFolder(path.dirname(file));
    const there = statsAt(file);
    if (there?.isDirectory()) fs.rmSync(fileAt(file), { recursive: true });
    else if (there) fs.unlinkSync(fileAt(file));
  }

  private makeFolder(folder: string): void {
    if (this.madeFolders.has(folder)) return;
    // Down to the host's folder, what is there is the user's to arrange.
    const isInsideHost = folder.slice(this.root.length).split("/").length > 3;
    if (!isInsideHost) fs.mkdirSync(fileAt(folder), { recursive: true, mode: 0o700 });
    else {
      this.makeFolder(path.dirname(folder));
      if (!statsAt(folder)?.isDirectory()) {
        this.clear(folder);
        fs.mkdirSync(fileAt(folder));
      }
    }
    this.madeFolders.add(folder);
  }
}

function batchesOf(files: readonly Parcel[]): Parcel[][] {
  const batches: Parcel[][] = [];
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

import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { UserError } from "../../config/user-error";
import { exclusively } from "../../host/lock";
import { bytesOf, fileAt, statsAt, textOf } from "../../host/paths";
import type { DownloadResult } from "../../host/transport";
import { beginsWith, freeName, moveAside, moveTo } from "../../run/outputs/placing";
import { printable } from "../../store/results/notes";
import type { Listed } from "./listing";

// Brings the controller's results to this machine. Here they are the user's, so only a copy of muster's that nobody has
// touched is ever replaced. Paths are strings of bytes.

export interface Controller {
  list(): Promise<readonly Listed[]>;
  fetch(files: readonly Listed[], into: string): Promise<DownloadResult>;
  tell(line: string): void;
}

/** What was last delivered for a path: its stamp there, where it went, and the stamp that it had here. It is stored. */
type Delivery = readonly [theirs: string, copy: string, ours: string];

const RECORD = ".pulled";
const INCOMING = ".incoming-pull";
const IN_SET = /^([\da-f]{32}\/checkpoints)\/\d+(\/|\.json$|$)/;
/** muster's own word on a run, which goes on changing. */
const IS_NOTE = /^[\da-f]{32}\/(run\.json|checkpoints\/(latest|\d+\.json))$/;
const IS_LOG = /^[\da-f]{32}\/(logs\/[^/]+|daemon\.log)$/;

const stagedPath = (item: Listed): string => `${INCOMING}/files/${item.path}`;

export function bringHome(here: string, controller: Controller): Promise<void> {
  return exclusively(path.join(here, INCOMING), async () => {
    const copy = new HomeCopy(here, controller);
    await copy.update(await controller.list()).finally(() => copy.close());
  });
}

class HomeCopy {
  private readonly delivered: Map<string, Delivery>;
  /** By a file's stamp there, a delivery of it under any name. */
  private readonly twins = new Map<string, Delivery>();
  private listed = new Set<string>();

  constructor(
    private readonly here: string,
    private readonly controller: Controller,
  ) {
    this.delivered = new Map(storedIn(path.join(here, RECORD)));
    for (const delivery of this.delivered.values())
      if (this.isUntouched(delivery)) this.twins.set(delivery[0], delivery);
  }

  async update(listing: readonly Listed[]): Promise<void> {
    this.listed = new Set(listing.map((item) => item.path));
    const due = listing.filter((item) => (item.kind === "folder" ? this.makeFolder(item) : !this.isHome(item)));
    this.clearIncoming();
    // Before anything is delivered, which may replace a twin.
    const lacking = due.filter((item) => !this.stage(item));
    const wanted = [...new Map(lacking.toReversed().map((item) => [item.stamp, item])).values()];
    const into = path.join(this.here, INCOMING, "files");
    const outcome = wanted.length > 0 ? await this.controller.fetch(wanted, into) : undefined;
    if (outcome?.isBroken) throw new UserError(`The results could not be copied: ${String(outcome.error)}`);
    let isWhole = true;
    for (const item of due) {
      if (this.statsOf(stagedPath(item)) ?? this.stage(item)) await this.deliver(item);
      else isWhole = false;
    }
    if (!isWhole)
      throw new UserError(`Some results could not be copied, so pull again. ${outcome?.error ?? ""}`.trim());
    this.dropOldSets();
  }

  close(): void {
    this.clearIncoming();
    writeFileAtomic.sync(path.join(this.here, RECORD), JSON.stringify([...this.delivered]));
  }

  private clearIncoming(): void {
    fs.rmSync(path.join(this.here, INCOMING), { recursive: true, force: true });
  }

  private pathOf(inside: string): string {
    return `${bytesOf(this.here)}/${inside}`;
  }

  private at(inside: string): string | Buffer {
    return fileAt(this.pathOf(inside));
  }

  private statsOf(inside: string): fs.Stats | undefined {
    return statsAt(this.pathOf(inside));
  }

  private stampOf(inside: string): string | undefined {
    const stats = this.statsOf(inside);
    if (stats?.isSymbolicLink()) return `>${fs.readlinkSync(this.at(inside), "latin1")}`;
    return stats?.isFile() ? `${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : undefined;
  }

  private isUntouched([, copy, ours]: Delivery): boolean {
    return this.stampOf(copy) === ours;
  }

  private note({ path: theirs, stamp }: Listed, copy: string): void {
    const delivery = [stamp, copy, this.stampOf(copy) ?? "/"] as const;
    this.delivered.set(theirs, delivery);
    this.twins.set(stamp, delivery);
  }

  /** Its own name, in the folder that stands for its folder. */
  private placeOf({ path: theirs }: Listed): string {
    const folder = path.posix.dirname(theirs);
    return path.posix.join(this.delivered.get(folder)?.[1] ?? folder, path.posix.basename(theirs));
  }

  /** Always false, as nothing more is due for a folder. */
  private makeFolder(item: Listed): false {
    const last = this.delivered.get(item.path);
    const own = this.placeOf(item);
    if (last && this.isUntouched(last)) fs.rmSync(this.at(last[1]));
    // The user may have moved it to another disk, and left a link.
    const isFolder = (inside: string): boolean => this.statsOf(`${inside}/.`) !== undefined;
    const copy = [last?.[1] ?? own, own].find(isFolder) ?? (this.statsOf(own) ? this.beside(own) : own);
    if (!isFolder(copy)) fs.mkdirSync(this.at(copy), { recursive: true, mode: copy.includes("/") ? 0o777 : 0o700 });
    if (copy === item.path) this.delivered.delete(item.path);
    else this.delivered.set(item.path, ["/", copy, "/"]);
    return false;
  }

  /** It has been delivered as it is now. What the user has made of it since stays, and one that is gone comes again. */
  private isHome(item: Listed): boolean {
    const last = this.delivered.get(item.path);
    const own = this.placeOf(item);
    if (last) return last[0] === item.stamp && this.statsOf(last[1]) !== undefined;
    // A pull that left no record has kept the times.
    const stats = item.kind === "file" ? this.statsOf(own) : undefined;
    if (!stats?.isFile() || stats.size !== item.size || Math.abs(stats.mtimeMs - item.modified) >= 1) return false;
    this.note(item, own);
    // One that is shared gets a copy of its own.
    return stats.nlink === 1;
  }

  /** Makes what need not be sent: a link, or a file that is here under another name. False if it is neither. */
  private stage(item: Listed): boolean {
    const staged = stagedPath(item);
    const twin = this.twins.get(item.stamp);
    const { target } = item;
    fs.mkdirSync(this.at(path.posix.dirname(staged)), { recursive: true });
    if (target !== undefined) fs.symlinkSync(fileAt(target), this.at(staged));
    else if (!twin || !this.isUntouched(twin)) return false;
    else {
      const { atime, mtime } = fs.statSync(this.at(twin[1]));
      fs.copyFileSync(this.at(twin[1]), this.at(staged), fs.constants.COPYFILE_FICLONE);
      fs.utimesSync(this.at(staged), atime, mtime);
    }
    return true;
  }

  private async deliver(item: Listed): Promise<void> {
    const staged = stagedPath(item);
    const own = this.placeOf(item);
    const last = this.delivered.get(item.path);
    const ours = last && this.isUntouched(last) ? last[1] : undefined;
    const copy = ours ?? (await this.makeRoom(staged, own, last === undefined));
    await moveTo(this.pathOf(copy), this.pathOf(staged));
    this.note(item, copy);
  }

  /** The result is where the new file is to go. */
  private async makeRoom(staged: string, own: string, isUnrecorded: boolean): Promise<string> {
    if (await this.losesNothing(staged, own, isUnrecorded)) return own;
    // A pull that left no record has given its copies dates from before they were made. No edit does that.
    const there = this.statsOf(own);
    if (!isUnrecorded || !there?.isFile() || there.mtimeMs >= there.birthtimeMs) return this.beside(own);
    moveAside(this.pathOf(own));
    return own;
  }

  /** Whether the new file may take the place of what is here. With no record of them, logs and notes are muster's. */
  private async losesNothing(staged: string, own: string, isUnrecorded: boolean): Promise<boolean> {
    const there = this.statsOf(own);
    if (!there || (isUnrecorded && IS_NOTE.test(own))) return true;
    const mayGrow = isUnrecorded && IS_LOG.test(own);
    return (mayGrow || there.size === this.statsOf(staged)?.size) && beginsWith(this.pathOf(staged), this.pathOf(own));
  }

  /** NAME.2.EXT, with the first number that is free both here and there. */
  private beside(own: string): string {
    const inside = (file: string): string => path.posix.relative(this.pathOf(""), file);
    const isListed = (file: string): boolean => this.listed.has(inside(file));
    const copy = inside(freeName(this.pathOf(own), (count) => String(count + 1), isListed));
    const yours = path.join(this.here, textOf(own));
    const name = textOf(path.posix.basename(copy));
    this.controller.tell(printable(`${yours} has been changed here, and stays. The run's is beside it, as ${name}.`));
    return copy;
  }

  /** The controller keeps a run's last two whole sets, and so does this machine, but for what the user has touched. */
  private dropOldSets(): void {
    for (const [theirs, delivery] of this.delivered) {
      const sets = IN_SET.exec(theirs)?.[1];
      if (sets === undefined || this.listed.has(theirs) || !this.listed.has(`${sets}/latest`)) continue;
      this.delivered.delete(theirs);
      if (!this.isUntouched(delivery)) continue;
      fs.rmSync(this.at(delivery[1]));
      for (let folder = path.posix.dirname(delivery[1]); IN_SET.test(folder); folder = path.posix.dirname(folder))
        if (this.statsOf(folder)?.isDirectory() && fs.readdirSync(this.at(folder)).length === 0)
          fs.rmdirSync(this.at(folder));
    }
  }
}

/** Without a record, whatever differs is taken for the user's. */
function storedIn(file: string): [string, Delivery][] {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8")) as [string, Delivery][];
  } catch {
    return [];
  }
}

import { createHash, type Hash } from "node:crypto";
import * as path from "node:path";
import { Writable } from "node:stream";
import { LIMITS } from "../../config/limits";
import { UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { textOf } from "../../host/paths";
import { STATUS } from "../../host/shell-session";
import type { Site } from "../../host/site";
import { DEFAULT_LIMIT, readRules, type Rule } from "../../plan/collect-rules";
import { followed, lookUpPath, newFolder, type Entry } from "../../store/results/file-tree";

/** A folder that ranks have written in: one worker's run, an output folder, what lies beside that, or the rest of a disk that does not last. Its paths are strings of bytes. */
export interface Store {
  readonly kind: "run" | "output" | "beside" | "elsewhere";
  readonly folder: string;
  readonly base: string;
  /** An output folder goes on from run to run, so what it holds now is the latest one's. */
  readonly run: string;
  /** Only a run has one. */
  readonly worker?: string;
  /** Its folder among the host's results. */
  readonly place: string;
  readonly top: Entry;
  /** The folders whose contents go to a place of their own, and what is added to the name of that place. */
  readonly landings: ReadonlyMap<Entry, string>;
  /** Differs each time that a run's worker comes to this host. */
  readonly stay: string;
  /** Where patterns start. */
  readonly cwd?: Entry;
  /** The rules that have applied to it before the present one, from the first. */
  readonly earlierRules: readonly Rule[];
  /** No later run has been built. */
  readonly isNewest: boolean;
  /** Its ranks are running. */
  readonly isLive: boolean;
  /** The number of recoveries that came before its ranks. */
  readonly generation?: number;
  /** `run.checkpoint`. */
  readonly checkpoint?: string;
  /** Its link to another worker's checkpoint folder, and that worker's place among the run's results. */
  readonly checkpointLink?: { readonly entry: Entry; readonly holder: string };
  /** The worker whose tree this one has shared, as its place among the run's results. */
  readonly owner?: string;
  /** Why the listing does not show all that its ranks wrote. */
  readonly gap?: "unreadable" | "too many";
  /** Where it is moved to if the host has to keep it. */
  readonly keptIn: string;
  readonly fingerprint: string;
}

export interface Inventory {
  readonly site: Site;
  /** By the host's clock, in seconds. */
  readonly now: number;
  readonly rule: Rule;
  /** For each worker. A VM has none, since it cannot keep anything. */
  readonly limit: number;
  /** Its disk outlasts the stack. */
  readonly keepsFiles: boolean;
  /** Why the stores lack some results, as when a container could not be read. */
  readonly missing?: string;
  readonly stores: readonly Store[];
}

export class Silence extends UserError {}

/** A store while its listing arrives. */
interface Draft {
  readonly tags: Map<string, string>;
  readonly folders: Map<string, Entry>;
  readonly hash: Hash;
  readonly records: Map<string, number>;
  gap?: Store["gap"];
}

const ENTRY = /^(\w) ((\d+) (\S+) \S+) (.*)$/s;
const OURS = [".fdl-run.yml", ".muster-run.json"];
// The host chooses no path on this machine.
const RUN_FOLDER = /^\/runs\/([\da-f]+)\/(\w[\w.+-]*)$/;
const SET_ASIDE = /^\/runs\/([\da-f]+)\/\.(output|beside|elsewhere)\.(\w[\w.+-]*)$/;
const WORKERS_PLACE = /^\w[\w.+-]*\/\w[\w.+-]*$/;
// As in tree.sh. A new link to such a file changes its time of change, and not its contents.
const LENT_FROM = 64 * 1024;
const NO_RUN = "before-any-run";

/** Reads what inventory in results.sh prints. */
class Listing {
  readonly tags = new Map<string, string>();
  readonly drafts: Draft[] = [];
  private readonly root = newFolder();
  private section = "";
  private count = 0;

  take(key: string, value: string): void {
    const [, kind, stamp = "", size, modified, name = ""] = ENTRY.exec(key) ?? [];
    const draft = this.drafts.at(-1);
    if (kind === undefined || !draft) return this.takeTag(key, value);
    if (this.section === "records") return void draft.records.set(name, Number(modified));
    const cut = name.lastIndexOf("/");
    const parent = folderIn(draft, name.slice(0, cut));
    const own = name.slice(cut + 1);
    if (this.section === "baseline") {
      const entry = parent?.children?.get(own);
      const isLent = draft.tags.has("lent") && Number(size) > LENT_FROM;
      const isSame = isLent ? entry?.stamp.startsWith(`${String(size)} ${String(modified)} `) : entry?.stamp === stamp;
      if (entry) entry.isPublished = entry.kind === kind && (kind === "d" || isSame === true);

      return;
    }
    draft.hash.update(`${key}\0${value}\0`, "latin1");
    if (++this.count > LIMITS.filesOnHost && !name.startsWith("./rank-")) draft.gap = "too many";
    else if (!parent || /^\.{0,2}$/.test(own)) draft.gap ??= "unreadable";
    else {
      const target = kind === "l" ? this.realTarget(draft, value) : undefined;
      const children = kind === "d" ? new Map<string, Entry>() : undefined;
      const entry = { name: own, parent, kind, size: Number(size), stamp, target, children, isPublished: false };
      parent.children?.set(own, entry);
      if (children) draft.folders.set(name, entry);
    }
  }

  private takeTag(tag: string, value: string): void {
    if (tag === "store") {
      const hash = createHash("sha256").update(value, "latin1");
      this.drafts.push({ tags: new Map(), folders: new Map(), hash, records: new Map() });
    }
    const draft = this.drafts.at(-1);
    const cache = tag === "cache" && draft?.folders.get(path.posix.dirname(value));
    if (cache) cache.isCache = true;
    (draft && tag !== "whole" ? draft.tags : this.tags).set(tag, value);
    this.section = tag;
    if (!draft || tag !== "files") return;
    const names = `${tagOf(draft, "real")}${belowBase(draft)}`.split("/").filter(Boolean);
    // The stack's own folder has the other stores in it, and they are no part of its listing.
    const root = belowBase(draft) === "" ? newFolder() : this.root;
    draft.folders.set(
      ".",
      names.reduce((above, name) => above.children?.get(name) ?? newFolder(name, above), root),
    );
  }

  /** The home folder may itself be reached through a link. */
  private realTarget(draft: Draft, target: string): string {
    const base = path.posix.normalize(`${tagOf(draft, "base")}/`);
    const typed = path.posix.normalize(target);
    const shared = `${tagOf(draft, "checkpoint-real")}/`;
    const isInShared = draft.tags.has("checkpoint-real") && typed.startsWith(shared);
    const plain = isInShared
      ? `${tagOf(draft, "store")}${tagOf(draft, "checkpoint-link")}/${typed.slice(shared.length)}`
      : typed;
    return plain.startsWith(base) ? `${tagOf(draft, "real")}/${plain.slice(base.length)}` : target;
  }
}

/** The folders of muster's in which a rank has left something are not listed themselves. */
function folderIn(draft: Draft, name: string): Entry | undefined {
  const known = draft.folders.get(name);
  if (known ?? (belowBase(draft) !== "" || !/^\.\/runs(\/(?!\.\.?$)[^/]+)?$/.test(name))) return known;
  const folder = newFolder(path.posix.basename(name), folderIn(draft, path.posix.dirname(name)));
  draft.folders.set(name, folder);
  return folder;
}

function tagOf({ tags }: Pick<Draft, "tags">, tag: string): string {
  return tags.get(tag) ?? "";
}

function belowBase(draft: Draft): string {
  return tagOf(draft, "store").slice(tagOf(draft, "base").length);
}

function pairsInto(listing: Listing): Writable {
  let rest = "";
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      const fields = (rest + chunk.toString("latin1")).split("\0");
      rest = fields.splice((fields.length - 1) & ~1).join("\0");
      for (let index = 0; index < fields.length; index += 2) listing.take(fields[index] ?? "", fields[index + 1] ?? "");
      done();
    },
  });
}

/**
 * A `dry` one leaves the host as it is, and so may not see into what a container has written. With `adopts`, the trees
 * that its workers have shared in that run are listed as theirs.
 */
export async function takeInventory(site: Site, dry = false, adopts?: string): Promise<Inventory> {
  const listing = new Listing();
  const { status, stderr } = await call(site, "inventory", { dry, adopts }, { sink: pairsInto(listing) });
  if (status === STATUS.outOfTime || status === STATUS.unreachable) throw new Silence("it does not answer");
  if (!listing.tags.has("whole")) throw new UserError(stderr || "its files could not be listed");

  const limit = tagOf(listing, "limit");
  return {
    site,
    now: Number(tagOf(listing, "now")),
    rule: readRules(textOf(tagOf(listing, "rule")))[0] ?? "all",
    limit: limit ? Number(limit) : DEFAULT_LIMIT,
    keepsFiles: !listing.tags.has("rented"),
    missing: listing.drafts.find(({ tags }) => tags.has("missing"))?.tags.get("missing"),
    stores: storesOf(listing),
  };
}

/** The runs come first, from the latest to start. */
function storesOf(listing: Listing): Store[] {
  const startOf = ({ records }: Draft): number => records.get("./started") ?? 0;
  const runs = listing.drafts
    .toSorted((a, b) => startOf(b) - startOf(a))
    .flatMap((draft): Store[] => {
      const [, run, worker] = RUN_FOLDER.exec(belowBase(draft)) ?? [];
      return run && worker ? [runStore(draft, run, worker)] : [];
    });
  const current = /^[\da-f]+$/.exec(tagOf(listing, "current"))?.[0] ?? NO_RUN;
  const shared: Store[] = [];
  for (const draft of listing.drafts) {
    const [, asideFor, asideKind, worker] = SET_ASIDE.exec(belowBase(draft)) ?? [];
    if (!asideFor && !["", "/output"].includes(belowBase(draft))) continue;
    const kind = (asideKind as Store["kind"] | undefined) ?? (belowBase(draft) === "" ? "beside" : "output");
    const common = commonOf(draft);
    const onBase = runs.filter(({ base, run }) => base === common.base && run === (asideFor ?? run));
    const { run = asideFor ?? current, earlierRules = [], isNewest = !asideFor } = onBase[0] ?? {};
    const number = shared.filter((other) => other.run === run && other.kind === kind).length + 1;
    const numbered = number === 1 ? kind : `${kind}-${number}`;
    shared.push({
      ...common,
      kind,
      run,
      place: kind === "elsewhere" ? `${String(worker)}.elsewhere` : numbered,
      landings: new Map([[common.top, ""]]),
      stay: onBase.flatMap((store) => (store.run === run ? store.stay : [])).sort()[0] ?? "",
      cwd: kind === "output" ? common.top : undefined,
      earlierRules,
      isNewest,
      isLive: !asideFor && onBase.some((store) => store.isLive),
    });
  }
  return [...runs, ...shared];
}

function commonOf(draft: Draft): Pick<Store, "folder" | "base" | "top" | "gap" | "keptIn" | "fingerprint"> {
  return {
    folder: tagOf(draft, "store"),
    base: tagOf(draft, "base"),
    top: draft.folders.get(".") ?? newFolder(),
    gap: draft.gap,
    keptIn: `${tagOf(draft, "kept")}${belowBase(draft)}`,
    fingerprint: draft.hash.digest("hex"),
  };
}

function runStore(draft: Draft, run: string, worker: string): Store {
  const common = commonOf(draft);
  const link = common.top.children?.get("tree");
  const tree = link && followed(link);
  const built = draft.records.get("./built");
  for (const name of OURS) tree?.children?.delete(name);
  // git rewrites it at a mere `git status`.
  const repository = tree?.children?.get(".git");
  if (repository?.isPublished) repository.children?.delete("index");
  const named = tree && lookUpPath(tree, tagOf(draft, "cwd"));
  const cwd = named && followed(named);
  const landings = new Map([[common.top, ".above"], ...levelsAbove(common.top)]);
  if (tree) landings.set(tree, ".outside");
  if (cwd) landings.set(cwd, "");
  return {
    ...common,
    kind: "run",
    run,
    worker,
    place: /^\w[\w.+-]*$/.exec(tagOf(draft, "stands-for"))?.[0] ?? worker,
    landings,
    stay: String(built),
    cwd,
    earlierRules: readRules(textOf(tagOf(draft, "before"))),
    isNewest: draft.tags.has("newest"),
    isLive: draft.tags.has("live"),
    generation: Number(tagOf(draft, "generation")),
    checkpoint: draft.tags.get("checkpoint"),
    checkpointLink: checkpointLinkOf(draft),
    owner: WORKERS_PLACE.exec(tagOf(draft, "owner"))?.[0],
  };
}

function checkpointLinkOf(draft: Draft): Store["checkpointLink"] {
  const link = `.${tagOf(draft, "checkpoint-link")}`;
  const entry = draft.folders.get(path.posix.dirname(link))?.children?.get(path.posix.basename(link));
  const holder = tagOf(draft, "checkpoint-holder");
  return entry?.kind === "l" && WORKERS_PLACE.test(holder) ? { entry, holder } : undefined;
}

/** The folders that fresh_tree in tree.sh puts above the tree, each named after its distance. */
function levelsAbove(folder: Entry, level = 8): [Entry, string][] {
  const next = level > 0 ? folder.children?.get(`.${level}`) : undefined;
  return next?.children ? [[next, level === 1 ? ".above" : `.above-${level}`], ...levelsAbove(next, level - 1)] : [];
}

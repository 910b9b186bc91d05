// A project's runs, of whatever stack. A run gets its number here, and keeps it for good.
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { UserError } from "../../config/user-error";
import { dataFolder } from "../../host/folders";
import { exclusivelySync } from "../../host/lock";
import { unlessGone } from "../../host/paths";
import { digest } from "../../plan/names";
import { linkRunsIn } from "../project/links-folder";
import { isSameProject, ownerIn, topAround, type Owner } from "../project/owner";
import { runFoldersIn, runIn, type KeptRun } from "../results/kept-runs";
import { runFolder } from "../results/results";
import { notedResults } from "../results/results-name";
import { MANIFEST_FILE } from "../source/manifest-file";
import { readSpared, writeSpared } from "../spared-file";
import { stackNames, storedOwner } from "../stack-config";

/** It is stored, so later releases must go on reading it. */
export interface RunEntry {
  readonly number: number;
  readonly id: string;
  readonly name?: string;
  readonly stack?: string;
  /** Under plain `pulumi`. */
  readonly cluster?: string;
  /** Among the results, once it has been published. */
  readonly folder?: string;
  /** The rest is for one that `muster run` has been asked for. */
  readonly typed?: { readonly command: string; readonly epoch: number };
  /** The first number of the runs that one command has asked for, if a process of their own starts them. */
  readonly batch?: number;
  /** Its point. */
  readonly grid?: Readonly<Record<string, string>>;
  /** The numbers of the runs that it is to start from. */
  readonly needs?: readonly number[];
  /** The process that is to start it. */
  readonly starter?: string;
  /** That process has yet to begin. */
  readonly isWaiting?: boolean;
  /** By host, the GPUs that it has chosen. They count for as long as it has a starter. */
  readonly claims?: Readonly<Record<string, readonly number[]>>;
  /** It will never start. Without a reason, the user has stopped it. */
  readonly unstarted?: { readonly why?: string };
  /** The machine that is its controller, if that is another. */
  readonly via?: string;
  readonly isPruned?: boolean;
}

type Home = Pick<RunEntry, "stack" | "cluster">;

interface Stored {
  readonly format: number;
  /** The folders of its stacks' results. */
  readonly results: Readonly<Record<string, Home>>;
  /** By their numbers. */
  readonly runs: readonly RunEntry[];
}

interface Identity {
  readonly owner: Owner;
  readonly secretsKey: string;
}

const FORMAT = 1;
const EMPTY: Stored = { format: FORMAT, results: {}, runs: [] };
const historiesFolder = (): string => path.join(dataFolder(), "history");
const countTypedResults = ({ runs }: Stored): number => runs.filter(({ typed, folder }) => typed && folder).length;

export class History {
  readonly folder: string;

  private constructor(
    readonly id: string,
    private readonly identity: Identity,
  ) {
    this.folder = path.join(historiesFolder(), id);
  }

  private static every(): History[] {
    return (unlessGone(() => fs.readdirSync(historiesFolder())) ?? []).flatMap((id) => History.withId(id) ?? []);
  }

  static withId(id: string): History | undefined {
    const text = unlessGone(() => fs.readFileSync(path.join(historiesFolder(), id, "project.json"), "utf8"));
    return text === undefined ? undefined : new History(id, JSON.parse(text) as Identity);
  }

  /** It is stored only once something is put in it. */
  static of({ folder }: Pick<Owner, "folder">): History {
    const owner = ownerIn(folder);
    const every = History.every();
    // A project that has been renamed may have left its name to another.
    const known =
      every.find(({ identity }) => owner.inode !== undefined && identity.owner.inode === owner.inode) ??
      every.find(({ identity }) => isSameProject(identity.owner, owner));
    const secretsKey = known?.secretsKey ?? randomBytes(16).toString("hex");
    return new History(known?.id ?? digest(owner), { owner, secretsKey });
  }

  /** Of the project that this folder is in. */
  static around(folder: string): History {
    const owners = [
      ...History.every().map(({ identity }) => identity.owner),
      ...stackNames().flatMap((stack) => storedOwner(stack) ?? []),
    ];
    const here = ownerIn(folder);
    const isTop = owners.some((owner) => isSameProject(owner, here));
    const top = isTop
      ? undefined
      : topAround(
          folder,
          owners.map((owner) => owner.folder),
        );
    return History.of({ folder: top ?? folder });
  }

  /** The project's own folder. */
  get project(): string {
    return this.identity.owner.folder;
  }

  get secretsKey(): string {
    return this.identity.secretsKey;
  }

  isOf(owner: Owner | undefined): boolean {
    return owner !== undefined && isSameProject(owner, this.identity.owner);
  }

  private get file(): string {
    return path.join(this.folder, "runs.json");
  }

  private read(): Stored {
    const text = readSpared(this.file);
    const stored = text ? (JSON.parse(text) as Stored) : EMPTY;
    if (stored.format > FORMAT)
      throw new UserError(`${this.file} was written by a newer release of muster. Upgrade muster.`);
    return stored;
  }

  private change(edit: (stored: Stored) => Stored): Stored {
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    return exclusivelySync(this.file, () => {
      const was = History.withId(this.id)?.identity;
      const identity = { ...this.identity, secretsKey: was?.secretsKey ?? this.secretsKey };
      if (!isDeepStrictEqual(was, identity))
        writeFileAtomic.sync(path.join(this.folder, "project.json"), JSON.stringify(identity));
      const before = this.read();
      const stored = edit(before);
      // First, so that no command can tell of a run's results while they have no link.
      if (countTypedResults(stored) > countTypedResults(before)) linkRunsIn(this.project, stored.runs);
      writeSpared(this.file, `${JSON.stringify(stored)}\n`);
      return stored;
    });
  }

  hasStack(stack: string): boolean {
    return Object.values(this.read().results).some((home) => home.stack === stack);
  }

  /** For results that are not in the usual place, or have no note of whose they are. */
  expectResults(results: string, home: Home): void {
    const folder = runFolder(results, "");
    if (!(folder in this.read().results))
      this.change((stored) => ({ ...stored, results: { ...stored.results, [folder]: home } }));
  }

  /** The oldest first, with every run that has been published since the last look. */
  runs(): readonly RunEntry[] {
    const stored = this.read();
    return (this.withNews(stored) === stored ? stored : this.change((now) => this.withNews(now))).runs;
  }

  private withNews(stored: Stored): Stored {
    const results = { ...stored.results };
    for (const { folder, owner } of notedResults(new Set(Object.keys(results))))
      if (this.isOf(owner)) results[folder] = { stack: owner.stack, cluster: owner.plain?.cluster };
    const byId = new Map(stored.runs.map((run) => [run.id, run]));
    const found = Object.entries(results).flatMap(([place, home]) =>
      runFoldersIn(place, (id) => byId.get(id)?.folder !== undefined).map((folder) =>
        Object.assign(runIn(folder), { home }),
      ),
    );
    if (found.length === 0) return stored;
    const epochOf = ({ manifest }: KeptRun): number => manifest.published_epoch ?? 0;
    const dateOf = ({ folder }: KeptRun): number => fs.statSync(path.join(folder, MANIFEST_FILE)).mtimeMs;
    let last = stored.runs.at(-1)?.number ?? 0;
    for (const { id, folder, home } of found.sort((a, b) => epochOf(a) - epochOf(b) || dateOf(a) - dateOf(b)))
      byId.set(id, { ...(byId.get(id) ?? { id, number: ++last }), ...home, folder });
    return { ...stored, results, runs: [...byId.values()] };
  }

  entry(number: number): RunEntry | undefined {
    return this.runs().find((run) => run.number === number);
  }

  /** Numbers them, after all that have been published. `make` is given the first number. */
  enrol(make: (first: number) => readonly Omit<RunEntry, "number">[]): RunEntry[] {
    let added: RunEntry[] = [];
    this.change((before) => {
      const stored = this.withNews(before);
      const first = (stored.runs.at(-1)?.number ?? 0) + 1;
      added = make(first).map((entry, index) => ({ ...entry, number: first + index }));
      return { ...stored, runs: [...stored.runs, ...added] };
    });
    return added;
  }

  /** No other process comes between what `edit` is shown and its result. */
  amend(
    numbers: readonly number[],
    edit: (entry: RunEntry, all: readonly RunEntry[]) => Partial<RunEntry>,
  ): RunEntry[] {
    const chosen = new Set(numbers);
    const { runs } = this.change((stored) => ({
      ...stored,
      runs: stored.runs.map((run) => (chosen.has(run.number) ? { ...run, ...edit(run, stored.runs) } : run)),
    }));
    return runs.filter(({ number }) => chosen.has(number));
  }

  /** For one that was refused before anything was published. */
  strike(number: number): void {
    this.change((stored) => ({ ...stored, runs: stored.runs.filter((run) => run.number !== number) }));
  }
}

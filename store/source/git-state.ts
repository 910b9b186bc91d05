// What git knows of a source, as a repository small enough to go with every run. It has the commit and its tags, and of
// the files only those versions that `git diff` needs. The index takes every other file to be unchanged.
import * as fs from "node:fs";
import * as path from "node:path";
import { z } from "zod";
import { messageOf } from "../../config/user-error";
import { bytesOf, statsAt } from "../../host/paths";
import { succeeded } from "../../host/program";
import { groupBy } from "../../plan/collections";
import { digest } from "../../plan/names";
import { runGit, type GitOptions } from "./git";
import { foldersDownTo, ignoredByGit } from "./ignore-rules";
import type { Tree } from "./linked-copy";
import { isWithheld } from "./select-files";

const STATE_FILE = "muster.json";
const SUBMODULE = "160000";
const ABSENT = /^0+$/;

const gitState = z.object({ commit: z.string(), edited: z.boolean(), madeFrom: z.string() });

export type GitState = z.output<typeof gitState>;

/** The repository of a snapshot or of a kept source lies beside it. It is an empty folder for a source without git. */
export function repositoryOf(folder: string): string {
  return `${folder}.git`;
}

export function gitStateIn(repository: string): GitState | undefined {
  try {
    return gitState.parse(JSON.parse(fs.readFileSync(path.join(repository, STATE_FILE), "utf8")));
  } catch {
    return undefined;
  }
}

/** False if there is none to copy. */
export function copyRepository(from: string, to: string): boolean {
  if (!gitStateIn(from)) return false;
  fs.rmSync(to, { recursive: true, force: true });
  fs.cpSync(from, to, { recursive: true });
  return true;
}

/** Brings the repository of a snapshot of `folder` up to date. The result is why it could not. */
export function keepGitState(folder: string, snapshot: Tree): string | undefined {
  const to = repositoryOf(snapshot.folder);
  if (copyRepository(repositoryOf(folder), to)) return undefined;
  const empty = (): void => {
    fs.rmSync(to, { recursive: true, force: true });
    fs.mkdirSync(to, { recursive: true });
  };
  try {
    const work = foldersDownTo(folder).length > 0 ? WorkTree.at(folder, snapshot) : undefined;
    if (work && gitStateIn(to)?.madeFrom === work.state.madeFrom) return undefined;
    empty();
    work?.writeTo(to);
    return undefined;
  } catch (error) {
    empty();
    return `git cannot read ${folder}, so this run has no commit: ${messageOf(error)}`;
  }
}

interface Entry {
  readonly mode: string;
  readonly id: string;
}

/** A tracked file that is not as it was committed. */
interface Change {
  readonly file: string;
  readonly committed: Entry;
}

interface Tag {
  readonly id: string;
  readonly ref: string;
  readonly commit: string;
}

// What `git describe` looks for by default and with --tags, and what setuptools-scm does.
const KINDS_OF_TAG = [({ id, commit }: Tag) => id !== commit, () => true, ({ ref }: Tag) => /\d/.test(ref)];

class WorkTree {
  readonly state: GitState;
  private readonly index: Map<string, Entry>;
  private readonly changes: Change[];
  /** Those that would be published if they were there. */
  private readonly deleted: Set<string>;
  private readonly tags: Tag[];
  private readonly branch: string;

  /** Undefined without git, and for a folder that is in no commit. */
  static at(folder: string, snapshot: Tree): WorkTree | undefined {
    const { status, stdout } = runGit(folder, ["rev-parse", "HEAD", "HEAD^{tree}", "HEAD:./", "--show-prefix"]);
    const [commit = "", top = "", tree = "", prefix = ""] = stdout.split("\n");
    return status === 0 ? new WorkTree(folder, snapshot, { commit, top, tree, prefix }) : undefined;
  }

  private constructor(
    private readonly folder: string,
    private readonly snapshot: Tree,
    private readonly head: Readonly<Record<"commit" | "top" | "tree" | "prefix", string>>,
  ) {
    const status = this.ask(
      ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uno", "."],
      "\0",
    );
    const staged = this.ask(["ls-files", "--stage", "-z"], "\0");
    const tags = this.ask([
      "for-each-ref",
      "--merged=HEAD",
      "--format=%(objectname) %(refname) %(*objectname)",
      "refs/tags",
    ]);
    this.branch = /^# branch.head ([^(].*)$/m.exec(status.filter((line) => line.startsWith("#")).join("\n"))?.[1] ?? "";
    this.changes = status.flatMap((line) => changeIn(line, head.prefix) ?? []);
    const gone = this.changes.flatMap(({ file }) => (statsAt(bytesOf(path.join(folder, file))) ? [] : file));
    const ignored = new Set(ignoredByGit(folder, gone));
    this.deleted = new Set(gone.filter((file) => !ignored.has(file) && !isWithheld(folder, file)));
    this.index = new Map(
      staged.map((line) => {
        const [mode = "", id = ""] = line.split(" ");
        return [line.slice(line.indexOf("\t") + 1), { mode, id }];
      }),
    );
    this.tags = tags
      .map((line) => line.split(" "))
      .map(([id = "", ref = "", commit]) => ({ id, ref, commit: commit || id }));
    const edited = this.changes.length > 0 || this.hasUntrackedFiles();
    const published = this.changes.map((change) => this.isPublished(change));
    this.state = { commit: head.commit, edited, madeFrom: digest([head, status, staged, tags, edited, published]) };
  }

  private ask(args: readonly string[], separator = "\n", options: GitOptions = {}): string[] {
    return succeeded(runGit(this.folder, args, options))
      .stdout.split(separator)
      .filter(Boolean);
  }

  private hasUntrackedFiles(): boolean {
    const tracked = new Map([...this.index].map(([file, { mode }]) => [file.normalize(), mode]));
    const isTracked = (file: string): boolean => tracked.has(file) || (file !== "." && isTracked(path.dirname(file)));
    return [...this.snapshot.listing].some(([file, content]) => content !== "/" && !isTracked(file.normalize()));
  }

  /** No version of any other file is sent. */
  private isPublished({ file }: Change): boolean {
    return this.snapshot.listing.has(file) || this.deleted.has(file);
  }

  /** The commits back to the nearest tags, and on to one that all their lines come from, so that each distance is as it was. */
  private lineage(): { commits: string[]; ends: string[] } {
    if (this.tags.length === 0) return { commits: [this.head.commit], ends: [this.head.commit] };
    const tagsAt = groupBy(this.tags, ({ commit }) => commit);
    const commits: string[] = [];
    const ends: string[] = [];
    const pending = new Set<string>();
    let sought = KINDS_OF_TAG.filter((isOfKind) => this.tags.some(isOfKind));
    for (const line of this.ask(["rev-list", "--parents", "--topo-order", this.head.commit])) {
      const [commit = "", ...parents] = line.split(" ");
      commits.push(commit);
      pending.delete(commit);
      sought = sought.filter((isOfKind) => !tagsAt.get(commit)?.some(isOfKind));
      const isLast = sought.length === 0 && pending.size === 0;
      if (isLast || parents.length === 0) ends.push(commit);
      if (isLast) break;
      for (const parent of parents) pending.add(parent);
    }
    return { commits, ends };
  }

  writeTo(repository: string): void {
    const { commit, top, tree } = this.head;
    const { commits, ends } = this.lineage();
    const sent = new Set(commits);
    const tags = this.tags.filter((tag) => sent.has(tag.commit));
    const shown = this.changes.filter((change) => this.isPublished(change));
    const index = new Map(this.index);
    for (const change of this.changes) if (!this.isPublished(change)) index.set(change.file, change.committed);
    const refs = [
      ...tags.map(({ id, ref }) => `${id} ${ref}`),
      ...(this.branch ? [`${commit} refs/heads/${this.branch}`] : []),
      // A folder of the work tree stands for the whole.
      ...(top === tree ? [] : [`${tree} refs/replace/${top}`]),
    ];
    const format = commit.length > 40 ? ["repositoryformatversion = 1", "[extensions]", "objectformat = sha256"] : [];
    const files = {
      HEAD: [this.branch ? `ref: refs/heads/${this.branch}` : commit],
      "packed-refs": refs,
      shallow: ends,
      "info/exclude": [".muster-*", "/.fdl-run.yml"],
      config: ["[core]", `abbrev = ${this.ask(["rev-parse", "--short", commit]).join("").length}`, ...format],
    };
    for (const name of ["refs", "info", "objects/pack"]) fs.mkdirSync(path.join(repository, name), { recursive: true });
    for (const [name, lines] of Object.entries(files))
      fs.writeFileSync(path.join(repository, name), lines.map((line) => `${line}\n`).join(""));

    const trees = this.ask(["ls-tree", "-r", "-d", "-z", "--full-tree", tree], "\0").flatMap(
      (line) => /^040000 tree (\w+)/.exec(line)?.[1] ?? [],
    );
    const blobs = shown
      .flatMap(({ file, committed }) => [committed, index.get(file) ?? committed])
      .flatMap(({ mode, id }) => (mode === SUBMODULE || ABSENT.test(mode) ? [] : id));
    // A partial clone may lack some.
    const present = this.ask(["cat-file", "--batch-check=%(objectname)"], "\n", {
      input: blobs.map((id) => `${id}\n`).join(""),
    });
    const objects = [
      ...commits,
      ...tags.map(({ id }) => id),
      tree,
      ...trees,
      ...present.filter((line) => !line.endsWith(" missing")),
    ];
    // So git writes nothing among the user's objects, not even a draft.
    const theirs = path.resolve(this.folder, this.ask(["rev-parse", "--git-path", "objects"]).join(""));
    this.ask(["pack-objects", "--quiet", path.join(repository, "objects/pack/pack")], "\n", {
      input: `${objects.join("\n")}\n`,
      env: {
        GIT_OBJECT_DIRECTORY: path.join(repository, "objects"),
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(theirs),
      },
    });

    const entries = [...index].filter(([, { mode }]) => !ABSENT.test(mode));
    const edited = new Set(shown.map(({ file }) => file));
    const update = (options: readonly string[], lines: readonly string[]): unknown =>
      this.ask(["update-index", "-z", ...options], "\n", {
        env: { GIT_DIR: repository, GIT_WORK_TREE: this.folder },
        input: lines.map((line) => `${line}\0`).join(""),
      });
    update(
      ["--index-info"],
      entries.map(([file, { mode, id }]) => `${mode} ${id}\t${file}`),
    );
    update(
      ["--assume-unchanged", "--stdin"],
      entries.flatMap(([file]) => (edited.has(file) ? [] : file)),
    );
    fs.writeFileSync(path.join(repository, STATE_FILE), JSON.stringify(this.state));
  }
}

/** From a line of `git status --porcelain=v2`. For a conflict, our side counts as what was committed. */
function changeIn(line: string, prefix: string): Change | undefined {
  const fields = line.split(" ");
  const [mode, id, file] = { "1": [3, 6, 8], u: [4, 8, 10] }[line.charAt(0)] ?? [];
  if (mode === undefined || id === undefined) return undefined;
  return {
    file: fields.slice(file).join(" ").slice(prefix.length),
    committed: { mode: fields[mode] ?? "", id: fields[id] ?? "" },
  };
}

// The versions that a run's hosts have installed, in `packages` among its results. The first host of each kind settles them.
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { unlessGone } from "../../host/paths";
import { groupBy } from "../../plan/collections";
import type { Records } from "../../plan/records";

const FOLDER = "packages";
// The host chooses no path on this machine.
const KIND = /^\w[\w.+-]*$/;

export interface Resolution {
  /** The system, the Python, and what the GPUs' driver allows. */
  readonly kind: string;
  /** Lines of a requirements file. conda's begin with `conda:`. */
  readonly packages: readonly string[];
  /** What uv or Poetry has written, where the source had no lock that fitted. */
  readonly lock: string;
}

export function resolutionsIn(runFolder: string): Resolution[] {
  const folder = path.join(runFolder, FOLDER);
  const textOf = (name: string): string => unlessGone(() => fs.readFileSync(path.join(folder, name), "utf8")) ?? "";
  return (unlessGone(() => fs.readdirSync(folder)) ?? []).flatMap((name) => {
    const kind = /^(.*)\.txt$/.exec(name)?.[1];
    if (kind === undefined) return [];
    return { kind, packages: textOf(name).split(/\r?\n/).filter(Boolean), lock: textOf(`${kind}.lock`).trimEnd() };
  });
}

/** One for each worker of a build's reply. */
export function resolutionsFrom(reply: Records): Resolution[] {
  const byWorker = (tag: string): Map<string, string[]> => {
    const groups = groupBy(reply.all(tag), (line) => line.split(" ", 1).join());
    return new Map([...groups].map(([key, lines]) => [key, lines.map((line) => line.slice(key.length + 1))]));
  };
  const locks = byWorker("lock");
  return [...byWorker("package")].flatMap(([key, [kind = "", ...packages]]) =>
    KIND.test(kind) ? { kind, packages, lock: locks.get(key)?.join("\n") ?? "" } : [],
  );
}

/** Unless there is one for its kind. Only one process builds a run. */
export function keepResolution(runFolder: string, { kind, packages, lock }: Resolution): void {
  const file = path.join(runFolder, FOLDER, kind);
  if (fs.existsSync(`${file}.txt`)) return;
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  if (lock) writeFileAtomic.sync(`${file}.lock`, `${lock}\n`, { fsync: false });
  writeFileAtomic.sync(`${file}.txt`, packages.map((line) => `${line}\n`).join(""), { fsync: false });
}

/** Without labels such as +cpu, which depend on a host's index. */
export function pinsOf({ packages }: Resolution): string[] {
  return packages.map((line) => line.replace(/(==[^+]*)\+.*/, "$1"));
}

/** The packages that both have, at other versions: each as the two have it. */
export function differences(one: Resolution, other: Resolution): [string, string][] {
  const nameOf = (line: string): string => line.replace(/[= ].*/, "");
  const theirs = new Map(pinsOf(other).map((line) => [nameOf(line), line]));
  return pinsOf(one).flatMap((line) => {
    const their = theirs.get(nameOf(line)) ?? line;
    return their === line ? [] : [[line, their]];
  });
}

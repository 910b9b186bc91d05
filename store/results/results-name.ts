import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { dataFolder } from "../../host/folders";
import { slug } from "../../plan/names";
import { isSameProject, projectAround, realFolder, type Owner } from "../project/owner";
import { notedProjects } from "../projects";
import { resultsOf, runFolder, type ResultsPlace } from "./results";

// Stacks of one name share no results. The first has the folder STACK, and the next ones STACK@2 and so on.

/** Whose a folder of results is. It is stored beside that folder, and outlasts the stack. */
export interface ResultsOwner extends Owner {
  readonly stack: string;
  /** Under plain `pulumi`, the names of the project and of the Cluster. Of a stack that is down, the command knows neither. */
  readonly plain?: { readonly program?: string; readonly cluster?: string };
}

const noteOf = (root: string, name: string): string => path.join(root, `.${name}.owner`);
const codeOf = (error: unknown): unknown => (error as NodeJS.ErrnoException).code;

function resultsOwnerOf(root: string, name: string): ResultsOwner | "another user" | undefined {
  try {
    return JSON.parse(fs.readFileSync(noteOf(root, name), "utf8")) as ResultsOwner;
  } catch (error) {
    return codeOf(error) === "EACCES" && fs.existsSync(noteOf(root, name)) ? "another user" : undefined;
  }
}

function isSameOwner(was: ResultsOwner | "another user", now: ResultsOwner): boolean {
  if (was === "another user" || was.stack !== now.stack || !was.plain !== !now.plain) return false;
  const differs = (key: "program" | "cluster"): boolean => (now.plain?.[key] ?? was.plain?.[key]) !== was.plain?.[key];
  if (differs("program") || differs("cluster")) return false;
  return (was.id !== undefined && was.id === now.id) || isSameProject(was, now);
}

/** Results with no note on them go to the first who asks, unless another stack of that name is still there. */
function mayInherit({ stack, plain, folder, isEarlier }: ResultsOwner): boolean {
  if (isEarlier) return true;
  if (plain && fs.existsSync(path.join(dataFolder(), "stacks", `Pulumi.${stack}.yaml`))) return false;
  return notedProjects(stack).every(
    (noted) => plain && realFolder(projectAround(noted.folder) ?? noted.folder) === folder,
  );
}

const rootOf = (place?: ResultsPlace): string => path.dirname(runFolder(resultsOf("any", place), ""));

/** The name of the owner's folder, or of the one that it would get. A stack that is up stays with the `stored` one. */
export function resultsNameOf(owner: ResultsOwner, place?: ResultsPlace, stored?: string): string {
  const root = rootOf(place);
  const first = slug(owner.stack);
  if (stored !== undefined && path.dirname(runFolder(stored, "")) === root) return path.basename(stored);
  for (let number = 1; ; number++) {
    const name = number === 1 ? first : `${first}@${number}`;
    const was = resultsOwnerOf(root, name);
    if (was ? isSameOwner(was, owner) : !fs.existsSync(path.join(root, name)) || mayInherit(owner)) return name;
  }
}

/** Gives `results` to the owner, unless they are known to be someone's. */
export function noteResultsOwner(owner: ResultsOwner, results: string): void {
  const { dir, base } = path.parse(runFolder(results, ""));
  if (!resultsOwnerOf(dir, base)) writeFileAtomic.sync(noteOf(dir, base), JSON.stringify(owner));
}

/** As `resultsNameOf`, and from then on the folder is the owner's. */
export function claimResults(owner: ResultsOwner, place?: ResultsPlace, stored?: string): string {
  const root = rootOf(place);
  const name = resultsNameOf(owner, place, stored);
  const note = noteOf(root, name);
  const was = resultsOwnerOf(root, name);
  const text = JSON.stringify(owner);
  try {
    fs.mkdirSync(root, { recursive: true, mode: 0o700 });
    if (!was) fs.writeFileSync(note, text, { flag: "wx" });
    else if (isSameOwner(was, owner) || (was !== "another user" && !fs.existsSync(was.folder)))
      writeFileAtomic.sync(note, text, { fsync: false });
  } catch (error) {
    // A folder that cannot be written to is reported by the check for that.
    if (codeOf(error) !== "EEXIST" || !fs.existsSync(note)) return name;
    if (!resultsOwnerOf(root, name)) writeFileAtomic.sync(note, text, { fsync: false });
  }
  // Another may have come first in the meantime.
  return resultsNameOf(owner, place, stored) === name ? name : claimResults(owner, place, stored);
}

/** The folders in the usual place that have a note of whose they are, less those that are `known`. */
export function notedResults(known: ReadonlySet<string>): { folder: string; owner: ResultsOwner }[] {
  const root = rootOf();
  const names = (fs.existsSync(root) ? fs.readdirSync(root) : []).flatMap(
    (each) => /^\.(.+)\.owner$/.exec(each)?.[1] ?? [],
  );
  return names.flatMap((name) => {
    const folder = path.join(root, name);
    const owner = known.has(folder) ? undefined : resultsOwnerOf(root, name);
    return typeof owner === "object" ? { folder, owner } : [];
  });
}

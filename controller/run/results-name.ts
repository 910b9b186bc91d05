import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { dataFolder } from "../../host/folders";
import { slug } from "../../plan/names";
import { isSameProject, projectAround, realFolder, type Owner } from "../state/owner";
import { notedProjects } from "../state/projects";
import { resultsOf, runFolder, type ResultsPlace } from "./results";

// Stacks of one name share no results. The first has the folder STACK, and the next ones STACK@2 and so on.

/** Whose a folder of results is. It is stored beside that folder, and outlasts the stack. */
export interface Tenant extends Owner {
  readonly stack: string;
  /** Under plain `pulumi`, the names of the project and of the Cluster. Of a stack that is down, the command knows neither. */
  readonly plain?: { readonly program?: string; readonly cluster?: string };
}

const noteOf = (root: string, name: string): string => path.join(root, `.${name}.owner`);
const codeOf = (error: unknown): unknown => (error as NodeJS.ErrnoException).code;

function tenantOf(root: string, name: string): Tenant | "another user" | undefined {
  try {
    return JSON.parse(fs.readFileSync(noteOf(root, name), "utf8")) as Tenant;
  } catch (error) {
    return codeOf(error) === "EACCES" && fs.existsSync(noteOf(root, name)) ? "another user" : undefined;
  }
}

function isSameTenant(was: Tenant | "another user", now: Tenant): boolean {
  if (was === "another user" || was.stack !== now.stack || !was.plain !== !now.plain) return false;
  const differs = (key: "program" | "cluster"): boolean => (now.plain?.[key] ?? was.plain?.[key]) !== was.plain?.[key];
  if (differs("program") || differs("cluster")) return false;
  return (was.id !== undefined && was.id === now.id) || isSameProject(was, now);
}

/** Results with no note on them go to the first who asks, unless another stack of that name is still there. */
function mayInherit({ stack, plain, folder, isEarlier }: Tenant): boolean {
  if (isEarlier) return true;
  if (plain && fs.existsSync(path.join(dataFolder(), "stacks", `Pulumi.${stack}.yaml`))) return false;
  return notedProjects(stack).every(
    (noted) => plain && realFolder(projectAround(noted.folder) ?? noted.folder) === folder,
  );
}

const rootOf = (place?: ResultsPlace): string => path.dirname(runFolder(resultsOf("any", place), ""));

/** The name of the tenant's folder, or of the one that it would get. A stack that is up stays with the `stored` one. */
export function resultsNameOf(tenant: Tenant, place?: ResultsPlace, stored?: string): string {
  const [root, first] = [rootOf(place), slug(tenant.stack)];
  if (stored !== undefined && path.dirname(runFolder(stored, "")) === root) return path.basename(stored);
  for (let number = 1; ; number++) {
    const name = number === 1 ? first : `${first}@${number}`;
    const was = tenantOf(root, name);
    if (was ? isSameTenant(was, tenant) : !fs.existsSync(path.join(root, name)) || mayInherit(tenant)) return name;
  }
}

/** Gives `results` to the tenant, unless they are known to be someone's. */
export function noteTenant(tenant: Tenant, results: string): void {
  const { dir, base } = path.parse(runFolder(results, ""));
  if (!tenantOf(dir, base)) writeFileAtomic.sync(noteOf(dir, base), JSON.stringify(tenant));
}

/** As `resultsNameOf`, and from then on the folder is the tenant's. */
export function claimResults(tenant: Tenant, place?: ResultsPlace, stored?: string): string {
  const [root, name] = [rootOf(place), resultsNameOf(tenant, place, stored)];
  const [note, was, text] = [noteOf(root, name), tenantOf(root, name), JSON.stringify(tenant)];
  try {
    fs.mkdirSync(root, { recursive: true, mode: 0o700 });
    if (!was) fs.writeFileSync(note, text, { flag: "wx" });
    else if (isSameTenant(was, tenant) || (was !== "another user" && !fs.existsSync(was.folder)))
      writeFileAtomic.sync(note, text, { fsync: false });
  } catch (error) {
    // A folder that cannot be written to is reported by the check for that.
    if (codeOf(error) !== "EEXIST" || !fs.existsSync(note)) return name;
    if (!tenantOf(root, name)) writeFileAtomic.sync(note, text, { fsync: false });
  }
  // Another may have come first in the meantime.
  return resultsNameOf(tenant, place, stored) === name ? name : claimResults(tenant, place, stored);
}

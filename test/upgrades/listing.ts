import * as fs from "node:fs";
import * as path from "node:path";
import type { Lab } from "../support/lab";
import { ok, run } from "../support/process";

/** Something in a machine's home. Its times are as the hosts' `find` prints them, and so as muster's records have them. */
export interface Entry {
  machine: string;
  /** A folder, a file, a symbolic link, or a further name of a file. */
  kind: "d" | "f" | "l" | "h";
  mode: string;
  modified: string;
  changed: string;
  name: string;
  /** Where a link leads, or the file's first name. */
  target: string;
}

const COLUMNS = ["machine", "kind", "mode", "modified", "changed", "name", "target"] as const;

const rowsIn = (text: string) => text.split("\n").flatMap((line) => (line ? [line.split("\t")] : []));

export async function listHome(lab: Lab, machine: string, isWanted: (name: string) => boolean = () => true) {
  const format = "%P\t%y\t%m\t%T@\t%C@\t%i\t%l\n";
  const { stdout } = await ok(run("find", [lab.home(machine), "-mindepth", "1", "-type", "d,f,l", "-printf", format]));
  const firstNames = new Map<string, string>();
  return rowsIn(stdout)
    .filter(([name, kind]) => isWanted(kind === "d" ? `${name}/` : name))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, kind, mode, modified, changed, inode, target]) => {
      const first = firstNames.get(inode);
      firstNames.set(inode, first ?? name);
      return { machine, kind: first ? "h" : kind, mode, modified, changed, name, target: first ?? target } as Entry;
    });
}

export const listingText = (entries: Entry[]) =>
  entries
    .map((entry) =>
      COLUMNS.map((column) => entry[column])
        .join("\t")
        .trimEnd(),
    )
    .join("\n");

export function readListing(folder: string): Entry[] {
  const file = path.join(folder, "files.txt");
  return rowsIn(fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "").map(
    ([machine, kind, mode, modified, changed, name, target]) =>
      ({ machine, kind, mode, modified, changed, name, target }) as Entry,
  );
}

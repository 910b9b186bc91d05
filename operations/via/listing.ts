import * as fs from "node:fs";
import { bytesOf, fileAt, statsAt } from "../../host/paths";

/** One thing among the controller's results. Its path and its target are strings of bytes. */
export interface Listed {
  readonly path: string;
  readonly kind: "file" | "folder" | "link";
  readonly size: number;
  /** In milliseconds. */
  readonly modified: number;
  /** Changes with what it holds, and is the same for the hard links to one file. */
  readonly stamp: string;
  readonly target?: string;
}

/** Each folder comes ahead of what is in it. Copies that are under way are left out. */
export function listFolder(folder: string, within = ""): Listed[] {
  const top = bytesOf(folder);
  const names = statsAt(`${top}/${within}`) ? fs.readdirSync(fileAt(`${top}/${within}`), "latin1") : [];
  return names.flatMap((name): Listed[] => {
    const path = `${within}${name}`;
    const stats = name.startsWith(".incoming") ? undefined : statsAt(`${top}/${path}`);
    if (!stats) return [];
    const size = stats.size;
    const modified = stats.mtimeMs;
    if (stats.isDirectory())
      return [{ path, kind: "folder", size, modified, stamp: "/" }, ...listFolder(folder, `${path}/`)];
    if (stats.isFile()) return [{ path, kind: "file", size, modified, stamp: `${stats.ino} ${size} ${modified}` }];
    const target = stats.isSymbolicLink() ? fs.readlinkSync(fileAt(`${top}/${path}`), "latin1") : undefined;
    return target === undefined ? [] : [{ path, kind: "link", size, modified, stamp: `>${target}`, target }];
  });
}

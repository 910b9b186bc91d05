// Up to format 2, a stack and a sweep have noted only their file, and not their project.
import * as fs from "node:fs";
import * as path from "node:path";
import { BROUGHT } from "../../config/overlay";
import { digest } from "../../plan/names";
import { projectOf, type Owner } from "../project/owner";

/** `setting` reads the stack's config. */
export function ownerFromFile(
  setting: (key: "file" | "runFile" | "folder" | "fileDigest") => string | undefined,
): Owner | undefined {
  const file = setting("file");
  // One that was brought here and is gone was only previewed.
  if (file === undefined || (file.endsWith(BROUGHT) && !fs.existsSync(file))) return undefined;
  const known = { id: digest(file), isEarlier: true };
  const ranIn = file === setting("runFile") ? setting("folder") : undefined;
  if (ranIn !== undefined) return { folder: ranIn, ...known };
  if (file.endsWith(BROUGHT)) return { folder: path.dirname(file), ...known };
  return { folder: projectOf(file), file, fileDigest: setting("fileDigest"), ...known };
}

export function ownerFromSnapshot(file: string, texts: Readonly<Record<string, string>> = {}): Owner {
  return { folder: projectOf(file), file, fileDigest: `d${digest(Object.values(texts)[0] ?? "")}` };
}

import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { bytesOf, fileAt } from "../../host/paths";
import { unpack } from "../../sources/joiners/archive";
import type { Report } from "../../sources/joiners/protocol";
import { Journal } from "./journal";
import { ResultsFolder } from "./results-folder";

/** Puts what a joiner has sent among the results, by the rules that hold for any host's files. */
export async function takeUpload(
  archive: Readable,
  { work, results }: { work: string; results: string },
  { name, run }: Pick<Report, "name" | "run">,
): Promise<void> {
  const staging = path.join(results, `.incoming-joined-${name}`);
  const folder = new ResultsFolder(results, Journal.of(work, { id: `upload-${name}`, name: `upload-${name}` }));
  const take = async (arrived: string, meant: string): Promise<void> => {
    const stats = fs.lstatSync(fileAt(arrived));
    if (stats.isDirectory()) {
      folder.makeFolder(meant);
      fs.chmodSync(fileAt(arrived), 0o700);
      for (const each of fs.readdirSync(fileAt(arrived), "latin1"))
        await take(`${arrived}/${each}`, `${meant}/${each}`);
    } else if (stats.isFile() || stats.isSymbolicLink()) {
      // The joiner's own outbox has kept whichever earlier versions are to be kept.
      const version = { source: meant, stamp: await stampOf(arrived, stats), meant, stay: run, isDraft: true };
      if (!folder.has(version)) await folder.put(arrived, stats, version);
    }
  };
  fs.rmSync(staging, { recursive: true, force: true });
  try {
    await unpack(archive, staging);
    await take(bytesOf(staging), `${folder.root}/${run}/${name}`);
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
    folder.commit();
  }
}

/** An archive has only whole seconds, so a version is known by its content. */
async function stampOf(file: string, stats: fs.Stats): Promise<string> {
  if (stats.isSymbolicLink()) return `>${fs.readlinkSync(fileAt(file), "latin1")}`;
  const hash = createHash("sha256");
  await pipeline(fs.createReadStream(fileAt(file)), hash);
  return hash.digest("hex");
}

import * as fs from "node:fs";
import * as path from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { call, inParallel, type Reply } from "../../host/call";
import type { Site } from "../../host/site";
import { inTurn } from "./progress";

export interface Log {
  readonly site: Site;
  /** A rank's number, or a node's key. */
  readonly name: string;
  readonly file: string;
}

/** What a log has gained. `from` is 0 where it has become shorter than the offset. */
export interface Piece<Cursor> {
  readonly cursor: Cursor;
  readonly from: number;
  readonly bytes: Buffer;
}

export function logsIn(site: Site, { records }: Reply<"list_logs">): Log[] {
  return records.all("log").map((line) => {
    const [name = "", ...rest] = line.split(" ");
    return { site, name, file: rest.join(" ") };
  });
}

/** Up to `bytes` of each log, or undefined if the host does not answer. One with no offset starts at its last `lines`. */
export async function readOn<Cursor extends { readonly file: string; readonly offset?: number }>(
  site: Site,
  cursors: readonly Cursor[],
  { bytes, lines }: { bytes: number; lines?: number },
): Promise<Piece<Cursor>[] | undefined> {
  const offsets = cursors.flatMap(({ file, offset }) => [file, String(offset ?? (lines === undefined ? 0 : ""))]);
  const sink = new PassThrough();
  const [{ status }, reply] = await Promise.all([
    call(site, "read_on", { offsets, lines, bytes }, { sink }),
    buffer(sink),
  ]);
  const pieces: Piece<Cursor>[] = [];
  for (let rest = reply, header; (header = /^more (\d+) (\d+) (\d+)\n/.exec(rest.toString("latin1", 0, 100)));) {
    const [index = 0, from = 0, count = 0] = header.slice(1).map(Number);
    const cursor = cursors[index];
    if (cursor) pieces.push({ cursor, from, bytes: rest.subarray(header[0].length, header[0].length + count) });
    rest = rest.subarray(header[0].length + count);
  }
  return status === 0 || pieces.length > 0 ? pieces : undefined;
}

const COPY_BYTES = 1 << 22;

/** Appends what the ranks have printed to the logs in a run's results. The result is the sites that have given it all. */
export function copyLogs(work: string, folder: string, sites: readonly Site[]): Promise<Site[]> {
  const copyOf = ({ name }: Log): string => path.join(folder, "logs", `rank-${name}.log`);
  const copyFrom = async (site: Site): Promise<Site[]> => {
    const listed = await call(site, "list_logs", { step: "ranks", nonce: path.basename(folder) });
    const logs = logsIn(site, listed).filter(({ name }) => /^\d+$/.test(name));
    if (listed.status !== 0) return [];
    fs.mkdirSync(path.join(folder, "logs"), { recursive: true, mode: 0o700 });
    for (let isBehind = true; isBehind;) {
      const cursors = logs.map((log) => ({
        ...log,
        offset: fs.statSync(copyOf(log), { throwIfNoEntry: false })?.size ?? 0,
      }));
      const pieces = await readOn(site, cursors, { bytes: COPY_BYTES });
      if (!pieces || pieces.some(({ cursor, from }) => from !== cursor.offset)) return [];
      for (const { cursor, bytes } of pieces) fs.appendFileSync(copyOf(cursor), bytes);
      isBehind = pieces.some(({ bytes }) => bytes.length === COPY_BYTES);
    }
    return [site];
  };
  return inTurn(
    work,
    () => undefined,
    async () => (await inParallel(sites, copyFrom)).flat(),
  );
}

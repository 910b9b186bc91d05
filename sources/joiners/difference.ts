import { existsSync } from "node:fs";
import * as path from "node:path";
import { z } from "zod";
import { COMMAND_FILE } from "../../config/job";
import type { ListenJob } from "../../store/jobs";
import { readManifest } from "../../store/source/manifest-file";
import { METADATA_FILE, publishedTree } from "../../store/source/published";
import { keptTree } from "../../store/results/kept-runs";
import { NONCE } from "./protocol";

const asked = z.object({ since: z.string().regex(NONCE), run: z.string() });

// The list of what has gone must fit one message.
const MOST_GONE = 2000;

export interface Difference {
  /** To remove first. */
  readonly gone: readonly string[];
  readonly sent: readonly string[];
}

/** Between the publish that a joiner holds and the one that it asks for. Undefined if it needs the whole tree. */
export function differenceFor({ stack, results }: ListenJob, request: unknown): Difference | undefined {
  const { data } = asked.safeParse(request);
  const manifest = readManifest(publishedTree(stack));
  if (!data || data.run !== manifest?.run) return undefined;
  const [before, now] = [data.since, data.run].map((run) => keptTree(results, run)?.listing);
  if (!before || !now) return undefined;
  const isFolder = (content: string | undefined): boolean => content === "/";
  const gone = [...before].flatMap(([entry, old]) =>
    now.has(entry) && isFolder(old) === isFolder(now.get(entry)) ? [] : [entry],
  );
  const changed = [...now].flatMap(([entry, content]) => (before.get(entry) === content ? [] : [entry]));
  const command = [path.join(manifest.cwd ?? ".", COMMAND_FILE)].filter((file) =>
    existsSync(path.join(publishedTree(stack), file)),
  );
  return gone.length > MOST_GONE ? undefined : { gone, sent: [...changed, ...command, METADATA_FILE] };
}

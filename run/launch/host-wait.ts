import { UserError } from "../../config/user-error";
import type { AWAITED, SettingsOf, Values } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { titleOf } from "../../store/history/naming";
import type { LaunchJob } from "../../store/jobs";
import { keptTree } from "../../store/results/kept-runs";
import { keptListing } from "../../store/source/kept-source";
import { isFileIn } from "../../store/source/linked-copy";
import { metadataIn, publishedTree } from "../../store/source/published";
import { secondsWaited } from "../queue/queue-place";

/** What the keeper of a run's one worker is to wait for. */
export function waitSettings({
  stack,
  results,
  runId,
  hostWait,
}: LaunchJob): Pick<SettingsOf<"start">, "number" | "waited"> & Record<"candidates" | "awaited", readonly string[]> {
  const awaited = (metadataIn(publishedTree(stack)).inputs ?? []).flatMap(({ going, ...input }) => {
    if (!going) return [];
    const before = keptListing(input.folder)?.listing;
    const now = keptTree(results, runId)?.listing;
    if (!before || !now) throw new UserError(`The source of this run or of run ${titleOf(input)} has not been kept.`);
    return assignments({
      their_folder: going.folder,
      their_nonce: input.id,
      their_title: titleOf(input),
      their_ranks: going.ranks,
      rivals: [...now].flatMap(([name, entry]) => (isFileIn(entry) && before.get(name) !== entry ? name : [])),
    } satisfies Values<typeof AWAITED>);
  });
  const { place, candidates } = hostWait ?? {};
  const waited = place && secondsWaited(place);
  return { candidates: candidates ?? [], number: place?.number, waited, awaited };
}

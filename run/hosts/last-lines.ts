import { stripVTControlCharacters } from "node:util";
import { mask } from "../../config/variables";
import { call } from "../../host/call";
import type { WaitJob } from "../../store/jobs";
import type { RankStatus } from "../lifecycle/status";

/** The end of a rank's log as plain text, with the secrets masked. */
export async function lastLines(
  { sites, run, secrets }: Pick<WaitJob, "sites" | "run" | "secrets">,
  rank: RankStatus | undefined,
  lines: number,
): Promise<string> {
  const site = sites.find(({ name }) => name === rank?.host);
  if (!site || !rank || rank.state === "unreachable") return "";
  const { stdout } = await call(site, "print_log", { nonce: run.id, rank: rank.rank, bytes: 16384, lines });
  // Of a progress bar, only the last state is worth showing. The cut comes after the mask, so it splits no secret.
  const text = stripVTControlCharacters(mask(stdout, secrets)).replace(/^.*\r(?=.)/gm, "");
  return text
    .replace(/[^\P{Cc}\n\t]/gu, "")
    .trimEnd()
    .slice(-4000);
}

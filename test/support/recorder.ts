import { readFileSync } from "node:fs";
import { eventually, FIXTURES } from "./process";

export const RECORDER = { "src/rank.sh": readFileSync(`${FIXTURES}/recorder/rank.sh`, "utf8") };

/** What a rank wrote down about itself. */
export function seenBy(lab, runId, { rank, host }) {
  return eventually(() => {
    const read = (name) => lab.read(host, `seen/${runId}/${rank}/${name}`);
    const [pid, session] = read("session").trim().split(/\s+/);
    const env = Object.fromEntries(
      read("env")
        .split("\0")
        .map((pair) => pair.split(/=(.*)/s, 2)),
    );
    return { pid, session, env, args: read("args").split("\0").slice(0, -1) };
  });
}

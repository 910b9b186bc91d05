// The one rule for how a rank and a run have ended, whoever has read the records.

export type RankState =
  "queued" | "running" | "restarting" | "recovering" | "succeeded" | "failed" | "stopped" | "unreachable";

/** How a rank has ended: by itself, `halted` by the workers since another had failed, `stopped` by the controller, `stalled`, or `lost` to a floDl run that may go on. */
export interface Exit {
  readonly rank: number;
  readonly code: number;
  readonly how: string;
  /** By its host's clock, in milliseconds. */
  readonly at: number;
}

export interface RankEnd {
  readonly state: RankState;
  readonly halted?: boolean;
  /** It has failed, and the others may finish without it. */
  readonly spared?: boolean;
  readonly stalled?: boolean;
}

/** `$EPOCHREALTIME`, or `date +%s%N`, where an older Mac leaves the N as it is. */
export function toMilliseconds(stamp: string): number {
  return Number(stamp.replace(/\D/g, "").padEnd(13, "0").slice(0, 13));
}

/** As record_exit in supervisor.sh writes them. */
export function exitsIn(lines: readonly string[]): Exit[] {
  return lines.flatMap((line) => {
    const [, rank, code, how, stamp = ""] = /^(\d+) (\d+) ([a-z]+) (\d+)/.exec(line) ?? [];
    return how ? [{ rank: Number(rank), code: Number(code), how, at: toMilliseconds(stamp) }] : [];
  });
}

export function endOf({ code, how }: Pick<Exit, "code" | "how">): RankEnd {
  if (how === "stalled") return { state: "failed", stalled: true };
  if (how === "lost") return { state: "failed", spared: true };
  return { state: how !== "exited" ? "stopped" : code === 0 ? "succeeded" : "failed", halted: how === "halted" };
}

/** `isLost` if the workers have given up on a host. */
export function outcomeOf(ranks: readonly RankEnd[], isLost = false): RankState {
  const goesOn = ranks.some(({ state }) => state === "running");
  const worst = (["failed", "restarting", "unreachable", "queued", "running", "stopped"] as const).find((state) =>
    ranks.some((rank) => rank.state === state && !(goesOn && rank.spared)),
  );
  // Where a host was given up and all ranks have succeeded, only the board was out of reach.
  if (worst === undefined) return "succeeded";
  // Ranks are halted only when one has failed or a host is lost, perhaps where we cannot see.
  return isLost || ranks.some(({ halted }) => halted) ? "failed" : worst;
}

/**
 * Each host that has given up names the one that it missed. One that is cut off misses the first worker's, and that
 * one, if it is cut off, misses any. So the host that most others name is the one, and in a tie not the first worker's.
 */
export function blamedHost(named: ReadonlyMap<string, string>, first: string | undefined): string | undefined {
  const votes = (host: string): number => [...named.values()].filter((each) => each === host).length;
  return [...named.values()].sort((a, b) => votes(b) - votes(a) || Number(a === first) - Number(b === first))[0];
}

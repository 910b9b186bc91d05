import { plural, timeText } from "../../config/amounts";
import { groupBy, inOrder } from "../../plan/collections";
import { capitalised, listed } from "../../plan/host-list";
import { paint, withBar } from "./screen";
import type { Task, Tasks } from "./tasks";

// The lines that a terminal shows of an operation.

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
// The command that was typed, and the cursor's line, stay in sight.
const SPARE_LINES = 3;
const WIDEST_NAME = 24;

interface Row {
  readonly mark: string;
  readonly host: string;
  /** Hosts are counted by this once they no longer fit. */
  readonly state: string;
  readonly milliseconds: number;
  readonly doing?: string;
}

export function spinner(now: number): string {
  return paint("cyan", SPINNER.charAt(Math.floor(now / 100) % SPINNER.length));
}

export function elapsed(milliseconds: number): string {
  return timeText(Math.round(milliseconds / 1000));
}

function described(state: string, doing: string | undefined): string {
  if (doing === undefined) return state;
  return withBar(doing) === doing ? `${state}: ${doing}` : withBar(doing);
}

function linesOf(rows: readonly Row[], room: number): string[] {
  if (rows.length <= room) {
    const width = Math.min(WIDEST_NAME, Math.max(0, ...rows.map(({ host }) => host.length)));
    return rows
      .toSorted((a, b) => inOrder(a.host, b.host))
      .map(
        (row) =>
          `${row.mark} ${row.host.padEnd(width)} ${elapsed(row.milliseconds).padStart(6)}  ${described(row.state, row.doing)}`,
      );
  }
  return [...groupBy(rows, ({ state }) => state)].map(([state, same]) => {
    const [{ mark, milliseconds }] = same.toSorted((a, b) => b.milliseconds - a.milliseconds) as [Row];
    return `${mark} ${plural(same.length, "host")} ${state}, ${elapsed(milliseconds)}: ${listed(same.map(({ host }) => host))}`;
  });
}

/** `rest` is the state of a host that no step is at work on. */
function rowsOf(
  { hosts, running }: Tasks,
  now: number,
  rest: (lastPhase: string) => Pick<Row, "mark" | "state">,
): Row[] {
  const byHost = groupBy(running.values(), ({ host }) => host);
  return [...hosts].map(([host, { milliseconds, hasFailed, lastPhase }]): Row => {
    const [task] = byHost.get(host) ?? [];
    if (task) return { host, mark: spinner(now), state: task.phase, milliseconds: now - task.since, doing: task.doing };
    return { host, milliseconds, ...(hasFailed ? { mark: paint("red", "✗"), state: "failed" } : rest(lastPhase)) };
  });
}

export function liveFrame(tasks: Tasks, now: number, height: number): string[] {
  const ofStack = [...tasks.running.values()].filter(({ host }) => host === undefined);
  const shared = [...groupBy(ofStack, ({ phase }) => phase).values()].map((same) => {
    const [{ phase, doing, since }] = same as [Task];
    return `${spinner(now)} ${described(capitalised(phase), doing)}, ${elapsed(now - since)}`;
  });
  const room = Math.max(1, height - SPARE_LINES);
  const rows = rowsOf(tasks, now, () => ({ mark: "·", state: "waiting" }));
  return [...linesOf(rows, room - shared.length), ...shared].slice(-room);
}

/** What stays on the screen. After a failure that is only the hosts that have failed. */
export function lastFrame(tasks: Tasks, now: number, height: number, succeeded: boolean): string[] {
  const state = (lastPhase: string): string => (/^(cleaning|ending)/.test(lastPhase) ? "clean" : "ready");
  const rows = rowsOf(tasks, now, (lastPhase) => ({ mark: paint("green", "✓"), state: state(lastPhase) }));
  return linesOf(succeeded ? rows : rows.filter((row) => row.state === "failed"), height - SPARE_LINES);
}

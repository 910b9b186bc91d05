import { styleText } from "node:util";
import { narrationIn } from "../../host/narration";

/** The last lines of a terminal's stderr, which are drawn again and again. */
export interface Screen {
  readonly height: number;
  /** Each line is cut to the window's width. */
  draw(lines: readonly string[]): void;
  /** Leaves these lines behind, and draws below them from then on. */
  leave(lines: readonly string[]): void;
}

/** Undefined in a pipe, and where the cursor cannot move. */
export async function openScreen(): Promise<Screen | undefined> {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === "dumb") return undefined;
  // A command in a pipe is spared the time that these take to load.
  const [{ createLogUpdate }, { default: truncate }] = await Promise.all([
    import("log-update"),
    import("cli-truncate"),
  ]);
  // A terminal that nobody has given a size reports 0.
  stderr.columns ||= 80;
  stderr.rows ||= 24;
  const update = createLogUpdate(stderr, { showCursor: true });
  const fitted = (lines: readonly string[]): string =>
    lines.map((line) => truncate(line, stderr.columns - 1)).join("\n");
  return {
    get height() {
      return stderr.rows;
    },
    draw: (lines) => update(fitted(lines)),
    leave(lines) {
      update.clear();
      if (lines.length > 0) stderr.write(`${fitted(lines)}\n`);
    },
  };
}

export function paint(style: "green" | "red" | "yellow" | "cyan", text: string): string {
  return process.stderr.isTTY && process.stderr.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}

const BAR_CELLS = 16;

/** A text that ends in a percentage gets a bar ahead of it, where a narrow window does not cut it off. */
export function withBar(text: string): string {
  const [, what, percent] = /^(.*) \((\d+)%\)$/.exec(text) ?? [];
  if (what === undefined) return text;
  const full = Math.round((Math.min(100, Number(percent)) / 100) * BAR_CELLS);
  return `${"█".repeat(full)}${"░".repeat(BAR_CELLS - full)} ${String(percent)}% ${what}`;
}

/** For a copy outside any operation. What it narrates is a bar on a terminal, and lines in a pipe unless it `isQuiet`. */
export async function withCopyBar<T>(work: (tell: (line: string) => void) => Promise<T>, isQuiet = false): Promise<T> {
  const screen = await openScreen();
  return work((line) => {
    const narration = narrationIn(line);
    if (narration !== undefined && screen) return screen.draw([withBar(narration)]);
    if (narration !== undefined && isQuiet) return;
    screen?.leave([]);
    console.error(narration ?? line);
  }).finally(() => screen?.leave([]));
}

// A step's stderr has news, which the user is to read, and narration, which its next line makes stale. As in progress.sh.

const MARK = "... ";

export function asNarration(text: string): string {
  return MARK + text;
}

export function narrate(text: string): void {
  console.error(asNarration(text));
}

/** Undefined for news. */
export function narrationIn(line: string): string | undefined {
  return line.startsWith(MARK) ? line.slice(MARK.length) : undefined;
}

import { audience, describeFix, type Remedy } from "./advice";
import { UserError } from "./user-error";

/** A line of a file. What was written in code has line 0. */
export interface Place {
  readonly file: string;
  readonly line: number;
}

/** Something wrong or doubtful in a file, and what to do about it. */
export interface Problem extends Place {
  readonly message: string;
  readonly fix: string | Remedy;
  /** The host on which it was found. */
  readonly host?: string;
}

/** Bad input, found before any machine was touched. */
export class InputError extends UserError {
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[] | string) {
    super(typeof problems === "string" ? problems : formatProblems(problems));
    this.problems = typeof problems === "string" ? [] : problems;
  }
}

const MOST_SHOWN = 100;

export function problemAt(place: Place, message: string, fix: Problem["fix"]): Problem {
  return { file: place.file, line: place.line, message, fix };
}

function describePlace({ file, line }: Place): string {
  return file === audience().optionsFile ? "" : `${file}${line > 0 ? `:${line}` : ""}: `;
}

/** Another stack holds the GPUs, so it will pass by itself. */
export function isAboutHeldGpus({ fix }: Problem): boolean {
  return typeof fix !== "string" && fix.kind === "GPUs held";
}

export function formatProblems(problems: readonly Problem[]): string {
  const sorted = problems.toSorted((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  // A mistake under a YAML anchor is found once for each use.
  const lines = [
    ...new Set(sorted.map((each) => `${describePlace(each)}${each.message}\n  fix: ${describeFix(each.fix)}`)),
  ];
  const hidden = lines.length - MOST_SHOWN;
  return [...lines.slice(0, MOST_SHOWN), ...(hidden > 0 ? [`and ${hidden} more`] : [])].join("\n");
}

/** A value as it appears in a message: quoted, on one line and short. */
export function shown(value: unknown): string {
  const text = JSON.stringify(value ?? null);
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

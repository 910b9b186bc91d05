export type Values = Readonly<Record<string, string | undefined>>;

export interface Expansion {
  readonly text: string;
  /** Names that have no value. Their `${NAME}` is still in `text`. */
  readonly unset: readonly string[];
}

const REFERENCE = /\$\$\{|\$\{([^{}]*)\}/g;

// Masking these would garble paths and messages, and would hide nothing.
const PUBLIC_NAMES = new Set(["USER", "LOGNAME", "HOME", "PWD", "PATH", "HOSTNAME", "SHELL", "LANG"]);
const SHORTEST_MASKED = 6;

/** The values of `${NAME}`. */
export class Variables {
  // Private at run time too, so that printing a loaded file cannot show the environment.
  readonly #values: ReadonlyMap<string, string | undefined>;

  constructor(values: Values) {
    this.#values = new Map(Object.entries(values));
  }

  /** One pass: a value is never expanded again. */
  expand(typed: string): Expansion {
    const unset: string[] = [];
    const text = typed.replace(REFERENCE, (reference: string, name: string | undefined) => {
      if (name === undefined) return "${";
      const value = this.#values.get(name);
      if (value === undefined) unset.push(name);
      return value ?? reference;
    });
    return { text, unset };
  }

  expandEach(typed: Readonly<Record<string, string>>): Record<string, string> {
    return Object.fromEntries(Object.entries(typed).map(([name, value]) => [name, this.expand(value).text]));
  }

  /** The names and values that expanding `typed` brings in. */
  usedBy(typed: readonly string[]): Map<string, string> {
    const used = new Map<string, string>();
    for (const [, name] of typed.flatMap((text) => [...text.matchAll(REFERENCE)])) {
      const value = name === undefined ? undefined : this.#values.get(name);
      if (name !== undefined && value !== undefined) used.set(name, value);
    }
    return used;
  }

  /** The text to mask in the output of whatever runs with `typed`, longest first. */
  secretsOf(typed: readonly string[]): string[] {
    const lines = [...this.usedBy(typed)].flatMap(([name, value]) => (PUBLIC_NAMES.has(name) ? [] : value.split("\n")));
    return [...new Set(lines)].filter((line) => line.length >= SHORTEST_MASKED).sort((a, b) => b.length - a.length);
  }
}

export function mask(text: string, secrets: readonly string[]): string {
  return secrets.reduce((masked, secret) => masked.replaceAll(secret, "[secret]"), text);
}

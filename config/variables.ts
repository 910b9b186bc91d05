export type Values = Readonly<Record<string, string | undefined>>;

export interface Expansion {
  readonly text: string;
  /** Names that have no value. Their `${NAME}` is still in `text`. */
  readonly unset: readonly string[];
}

const REFERENCE = /\$\$\{|\$\{([^{}]*)\}/g;
const OF_HOST = /^host:([A-Za-z_]\w*-?)$/;

/** What muster gives a rank, and so what only its host can fill in. */
export const GIVEN_TO_RANKS =
  /^(MUSTER_(OUTPUT_DIR|CHECKPOINT_DIR|DATA_PATH|RUN_ID|NODE_(RANK|COUNT|ADDRESSES)|DEVICE_COUNT|WORLD_SIZE|HOSTFILE)|(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT))$/;

/** Text that its host is to leave as it is. There `${host:}` stands for `$`; see fill_in in environment.sh. */
export function asText(text: string): string {
  return text.replaceAll("${host:", () => "${host:}{host:");
}

// Masking these would garble paths and messages, and would hide nothing.
const PUBLIC_NAMES = new Set(["USER", "LOGNAME", "HOME", "PWD", "PATH", "HOSTNAME", "SHELL", "LANG"]);
const SHORTEST_MASKED = 6;

const CREDENTIAL =
  /(SECRET|PASSW(OR)?D|PASSPHRASE|(API|ACCESS|PRIVATE|SSH|LICENSE)_?KEY|(TOKEN|(^|_)(PASS|PAT|AUTH|CREDS?|CREDENTIALS?))_?\d*$)/i;
const OF_A_TOKENIZER = /(^|_)(BOS|EOS|PAD|UNK|SEP|CLS|MASK|STOP|SPECIAL)_TOKEN$/i;

/** Its name says that it is a credential, and does not choose what runs. */
function isCredential(name: string): boolean {
  return CREDENTIAL.test(name) && !OF_A_TOKENIZER.test(name);
}

/** It says who has typed the command, and where. */
function isOfSession(name: string): boolean {
  return PUBLIC_NAMES.has(name) || /^(SSH_\w+|XDG_\w+|TERM|DISPLAY|TMPDIR|OLDPWD|\w+_proxy)$/i.test(name);
}

/** Whether another value of it asks for another run. */
export function choosesWhatRuns(reference: string): boolean {
  const name = withoutDefault(reference);
  return !isCredential(name) && !isOfSession(name);
}

export function withoutDefault(name: string): string {
  return name.replace(/:?-.*/s, "");
}

/** What each `${NAME}` or `${NAME-DEFAULT}` has between its braces, sorted. */
export function namesIn(typed: readonly string[]): string[] {
  const names = typed.flatMap((text) => [...text.matchAll(REFERENCE)].map(([, name = ""]) => name));
  return [...new Set(names)].filter((name) => /^[A-Za-z_]\w*$/.test(withoutDefault(name))).sort();
}

/** The `chosen` values under each name that `typed` has for them. Other `${NAME-DEFAULT}` are the host's to fill in. */
export function inEveryForm(chosen: Values, typed: readonly string[]): Record<string, string> {
  const pairs = namesIn(typed).flatMap((form) => {
    const value = chosen[withoutDefault(form)];
    return value === undefined ? [] : [[form, value || (/^\w+:-(.*)/s.exec(form)?.[1] ?? "")] as const];
  });
  return Object.fromEntries(pairs);
}

/** The values of `${NAME}`. */
export class Variables {
  // Private at run time too, so that printing a loaded file cannot show the environment.
  readonly #values: ReadonlyMap<string, string | undefined>;

  constructor(values: Values) {
    this.#values = new Map(Object.entries(values));
  }

  /** One pass: a value is never expanded again. `${host:NAME}` is left for the host's shell, as `${NAME}`. */
  expand(typed: string): Expansion {
    const unset: string[] = [];
    const text = typed.replace(REFERENCE, (reference: string, name: string | undefined) => {
      if (name === undefined) return "${";
      const value = this.#values.get(name);
      if (value === undefined) unset.push(name);
      return value ?? reference.replace(/^\$\{host:(?=\w+-?\}$)/, () => "${");
    });
    return { text, unset };
  }

  /** As `expand`, for what a rank is given with no shell in between. The result has `${host:NAME}` for the host to fill in. */
  expandForRank(typed: string): Expansion {
    const unset: string[] = [];
    let text = "";
    let from = 0;
    const takeUpTo = (end: number): void => {
      const part = this.expand(typed.slice(from, end));
      text += asText(part.text);
      unset.push(...part.unset);
    };
    for (const { 0: reference, 1: name = "", index } of typed.matchAll(REFERENCE)) {
      const isRanks = GIVEN_TO_RANKS.test(name) && this.#values.get(name) === undefined;
      const ofHost = isRanks ? name : OF_HOST.exec(name)?.[1];
      if (ofHost === undefined) continue;
      takeUpTo(index);
      text = `${text}\${host:${ofHost}}`;
      from = index + reference.length;
    }
    takeUpTo(typed.length);
    return { text, unset };
  }

  expandEach(typed: Readonly<Record<string, string>>): Record<string, string> {
    return Object.fromEntries(Object.entries(typed).map(([name, value]) => [name, this.expandForRank(value).text]));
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

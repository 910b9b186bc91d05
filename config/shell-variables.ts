// Which variables a piece of shell counts on being given. It is no parser: in doubt, it takes one not to be needed.

export interface Reference {
  readonly name: string;
  /** As it is written, and where. */
  readonly text: string;
  readonly index: number;
  /** It is in single quotes or the like, so the shell leaves it to some other program. */
  readonly isQuoted: boolean;
}

export interface ShellVariables {
  /** To variables that it neither assigns nor tests. */
  readonly references: readonly Reference[];
  /** The files that it reads with `source`. */
  readonly sourced: readonly string[];
  /** It may assign any variable, as with `eval`. */
  readonly isOpaque: boolean;
}

interface Word {
  readonly text: string;
  readonly index: number;
}

const TOKEN =
  /#.*|<<<|<<-?[ \t]*(['"\\]?)([\w-]+)['"]?|\d*[<>]&[\d-]|&>|([;&|()`\n])|\\\n|((?:\\.|'[^']*'|"(?:\\[^]|[^"\\])*"|[^\s;&|()`'"\\<])+)/g;
const QUOTATION = /\\.|'[^']*'|"(?:\\[^]|[^"\\])*"|[^\\'"]+/g;
const REFERENCE = /\\[^$]|\\\$(?!\{)|\$\$\{?|\$\{(?:host:)?([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)/g;
const ASSIGNMENT = /^["']?([A-Za-z_]\w*)(?:\[.*\])?\+?=/;
const KEYWORD = /^(if|then|elif|else|while|until|do|time|builtin|command|[{!])$/;
const ASSIGNS_ITS_WORDS = /^(export|declare|typeset|local|readonly|let|read|mapfile|readarray|getopts|coproc|wait)$/;
const ASSIGNS_ANY = /^(eval|conda|mamba|micromamba|module|ml|spack|nvm)$/;
const OF_THE_SHELL = /^(_|BASH\w*|PIPESTATUS|REPLY|OPTARG|MAPFILE|FUNCNAME|OLDPWD|COPROC\w*)$/;

/** Its simple commands, and the bodies of its here-documents. */
function split(script: string): { commands: Word[][]; documents: (Word & { isQuoted: boolean })[] } {
  const commands: Word[][] = [[]];
  const documents: (Word & { isQuoted: boolean })[] = [];
  const awaited: { end: string; isQuoted: boolean }[] = [];
  const tokens = new RegExp(TOKEN);
  for (let token; (token = tokens.exec(script));) {
    const [, quote, end, separator, text] = token;
    if (end) awaited.push({ end, isQuoted: quote !== "" });
    if (text) commands.at(-1)?.push({ text, index: token.index });
    if (separator) commands.push([]);
    for (const { end, isQuoted } of separator === "\n" ? awaited.splice(0) : []) {
      const index = tokens.lastIndex;
      const length = script.slice(index).search(new RegExp(`^\\t*${end}$`, "m"));
      if (length < 0) continue;
      documents.push({ text: script.slice(index, index + length), index, isQuoted });
      tokens.lastIndex += length;
    }
  }
  return { commands, documents };
}

function referencesIn({ text, index }: Word, isQuoted: boolean): Reference[] {
  return [...text.matchAll(REFERENCE)].flatMap((found) => {
    const name = found[1] ?? (isQuoted ? undefined : found[2]);
    return name ? { name, text: found[0], index: index + found.index, isQuoted } : [];
  });
}

function partsOf(word: Word): Word[] {
  return [...word.text.matchAll(QUOTATION)].map((part) => ({ text: part[0], index: word.index + part.index }));
}

/** `NAME=$NAME` only passes a value on. */
function assignedBy({ text }: Word): string[] {
  const name = ASSIGNMENT.exec(text)?.[1];
  return name && text.replace(/["{}]/g, "") !== `${name}=$${name}` ? [name] : [];
}

/** What one simple command does to variables. */
function effectOf(command: readonly Word[]): { names: string[]; sourced?: string; isOpaque?: boolean } {
  const words = command.slice(
    Math.max(
      0,
      command.findIndex(({ text }) => !KEYWORD.test(text)),
    ),
  );
  const start = words.findIndex(({ text }) => !ASSIGNMENT.test(text));
  if (start < 0) return { names: words.flatMap(assignedBy) };
  const [program = "", ...rest] = words.slice(start).map(({ text }) => text);
  const after = (option: RegExp): string[] => rest.filter((_, index) => option.test(rest[index - 1] ?? ""));
  if (program === "source" || program === ".") {
    const file = rest[0]?.replace(/^(["'])(.*)\1$/, "$2") ?? "";
    return /^[\w~./+-]+$/.test(file) ? { names: [], sourced: file } : { names: [], isOpaque: true };
  }
  if (program === "for" || program === "select") return { names: rest.slice(0, 1) };
  if (program === "printf") return { names: after(/^-v$/) };
  if (!ASSIGNS_ITS_WORDS.test(program)) return { names: [], isOpaque: ASSIGNS_ANY.test(program) };
  const isExport = program === "export";
  return {
    names: words
      .slice(start + 1)
      .flatMap((word) => (isExport || word.text.includes("=") ? assignedBy(word) : word.text)),
    isOpaque: program !== "read" && rest.some((word) => /^"?\$/.test(word)),
  };
}

/** Also in what it has in quotes, which may be a script for another shell. */
function namesAssignedIn(script: string): string[] {
  const { commands } = split(script);
  const inner = commands
    .flat()
    .flatMap(partsOf)
    .filter(({ text }) => /^["'].*\s/s.test(text));
  return [
    ...commands.flatMap((command) => effectOf(command).names),
    ...inner.flatMap(({ text }) => namesAssignedIn(text.slice(1, -1))),
  ];
}

/** Those that it gives a default, asks after or calculates, and those that it extends, as in `PATH=$PATH:bin`. */
function namesProvidedFor(script: string): string[] {
  const sums = [...script.matchAll(/\(\(.*?\)\)/g)].map(([sum]) => sum).join(" ");
  return [
    ...script.matchAll(/\$\{(?:host:)?(\w+):?[-=+]/g),
    ...script.matchAll(/(?:\[|\btest|&&|\|\||!|-[ao]) +-[nzv] +"?\$?\{?(\w+)/g),
    ...script.matchAll(/\b(\w+)=\S*(?::"?\$\{?\1\b|\$\{?\1\}?"?:)/g),
    ...sums.matchAll(/(\w+) *(?:[-+*/]?=(?!=)|\+\+|--)/g),
  ].map(([, name = ""]) => name);
}

export function variablesOfShell(script: string): ShellVariables {
  const { commands, documents } = split(script);
  const effects = commands.map(effectOf);
  const known = new Set([...namesAssignedIn(script), ...namesProvidedFor(script)]);
  const inWords = commands.flatMap((command) => {
    const isTest = /^(\[\[?|test|case)$/.test(command.find(({ text }) => !KEYWORD.test(text))?.text ?? "");
    // `NAME=VALUE program` gives it to the program, and not to the words that follow.
    const handedOn = command.flatMap(assignedBy);
    // Single quotes within double ones may be those of a command substitution.
    const all = command.flatMap(partsOf).flatMap((part) => referencesIn(part, part.text.includes("'")));
    return all.filter(
      ({ name, text, isQuoted }) => !(isQuoted && handedOn.includes(name)) && !(isTest && !text.includes("{")),
    );
  });
  const references = [...inWords, ...documents.flatMap((document) => referencesIn(document, document.isQuoted))];
  const isDefault = ({ index }: Reference): boolean => /\$\{[^{}]*$/.test(script.slice(0, index));
  return {
    references: references
      .filter((each) => !known.has(each.name) && !OF_THE_SHELL.test(each.name) && !isDefault(each))
      .sort((a, b) => a.index - b.index),
    sourced: effects.flatMap(({ sourced }) => sourced ?? []),
    isOpaque: effects.some(({ isOpaque }) => isOpaque),
  };
}

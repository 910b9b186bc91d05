// Which variables a piece of shell counts on being given. In doubt, it takes one not to be needed.
import { forEachChild, parse, type Assignment, type Command, type SyntaxNode } from "unbash";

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

const LIVE = /^\$(?:\{(?:host:)?([A-Za-z_]\w*)\}|([A-Za-z_]\w*))$/;
const QUOTED = /(?<!\$)\$\{(?:host:)?([A-Za-z_]\w*)\}/g;
const WITH_DEFAULT = /^\$\{(?:host:)?(\w+):?[-=+]/;
const ASKED_AFTER = /(?:^|\s)-[nzv] +"?\$?\{?(\w+)/g;
const CALCULATED = /(\w+) *(?:[-+*/]?=(?!=)|\+\+|--)/g;
const TESTS = /^(\[|test)$/;
const ASSIGNS_ITS_WORDS = /^(export|declare|typeset|local|readonly|let|read|mapfile|readarray|getopts|wait)$/;
const ASSIGNS_ANY = /^(eval|conda|mamba|micromamba|module|ml|spack|nvm)$/;
const OF_THE_SHELL = /^(_|BASH\w*|PIPESTATUS|REPLY|OPTARG|MAPFILE|FUNCNAME|OLDPWD|COPROC\w*)$/;

/** `NAME=$NAME` gives the variable nothing. */
function passesOn({ name, value }: Assignment): boolean {
  return value.type === "Word" && value.text.replace(/["{}]/g, "") === `$${name}`;
}

/** As in `PATH=$PATH:bin`. */
function extendsItself(assignment: Assignment): boolean {
  return !passesOn(assignment) && new RegExp(`\\$\\{?${assignment.name}\\b`).test(assignment.text);
}

interface Context {
  /** A test may well ask about a variable that is unset. */
  readonly isTest?: boolean;
  /** `NAME=VALUE program` gives these to the program, and not to the words that follow. */
  readonly handedOn?: readonly string[];
}

class Reading {
  readonly provided = new Set<string>();
  readonly sourced: string[] = [];
  isOpaque = false;
  private readonly handedOn = new Set<string>();
  private readonly found: (Reference & { isBesideAssignment?: boolean })[] = [];

  constructor(private readonly script: string) {
    this.visit(parse(script), {});
  }

  get references(): Reference[] {
    return this.found
      .filter(({ name }) => !this.provided.has(name) && !OF_THE_SHELL.test(name))
      .filter(({ name, isBesideAssignment }) => isBesideAssignment === true || !this.handedOn.has(name))
      .sort((a, b) => a.index - b.index);
  }

  private visit(node: SyntaxNode, context: Context): void {
    const inner = this.take(node, context);
    if (inner) forEachChild(node, (child) => this.visit(child, inner));
  }

  /** The result is the context of the node's children. Without one they are passed over. */
  private take(node: SyntaxNode, context: Context): Context | undefined {
    const text = this.script.slice(node.pos, node.end);
    // Within backticks that have escapes, the positions are those of another text.
    if (node.type === "Script") return node.source === undefined ? { handedOn: context.handedOn } : undefined;
    if (node.type === "SimpleExpansion" || node.type === "ParameterExpansion") {
      this.takeExpansion(text, node.pos, context);
      return undefined;
    }
    if (node.type === "Command") return this.takeCommand(node, text);
    if (node.type === "SingleQuoted" || (node.type === "HereDocBody" && !node.parts)) this.takeQuoted(text, node.pos);
    if (node.type === "SingleQuoted" || node.type === "DoubleQuoted") this.takeInnerScript(text.slice(1, -1));
    if (node.type === "For" || node.type === "Select") this.provided.add(node.name.text);
    if (node.type === "ArithmeticBinary" || node.type === "ArithmeticUnary") this.provide(text, CALCULATED);
    if (node.type === "TestCommand") this.provide(text, ASKED_AFTER);
    return node.type === "TestCommand" || node.type === "Case" ? { isTest: true } : context;
  }

  private provide(text: string, pattern: RegExp): void {
    for (const [, name = ""] of text.matchAll(pattern)) this.provided.add(name);
  }

  private takeExpansion(text: string, index: number, { isTest, handedOn }: Context): void {
    const [, defaulted] = WITH_DEFAULT.exec(text) ?? [];
    if (defaulted) this.provided.add(defaulted);
    const [, braced, bare] = LIVE.exec(text) ?? [];
    const name = braced ?? (isTest ? undefined : bare);
    if (name) this.found.push({ name, text, index, isQuoted: false, isBesideAssignment: handedOn?.includes(name) });
  }

  /** muster fills in a `${NAME}` there too. */
  private takeQuoted(text: string, start: number): void {
    for (const { 0: reference, 1: name = "", index } of text.matchAll(QUOTED))
      this.found.push({ name, text: reference, index: start + index, isQuoted: true });
  }

  /** What is in quotes may be a script for another shell. */
  private takeInnerScript(text: string): void {
    if (text.includes("$") && /\s/.test(text)) for (const name of new Reading(text).provided) this.provided.add(name);
  }

  private takeCommand({ name, prefix, args }: Command, text: string): Context {
    const assignments = [...prefix, ...args].filter((each) => each.type === "Assignment");
    const given = assignments.filter((each) => !passesOn(each));
    const isHandedOn = (each: Assignment): boolean =>
      name !== undefined && prefix.includes(each) && !extendsItself(each);
    for (const each of given) (isHandedOn(each) ? this.handedOn : this.provided).add(each.name);

    const all = [name, ...args].flatMap((word) => (word?.type === "Word" ? word.text : []));
    const [program = "", ...words] = /^(builtin|command)$/.test(all[0] ?? "") ? all.slice(1) : all;
    if (program === "source" || program === ".") this.takeSourced(words[0] ?? "");
    if (program === "printf" && words[0] === "-v") this.provided.add(words[1] ?? "");
    if (TESTS.test(program)) this.provide(text, ASKED_AFTER);
    if (ASSIGNS_ANY.test(program)) this.isOpaque = true;
    if (ASSIGNS_ITS_WORDS.test(program)) {
      for (const word of words) if (program !== "export" || word.includes("=")) this.provide(word, /^["']?(\w+)/g);
      if (program !== "read" && words.some((word) => /^"?[$`]/.test(word))) this.isOpaque = true;
    }
    return { isTest: TESTS.test(program), handedOn: given.filter(isHandedOn).map((each) => each.name) };
  }

  private takeSourced(word: string): void {
    const file = word.replace(/^(["'])(.*)\1$/, "$2");
    if (/^[\w~./+-]+$/.test(file)) this.sourced.push(file);
    else this.isOpaque = true;
  }
}

export function variablesOfShell(script: string): ShellVariables {
  const { references, sourced, isOpaque } = new Reading(script);
  return { references, sourced, isOpaque };
}

import { readFileSync, statSync } from "node:fs";
import * as yaml from "yaml";
import { LIMITS } from "./limits";
import { InputError, problemAt, type Place, type Problem } from "./problems";
import { messageOf } from "./user-error";

/**
 * YAML with its line numbers. Scalars stay as typed, and each key's schema decides what the text means.
 * So `1.10` or `no` reaches a rank unchanged, and `${N}` can stand for a number.
 */
export type Node = ScalarNode | ListNode | MapNode;

export interface ScalarNode extends Place {
  readonly kind: "scalar";
  readonly text: string;
  readonly quoted: boolean;
}

export interface ListNode extends Place {
  readonly kind: "list";
  readonly items: readonly Node[];
}

export interface MapNode extends Place {
  readonly kind: "map";
  readonly entries: ReadonlyMap<string, Entry>;
}

export interface Entry extends Place {
  readonly value: Node;
  /** The line of an earlier use of the same key in the same mapping. */
  readonly repeats?: number;
}

export type Path = readonly (string | number)[];

export function isNull(node: Node): boolean {
  return node.kind === "scalar" && !node.quoted && /^(|~|null|Null|NULL)$/.test(node.text);
}

export function nodeAt(root: Node, path: Path): Node | undefined {
  return path.reduce<Node | undefined>(
    (node, key) => (node?.kind === "map" ? node.entries.get(String(key))?.value : undefined),
    root,
  );
}

/** The place of `path`, or of its nearest ancestor that the file has. */
export function placeOf(root: Node, path: Path): Place {
  let node: Node = root;
  let place: Place = root;
  for (const step of path) {
    const entry = node.kind === "map" ? node.entries.get(String(step)) : undefined;
    const item: Node | undefined = node.kind === "list" ? node.items[Number(step)] : entry?.value;
    if (!item) break;
    node = item;
    place = entry ?? item;
  }
  return { file: place.file, line: place.line };
}

export function readDocument(file: string): MapNode {
  return parseDocument(readText(file), file);
}

export function readText(file: string): string {
  const refuse = (message: string, fix: string): never => {
    throw new InputError([problemAt({ file, line: 1 }, message, fix)]);
  };
  let bytes: Buffer;
  try {
    const stats = statSync(file);
    if (!stats.isFile()) throw new Error("it is not a file");
    if (stats.size > LIMITS.fileBytes) throw new Error(`it is larger than the limit of ${LIMITS.fileBytes} bytes`);
    bytes = readFileSync(file);
  } catch (error) {
    return refuse(`cannot be read: ${messageOf(error)}`, "give the path of a cluster's YAML file");
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return refuse("the file is not UTF-8 text", "save it with the UTF-8 encoding");
  }
}

export function parseDocument(source: string, file: string): MapNode {
  const text = source.replace(/\r\n?/g, "\n");
  const lines = new yaml.LineCounter();
  const placeAt = (offset: number): Place => ({ file, line: Math.max(1, lines.linePos(offset).line) });
  refuseLookalikes(text, file);
  refuseDense(text, file);

  const composer = new yaml.Composer({ schema: "failsafe", uniqueKeys: false });
  const documents = [...composer.compose(boundedTokens(text, lines, placeAt))];
  const faults = documents.flatMap((d) => [...d.errors, ...d.warnings.filter(isUnknownTag)]);
  if (faults.length > 0) throw new InputError(syntaxProblems(faults, text, placeAt));

  const [root, second] = documents.map((d) => new Converter(placeAt).convert(d.contents, 0)).filter((n) => !isNull(n));
  if (second) throw new InputError([problemAt(second, "a second YAML document starts here", "remove the --- above")]);
  if (root?.kind === "map") return root;
  const message = root ? "the file is not a mapping of keys to values" : "the file is empty";
  throw new InputError([problemAt(root ?? { file, line: 1 }, message, "start from a file in examples/")]);
}

/** The parser's tokens, cut short when a file is too deep. */
function* boundedTokens(
  text: string,
  lines: yaml.LineCounter,
  placeAt: (offset: number) => Place,
): Generator<yaml.CST.Token> {
  const parser = new yaml.Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new yaml.Lexer().lex(text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > LIMITS.nesting) throw tooDeep(placeAt(parser.offset));
  }
  yield* parser.end();
}

function refuseDense(text: string, file: string): void {
  const tokens = new yaml.Lexer().lex(text);
  for (let count = 0; !tokens.next().done; count++) {
    if (count < LIMITS.tokens) continue;
    const message = `the file has more than the limit of ${LIMITS.tokens} YAML tokens`;
    throw new InputError([problemAt({ file, line: 1 }, message, "keep data out of the cluster file")]);
  }
}

function tooDeep(place: Place): InputError {
  return new InputError([problemAt(place, `nesting is deeper than the limit of ${LIMITS.nesting}`, "flatten it")]);
}

/** YAML takes these for part of a key, which silently changes the file's structure. */
function refuseLookalikes(text: string, file: string): void {
  const problems = text.split("\n").flatMap((content, index) => {
    const place = { file, line: index + 1 };
    if (content.includes("\0"))
      return [problemAt(place, "the file is not UTF-8 text", "save it with the UTF-8 encoding")];
    const odd = /^[ \t]*(?:-|[\w-]+:)?[ \t]*([\u00a0\u2000-\u200b\u202f\u3000\ufeff])/.exec(content)?.[1];
    if (odd === undefined) return [];
    const code = odd.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
    return [problemAt(place, `U+${code} looks like a space but is not one`, "retype it as an ordinary space")];
  });
  if (problems.length > 0) throw new InputError(problems);
}

function isUnknownTag(warning: yaml.YAMLWarning): boolean {
  return warning.code === "TAG_RESOLVE_FAILED" && !/tag:yaml.org,2002:(int|float|bool|null)$/.test(warning.message);
}

function syntaxProblems(faults: yaml.YAMLError[], text: string, placeAt: (offset: number) => Place): Problem[] {
  const lines = text.split("\n");
  // Either of these derails the lines after it too, so it is the only thing worth saying.
  const fence = lines.findIndex((line) => line.startsWith("```"));
  const tabs = faults.filter((fault) => fault.code === "TAB_AS_INDENT");
  if (fence >= 0) {
    return [problemAt({ ...placeAt(0), line: fence + 1 }, "a Markdown code fence is not YAML", "remove the ``` lines")];
  }
  const firstPerLine = new Map<number, Problem>();
  for (const fault of tabs.length > 0 ? tabs : faults) {
    const place = placeAt(fault.pos[0]);
    if (firstPerLine.has(place.line)) continue;
    const fix = syntaxFix(fault, lines[place.line - 1] ?? "");
    firstPerLine.set(place.line, problemAt(place, `invalid YAML: ${fault.message.slice(0, 120)}`, fix));
  }
  return [...firstPerLine.values()];
}

function syntaxFix(fault: yaml.YAMLError, line: string): string {
  if (fault.code === "TAB_AS_INDENT" || /^ *\t/.test(line)) return "indent with spaces, not tabs";
  if (fault.code === "TAG_RESOLVE_FAILED") return "put quotes around a value that starts with !";
  if (line.includes("${")) return 'inside [...] or {...}, put quotes around a variable: "${NAME}"';
  if (line.includes("@")) return 'put quotes around a value that starts with @: "@name:0"';
  return "check the indentation, brackets and quotes here and just above; quote a value that contains ': ' or starts with {";
}

/** Resolves aliases and merge keys. An alias shares its anchor's node, and counts as its full size. */
class Converter {
  private readonly anchors = new Map<string, { node: Node; values: number }>();
  private values = 0;

  constructor(private readonly placeAt: (offset: number) => Place) {}

  convert(source: unknown, near: number): Node {
    const offset = (yaml.isNode(source) ? source.range?.[0] : undefined) ?? near;
    const place = this.placeAt(offset);
    if (yaml.isAlias(source)) {
      const anchored = this.anchors.get(source.source);
      if (!anchored) this.refuse(place, `*${source.source} has no anchor above it`, "define it, or quote the value");
      this.count(anchored.values, place);
      return anchored.node;
    }
    const before = this.values;
    this.count(1, place);
    const node = this.build(source, place, offset);
    if (yaml.isNode(source) && source.anchor) this.anchors.set(source.anchor, { node, values: this.values - before });
    return node;
  }

  private build(source: unknown, { file, line }: Place, offset: number): Node {
    if (yaml.isSeq(source))
      return { file, line, kind: "list", items: source.items.map((i) => this.convert(i, offset)) };
    if (yaml.isMap(source)) return { file, line, kind: "map", entries: this.entries(source, offset) };
    if (!yaml.isScalar(source)) return { file, line, kind: "scalar", text: "", quoted: false };
    const quoted = source.type !== "PLAIN" || source.tag === "tag:yaml.org,2002:str";
    return { file, line, kind: "scalar", text: source.source ?? "", quoted };
  }

  private entries(source: yaml.YAMLMap, offset: number): Map<string, Entry> {
    const inherited = new Map<string, Entry>();
    const own = new Map<string, Entry>();
    for (const pair of source.items) {
      const key = this.convert(pair.key, offset);
      if (key.kind !== "scalar") this.refuse(key, "a key here is not plain text", "put quotes around it");
      const value = this.convert(pair.value, (yaml.isNode(pair.key) ? pair.key.range?.[0] : undefined) ?? offset);
      if (key.text !== "<<" || key.quoted) {
        own.set(key.text, { file: key.file, line: key.line, value, repeats: own.get(key.text)?.line });
        continue;
      }
      // The first of several merged mappings wins, and so is applied last.
      for (const merged of value.kind === "list" ? value.items.toReversed() : [value]) {
        if (merged.kind !== "map") this.refuse(key, "<< merges something that is not a mapping", "write <<: *anchor");
        for (const [name, entry] of merged.entries) inherited.set(name, entry);
      }
    }
    return inherited.size === 0 ? own : new Map([...inherited, ...own]);
  }

  private count(values: number, place: Place): void {
    this.values += values;
    if (this.values <= LIMITS.values) return;
    this.refuse(place, `the file expands to more than the limit of ${LIMITS.values} values`, "use fewer aliases");
  }

  private refuse(place: Place, message: string, fix: string): never {
    throw new InputError([problemAt(place, message, fix)]);
  }
}

/** Its values and its keys. */
export function textsIn(node: Node): string[] {
  if (node.kind === "scalar") return [node.text];
  return node.kind === "list"
    ? node.items.flatMap(textsIn)
    : [...node.entries].flatMap(([key, { value }]) => [key, ...textsIn(value)]);
}

/** The document with one key of a top-level section left out. */
export function without(root: MapNode, section: string, key: string): MapNode {
  const own = root.entries.get(section);
  if (own?.value.kind !== "map") return root;
  const entries = new Map([...own.value.entries].filter(([name]) => name !== key));
  return { ...root, entries: new Map(root.entries).set(section, { ...own, value: { ...own.value, entries } }) };
}

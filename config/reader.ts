import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import { isNull, type Entry, type MapNode, type Node, type Path } from "./document";
import { problemAt, shown, type Place, type Problem } from "./problems";
import { hints, type Hint } from "./values";
import { withoutDefault, type Variables } from "./variables";

/** What could be read of a `T`: each part that had an error is missing. */
export type Salvaged<T> = T extends readonly (infer Item)[]
  ? readonly (Salvaged<Item> | undefined)[]
  : T extends ReadonlyMap<string, infer Value>
    ? ReadonlyMap<string, Salvaged<Value> | undefined>
    : T extends object
      ? { readonly [Key in keyof T]?: Salvaged<T[Key]> }
      : T;

type Schema = z.core.$ZodType;

export function formatPath(path: Path): string {
  return path.map((step, i) => (typeof step === "number" ? `[${step}]` : i === 0 ? step : `.${step}`)).join("");
}

/**
 * Walks a document beside its zod schema. Unlike `schema.parse`, it knows lines, keeps the order of keys and goes
 * on past an error, so that rules across keys can be checked in the same pass.
 */
export class Reader {
  readonly errors: Problem[] = [];
  readonly warnings: Problem[] = [];
  /** Unset variables in `env`, which only `up` needs. */
  readonly unsetInEnv: Problem[] = [];

  constructor(private readonly variables: Variables) {}

  /** The result is a whole `z.output<S>` when `errors` stayed empty. */
  read<S extends z.ZodObject>(schema: S, root: MapNode): Salvaged<z.output<S>> {
    return this.object(schema, root, [], root) as Salvaged<z.output<S>>;
  }

  private value(schema: Schema, node: Node | undefined, path: Path, place: Place): unknown {
    const inner = unwrap(schema);
    const hint = hints.get(inner) ?? {};
    if (node && !isNull(node)) {
      const value = this.present(inner, node, path, place, hint);
      return value === undefined && hint.lenient ? z.safeParse(schema, undefined).data : value;
    }
    const omitted = inner !== schema && !(node && hint.needsValue);
    if (omitted) return z.parse(schema, undefined);
    const quotable = node?.kind === "scalar" && node.text !== "";
    const fix = quotable
      ? `YAML reads a bare ${node.text} as nothing; put quotes around it`
      : `write ${expectation(inner)}`;
    this.errors.push(problemAt(place, `${formatPath(path)} ${node ? "has no value" : "is missing"}`, fix));
    return undefined;
  }

  private present(schema: Schema, node: Node, path: Path, place: Place, hint: Hint): unknown {
    if (schema instanceof z.ZodUnknown) return true;
    const forms = schema instanceof z.ZodUnion ? schema.options : [schema];
    const [mapping, ...otherMappings] = forms.filter((form) => form instanceof z.ZodObject);
    if (node.kind === "map" && mapping && otherMappings.length === 0) return this.object(mapping, node, path, place);
    if (node.kind === "map" && (schema instanceof z.ZodRecord || schema instanceof z.ZodMap)) {
      const pairs = [...node.entries].map(([key, entry]): [string, unknown] => {
        this.checkRepeat([...path, key], entry, hint);
        const name = hint.expandKeys ? this.expand(key, entry, path, {}) : key;
        return [name, this.value(schema.def.valueType, entry.value, [...path, key], entry)];
      });
      return schema instanceof z.ZodMap ? new Map(pairs) : Object.fromEntries(pairs);
    }
    if (node.kind === "list" && schema instanceof z.ZodArray) {
      return node.items.map((item, index) => this.value(schema.element, item, [...path, index], item));
    }
    return this.leaf(schema, node, path, place, hint);
  }

  /** A field named `*` takes the mappings that stand under any other name than a field's. */
  private object(schema: z.ZodObject, node: MapNode, path: Path, place: Place): Record<string, unknown> {
    const hint = hints.get(schema) ?? {};
    const { "*": rest, ...named } = schema.shape as Record<string, Schema>;
    const shape = new Map(Object.entries(named));
    const own = new Map<string, Entry>();
    const others = new Map<string, Entry>();
    for (const [typed, entry] of node.entries) {
      const key = hint.respell?.(typed) ?? typed;
      if (shape.has(key)) {
        this.checkRepeat([...path, typed], { ...entry, repeats: entry.repeats ?? own.get(key)?.line }, hint);
        own.set(key, entry);
      } else if (rest && entry.value.kind === "map") others.set(key, entry);
      else this.unknownKey([...path, typed], entry, [...shape.keys()], hint);
    }
    const fields: Record<string, unknown> = {};
    for (const [key, field] of shape) {
      const entry = own.get(key);
      const value = this.value(field, entry?.value, [...path, key], entry ?? place);
      if (value !== undefined) fields[key] = value;
    }
    if (rest) fields["*"] = this.present(rest, { ...node, entries: others }, path, place, {});
    return fields;
  }

  private checkRepeat(path: Path, entry: Entry, hint: Hint): void {
    if (entry.repeats === undefined) return;
    const message = `${formatPath(path)} is also set on line ${entry.repeats}${hint.lenient ? ", which is ignored" : ""}`;
    (hint.lenient ? this.warnings : this.errors).push(problemAt(entry, message, "keep one of the two"));
  }

  private unknownKey(path: Path, place: Entry, known: readonly string[], hint: Hint): void {
    const key = String(path.at(-1));
    if (hint.harmless?.includes(key) && isNothing(place.value)) return;
    const advice = new Map(Object.entries(hint.advice ?? {})).get(hint.respell?.(key) ?? key);
    const near = nearMiss(key, known);
    const fix = advice ?? (near ? `did you mean ${near}?` : `remove it; the keys here are ${known.join(", ")}`);
    if (!hint.lenient) this.errors.push(problemAt(place, `${formatPath(path)} is not a known key`, fix));
    else this.warnings.push(problemAt(place, `${formatPath(path)} is ignored`, (advice ?? near) ? fix : "remove it"));
  }

  private leaf(schema: Schema, node: Node, path: Path, place: Place, hint: Hint): unknown {
    const errorsBefore = this.errors.length;
    const data = this.plain(node, path, hint);
    if (this.errors.length > errorsBefore) return undefined;
    const result = z.safeParse(schema, data);
    if (result.success) return result.data;
    const kind = node.kind === "map" ? "a mapping" : node.kind === "list" ? "a list" : "that value";
    const value = hint.secret || (hint.deferred && node.kind !== "scalar") ? kind : shown(data);
    const tolerated = hint.lenient && schema instanceof z.ZodEnum;
    const message = `${formatPath(path)} cannot be ${value}${tolerated ? ", so its default applies" : ""}`;
    (tolerated ? this.warnings : this.errors).push(problemAt(place, message, `write ${expectation(schema)}`));
    return undefined;
  }

  private plain(node: Node, path: Path, hint: Hint): unknown {
    if (node.kind === "list") return node.items.map((item) => this.plain(item, path, hint));
    if (node.kind === "map")
      return Object.fromEntries([...node.entries].map(([k, e]) => [k, this.plain(e.value, path, hint)]));
    const name = formatPath(path);
    if (node.text.includes("\0")) this.errors.push(problemAt(node, `${name} contains a NUL character`, "remove it"));
    if (!node.quoted && /^[“”‘’„].*[“”‘’]$/s.test(node.text)) {
      this.errors.push(problemAt(node, `${name} is in curly quotes, which YAML keeps as text`, 'retype them as "'));
    }
    return hint.deferred === "hook" ? node.text : this.expand(node.text, node, path, hint);
  }

  private expand(typed: string, place: Place, path: Path, hint: Hint): string {
    const { keeps } = hint;
    const given = keeps ? typed.replace(new RegExp(`\\$+\\{${keeps}\\}`), () => `$${keeps}`) : typed;
    const { text, unset } = hint.forRank ? this.variables.expandForRank(given) : this.variables.expand(given);
    for (const variable of unset) {
      const uses = `${formatPath(path)} uses \${${variable}}`;
      if (hint.keepsHosts && /^host:[A-Za-z_]\w*$/.test(variable)) continue;
      if (variable.startsWith("host:")) {
        const fix = "write ${host:NAME} with a variable's name, in env, path, publish.args or run.interpreter";
        this.errors.push(problemAt(place, `${uses}, which no host can fill in`, fix));
        continue;
      }
      const hosts = (hint.forRank ?? hint.keepsHosts) ? `, \${host:${variable}} for the host's own value` : "";
      const bare = withoutDefault(variable);
      const give =
        bare === variable
          ? `export ${bare}`
          : `a default is for a shell to fill in, so write \${${bare}}, and export it`;
      const fix = `${give} or set it in muster:vars; write $\${ for a literal \${${hosts}`;
      (hint.deferred ? this.unsetInEnv : this.errors).push(problemAt(place, `${uses}, which is not set`, fix));
    }
    return hint.deferred ? typed : text;
  }
}

function isNothing(node: Node): boolean {
  if (node.kind === "scalar") return isNull(node) || /^(false|no|off)$/i.test(node.text);
  return (node.kind === "list" ? node.items.length : node.entries.size) === 0;
}

export function unwrap(schema: Schema): Schema {
  const wraps = schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  return wraps ? unwrap(schema.unwrap()) : schema;
}

function expectation(schema: Schema): string {
  const expects = hints.get(schema)?.expects;
  if (expects) return expects;
  if (schema instanceof z.ZodArray)
    return `a list, as [a, b] or one "- item" a line, each ${expectation(schema.element)}`;
  if (schema instanceof z.ZodObject)
    return `a mapping with keys from ${Object.keys(schema.shape).join(", ").replace("*", "and a name for each type")}`;
  return "a mapping of names to values";
}

function nearMiss(key: string, known: readonly string[]): string | undefined {
  const typed = key.slice(0, 64).toLowerCase().replaceAll("-", "_");
  const spellings = new Map(known.map((name) => [name.toLowerCase(), name]));
  const best = known.length > 0 ? closest(typed, [...spellings.keys()]) : undefined;
  return best && distance(typed, best) <= Math.max(1, Math.floor(best.length / 4)) + (best.length > 3 ? 1 : 0)
    ? spellings.get(best)
    : undefined;
}

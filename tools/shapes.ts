import { readFileSync } from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { z } from "zod";
import { rayFileSchema } from "../config/file";
import { unwrap } from "../config/reader";
import { sweepSchema } from "../config/sweep";
import { hints, type Hint } from "../config/values";

// The file's zod schemas read text. This tells what that text stands for, with the words of keys.yaml.

type Words = readonly [meaning: string, byDefault: string, change: string];

export interface Group {
  readonly title: string;
  readonly at: Readonly<Record<string, string | null>>;
  readonly keys: Readonly<Record<string, Words>>;
  /** For the keys that have no words of their own, at any depth. */
  readonly others?: Words;
}

export interface Key {
  readonly name: string;
  readonly shape: Shape;
  readonly required: boolean;
  readonly words: Words;
}

export interface Mapping {
  readonly kind: "mapping";
  readonly at: string;
  readonly group?: Group;
  readonly keys: readonly Key[];
  /** Accepted, and never looked at. */
  readonly unread: readonly string[];
  /** What stands under any other name. */
  readonly rest?: Shape;
  readonly hasOtherSpellings: boolean;
}

export type Shape =
  | Mapping
  | { readonly kind: "text" | NonNullable<Hint["reads"]> }
  | { readonly kind: "words"; readonly words: readonly string[] }
  | { readonly kind: "list" | "dictionary"; readonly of: Shape }
  | { readonly kind: "either"; readonly of: readonly Shape[] };

export const GROUPS = yaml.parse(readFileSync(path.join(__dirname, "keys.yaml"), "utf8")) as Group[];

export function fileShape(): Mapping {
  const { provider, ...rest } = rayFileSchema.shape;
  return mappingOf(z.object({ ...rest, provider: provider.optional(), sweep: sweepSchema.optional() }), []);
}

function shapeOf(wrapped: z.core.$ZodType, at: readonly string[], others?: Words): Shape {
  const schema = unwrap(wrapped);
  const reads = hints.get(schema)?.reads;
  if (reads) return { kind: reads };
  if (schema instanceof z.ZodObject) return mappingOf(schema, at, others);
  if (schema instanceof z.ZodUnion) return { kind: "either", of: schema.options.map((o) => shapeOf(o, at, others)) };
  if (schema instanceof z.ZodArray) return { kind: "list", of: shapeOf(schema.element, at, others) };
  if (schema instanceof z.ZodTuple) return { kind: "list", of: { kind: "integer" } };
  if (schema instanceof z.ZodMap || schema instanceof z.ZodRecord)
    return { kind: "dictionary", of: shapeOf(schema.def.valueType, [...at, "*"], others) };
  if (schema instanceof z.ZodEnum) return { kind: "words", words: schema.options.map(String) };
  if (schema instanceof z.ZodLiteral) return { kind: "words", words: [...schema.values].map(String) };
  return { kind: "text" };
}

function mappingOf(schema: z.ZodObject, at: readonly string[], inherited?: Words): Mapping {
  const group = GROUPS.find((each) => at.join(".") in each.at);
  const { "*": rest, ...named } = schema.shape as Record<string, z.core.$ZodType>;
  const unread = Object.entries(named).flatMap(([name, field]) => (unwrap(field) instanceof z.ZodUnknown ? name : []));
  const keys = Object.entries(named).flatMap(([name, field]): Key[] => {
    if (unread.includes(name)) return [];
    const words = group?.keys[name] ?? group?.others ?? inherited;
    if (!words) throw new Error(`keys.yaml has nothing on ${[...at, name].join(".")}`);
    return [{ name, words, shape: shapeOf(field, [...at, name], words), required: unwrap(field) === field }];
  });
  const others = rest && shapeOf(rest, at);
  return {
    kind: "mapping",
    at: at.join("."),
    group,
    keys,
    unread,
    rest: others?.kind === "dictionary" ? others.of : undefined,
    hasOtherSpellings: hints.get(schema)?.respell !== undefined,
  };
}

export function mappingsIn(shape: Shape): Mapping[] {
  if (shape.kind === "mapping")
    return [shape, ...[...shape.keys.map((key) => key.shape), ...(shape.rest ? [shape.rest] : [])].flatMap(mappingsIn)];
  return "of" in shape ? [shape.of].flat().flatMap(mappingsIn) : [];
}

// `npm run generate`: writes the JSON Schema, the library's types and the reference of the file's keys.
import { writeFileSync } from "node:fs";
import * as path from "node:path";
import { format, resolveConfig } from "prettier";
import { PACKAGE_ROOT } from "../host/shell";
import { fileShape, GROUPS, mappingsIn, type Key, type Mapping, type Shape } from "./shapes";

const NOTICE = "Written by `npm run generate`, from config/ and tools/keys.yaml.";
const VARIABLE = { type: "string", pattern: "\\$\\{" };

function jsonSchema(shape: Shape): object {
  switch (shape.kind) {
    case "text":
      return { type: ["string", "number", "boolean"] };
    case "false":
      return { const: false };
    case "boolean":
      return { anyOf: [{ type: "boolean" }, { type: "string", pattern: "\\$\\{|^(yes|no|on|off)$" }] };
    case "integer":
    case "number":
      return { anyOf: [{ type: shape.kind }, VARIABLE] };
    case "words":
      return { anyOf: [{ enum: [...shape.words, ...shape.words.flatMap(asYamlReadsIt)] }, VARIABLE] };
    case "list":
      return { type: "array", items: jsonSchema(shape.of) };
    case "dictionary":
      return { type: "object", additionalProperties: jsonSchema(shape.of) };
    case "either":
      return { anyOf: shape.of.map(jsonSchema) };
    case "mapping":
      return {
        type: "object",
        properties: Object.fromEntries([
          ...shape.keys.map((key) => [key.name, { description: sentences(key), ...jsonSchema(key.shape) }] as const),
          ...[...shape.unread, ...(shape.at === "" ? ["inherit-from"] : [])].map((name) => [name, {}] as const),
        ]),
        required: shape.hasOtherSpellings ? [] : shape.keys.filter((key) => key.required).map((key) => key.name),
        additionalProperties: shape.rest ? jsonSchema(shape.rest) : shape.hasOtherSpellings,
      };
  }
}

function asYamlReadsIt(word: string): unknown[] {
  return /^(\d+|true)$/.test(word) ? [JSON.parse(word)] : [];
}

function sentences({ words: [meaning, byDefault, change], required }: Key): string {
  return `${meaning}. A change ${change}. ${required ? "Required." : `Default: ${byDefault}.`}`;
}

function typeOf(shape: Shape, name = ""): string {
  switch (shape.kind) {
    case "text":
      return "Input<string>";
    case "integer":
      return name.endsWith("port") ? "Input<number>" : "number";
    case "number":
    case "boolean":
    case "false":
      return shape.kind;
    case "words":
      return shape.words.map((word) => JSON.stringify(word)).join(" | ");
    case "list":
      return `readonly (${typeOf(shape.of)})[]`;
    case "dictionary":
      return `Readonly<Record<string, ${typeOf(shape.of)}>>`;
    case "either":
      return [...new Set(shape.of.map((each) => typeOf(each)))].join(" | ");
    case "mapping":
      return shape.group?.at[shape.at] ?? members(shape);
  }
}

function members({ keys, rest, group }: Mapping): string {
  const typed = keys.filter(({ shape }) => shape.kind !== "mapping" || shape.group?.at[shape.at] !== null);
  const lines = typed.map(({ name, shape, required, words: [meaning, byDefault, change] }) => {
    const comment = `/**\n * ${meaning}. A change ${change}.\n * @default ${required ? "none; it is required" : byDefault}\n */\n`;
    return `${group ? comment : ""}readonly ${name}${required ? "" : "?"}: ${typeOf(shape, name)};`;
  });
  const shapes = typed.flatMap(({ shape }) => (shape.kind === "either" ? shape.of : shape));
  const any = rest && [typeOf(rest), ...new Set(shapes.map((shape) => typeOf(shape))), "undefined"].join(" | ");
  return `{${group ? "\n" : ""}${[...lines, ...(any ? [`readonly [type: string]: ${any};`] : [])].join("\n")}}`;
}

function types(mappings: readonly Mapping[]): string {
  const named = new Map(mappings.map((mapping) => [mapping.group?.at[mapping.at], mapping]));
  const interfaces = [...named].flatMap(([name, mapping]) =>
    name ? `export interface ${name} ${members(mapping)}` : [],
  );
  return `// ${NOTICE}\nimport type { Input } from "@pulumi/pulumi";\n\n${interfaces.join("\n\n")}`;
}

function reference(mappings: readonly Mapping[]): string {
  const sections = GROUPS.map((group) => {
    const keys = new Map(mappings.flatMap((each) => (each.group === group ? each.keys : [])).map((k) => [k.name, k]));
    const rows = Object.entries(group.keys).map(([name, [meaning, byDefault, change]]) => {
      const key = keys.get(name);
      if (!key) throw new Error(`keys.yaml has ${name} under ${group.title}, and the schema does not`);
      return `| \`${name}\` | ${key.required ? "required" : byDefault} | ${meaning} | ${change} |`;
    });
    const others = [...keys.keys()].filter((name) => !(name in group.keys)).map((name) => `\`${name}\``);
    const more = group.others && `\n${group.others[0]}, where a change ${group.others[2]}: ${others.join(", ")}.`;
    return [`## ${group.title}\n`, "| Key | Default | Meaning | A change |", "|-|-|-|-|", ...rows, more].join("\n");
  });
  const lead =
    "Look a key up here to see its default, and what `up` restarts when you change it. [The file](file.md) has an example and the syntax. A node is Ray's head or a worker.";
  return `<!-- ${NOTICE} -->\n\n# Keys\n\n${lead}\n\n${sections.join("\n\n")}`;
}

/** What each generated file should hold, by its path in the package. */
export async function generated(): Promise<Map<string, string>> {
  const root = fileShape();
  const schema = { $schema: "http://json-schema.org/draft-07/schema#", title: "A muster file", ...jsonSchema(root) };
  const drafts = {
    "muster.schema.json": JSON.stringify(schema),
    "components/shared/spec.ts": types(mappingsIn(root)),
    "docs/keys.md": reference(mappingsIn(root)),
  };
  const files = new Map<string, string>();
  for (const [name, draft] of Object.entries(drafts)) {
    const filepath = path.join(PACKAGE_ROOT, name);
    files.set(name, await format(draft, { ...(await resolveConfig(filepath)), filepath }));
  }
  return files;
}

if (require.main === module)
  void generated().then((files) => files.forEach((text, name) => writeFileSync(path.join(PACKAGE_ROOT, name), text)));

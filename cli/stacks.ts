import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as yaml from "yaml";
import { InputError } from "../config/problems";
import { digest } from "../plan/names";
import { dataFolder } from "../toolchain/folders";

/** The user's own backend, if they have set one. */
export function chosenBackend(): string | undefined {
  return process.env.PULUMI_BACKEND_URL || undefined;
}

/** Holds each stack's config. There is one for each backend, since a stack's file holds the salt of its secrets. */
export function stacksFolder(): string {
  const backend = chosenBackend();
  return path.join(dataFolder(), backend ? `stacks-${digest(backend, 8)}` : "stacks");
}

export function stackFile(stack: string): string {
  return path.join(stacksFolder(), `Pulumi.${stack}.yaml`);
}

function readStackFile(stack: string): yaml.Document {
  return yaml.parseDocument(fs.existsSync(stackFile(stack)) ? fs.readFileSync(stackFile(stack), "utf8") : "");
}

/** Sets these keys, removes those that are undefined, and keeps the rest of the stack's config. */
export function configure(stack: string, config: Readonly<Record<string, unknown>>): void {
  const document = readStackFile(stack);
  for (const [key, value] of Object.entries(config)) {
    if (value === undefined) document.deleteIn(["config", key]);
    else document.setIn(["config", key], document.createNode(value));
  }
  fs.mkdirSync(stacksFolder(), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(stackFile(stack), document.toString(), { fsync: false });
}

/** The stack's `muster:vars`, or undefined if some are encrypted and only Pulumi can read them. */
export function configuredVariables(stack: string): Record<string, string> | undefined {
  const values: unknown = readStackFile(stack).getIn(["config", "muster:vars"]);
  if (values === undefined) return {};
  const entries = yaml.isMap(values) ? Object.entries(values.toJSON() as Record<string, unknown>) : undefined;
  if (!entries || entries.some(([, value]) => typeof value === "object")) return undefined;
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

function fileOf(stack: string): string | undefined {
  const file = readStackFile(stack).getIn(["config", "muster:file"]);
  return typeof file === "string" ? file : undefined;
}

/** The stacks that were last brought up from this file. */
export function stacksOf(file: string): string[] {
  const names = fs.existsSync(stacksFolder()) ? fs.readdirSync(stacksFolder()) : [];
  return names
    .flatMap((name) => /^Pulumi\.(.+)\.yaml$/.exec(name)?.[1] ?? [])
    .filter((stack) => fileOf(stack) === path.resolve(file));
}

/**
 * Without `--stack`, a stack is named after its file. Where another file has that name, the folder's is added.
 * A stack whose file is gone follows a file of the same name, since its folder has most likely moved.
 */
export function chooseStack(file: string, named: string | undefined): string {
  if (named !== undefined) {
    if (/^\w[\w.-]{0,99}$/.test(named)) return named;
    throw new InputError(`--stack cannot be ${JSON.stringify(named)}: use up to 100 letters, digits, ".", "-" and "_"`);
  }
  const absolute = path.resolve(file);
  const tidy = (text: string): string =>
    text
      .replace(/[^\w.-]+/g, "_")
      .replace(/^\W/, "_")
      .slice(0, 40);
  const stem = tidy(path.parse(absolute).name);
  const qualified = `${tidy(path.basename(path.dirname(absolute)))}-${stem}`;
  const unique = `${qualified}-${digest(absolute, 6)}`;
  const candidates = [stem, qualified, unique].map((stack) => ({ stack, owner: fileOf(stack) }));
  const found =
    candidates.find(({ owner }) => owner === absolute) ??
    candidates.find(({ owner }) => !owner || !fs.existsSync(owner));
  return found?.stack ?? unique;
}

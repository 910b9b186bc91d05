import * as pulumi from "@pulumi/pulumi";
import type { Entry, MapNode, Node, Path } from "../../config/document";
import { InputError, problemAt } from "../../config/problems";
import { formatPath } from "../../config/reader";
import { digest } from "../../plan/names";
import { valueOf } from "../../toolchain/internals/known-value";
import type { ClusterSpec } from "./spec";

/** A cluster that was described in code, as the document that a file would have made. */
export interface SpecDocument {
  readonly root: MapNode;
  /** The document has a variable in place of each secret, so that it is kept as those of a file are. */
  readonly secrets: Readonly<Record<string, string>>;
  /** Depends on every resource that an output came from. */
  readonly upstream: pulumi.Output<unknown>;
}

const KEEPS_SECRETS = /(^|\.)(env\.[^.]+|\w+_commands\[\d+\]|\w*run_options\[\d+\]|publish\.(build|command)|UserData)$/;

export async function readSpec(name: string, spec: ClusterSpec): Promise<SpecDocument> {
  const place = { file: `Cluster ${name}`, line: 0 };
  const secrets: Record<string, string> = {};
  const outputs: pulumi.Output<unknown>[] = [];
  const unknowns = new Map<unknown, string>();

  const settle = async (output: pulumi.Output<unknown>, path: Path): Promise<unknown> => {
    outputs.push(pulumi.unsecret(output));
    const value = await valueOf(output);
    const at = formatPath(path);
    if (value === undefined && pulumi.runtime.isDryRun()) {
      // A preview goes on with a name that no host has. A number keeps its default.
      if (!unknowns.has(output)) unknowns.set(output, `unknown-${unknowns.size + 1}.invalid`);
      return /port$/.test(at) ? undefined : unknowns.get(output);
    }
    if (!(await pulumi.isSecret(output))) return value;
    if (!KEEPS_SECRETS.test(at) || typeof value !== "string") {
      const fix = "pass it in env or a hook, or wrap it in pulumi.unsecret";
      throw new InputError([problemAt(place, `${at} is a secret, and would be stored as plain text`, fix)]);
    }
    const variable = `SECRET_${digest(at, 8)}`;
    secrets[variable] = value;
    return `\${${variable}}`;
  };

  const convert = async (given: unknown, path: Path): Promise<Node | undefined> => {
    const value = pulumi.Output.isInstance(given) ? await settle(given, path) : await given;
    if (value === undefined || value === null) return undefined;
    if (typeof value !== "object")
      return {
        ...place,
        kind: "scalar",
        text: typeof value === "string" ? value : JSON.stringify(value),
        quoted: true,
      };
    const entries = new Map<string, Entry>();
    for (const [key, inner] of Object.entries(value)) {
      const node = await convert(inner, [...path, Array.isArray(value) ? Number(key) : key]);
      if (node) entries.set(key, { ...place, value: node });
    }
    if (!Array.isArray(value)) return { ...place, kind: "map", entries };
    return { ...place, kind: "list", items: [...entries.values()].map((entry) => entry.value) };
  };

  const root = (await convert(spec, [])) as MapNode;
  return { root, secrets, upstream: pulumi.all(outputs) };
}

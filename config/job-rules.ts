import { nodeAt, type MapNode, type Path } from "./document";
import type { FileKeys } from "./file";
import type { Salvaged } from "./reader";
import { fault, type Fault } from "./topology-rules";
import { GIVEN_TO_RANKS } from "./variables";

/** Rules across the keys that say what is run, and how. */
export function jobFaults({ publish, run, cluster }: Salvaged<FileKeys>, root: MapNode): Fault[] {
  if (!publish) return [];
  const [hasBin, hasCommand] = ["bin", "command"].map((key) => nodeAt(root, ["publish", key]) !== undefined);
  const isBlank = (key: string): boolean => /^(|~|null)$/.test(textAt(root, ["publish", key]) ?? "-");
  const isRay = run?.launcher === "ray";
  const { discovery, start } = cluster?.controller?.join ?? {};
  const hasWindow = discovery === true || start === "manual";
  return [
    ...fault(
      run?.min_ranks !== undefined && run.on_lost_host === "fail",
      ["run", "min_ranks"],
      "is for a recovery, and run.on_lost_host is fail",
      "set run.on_lost_host: recover, or remove it",
    ),
    ...fault(
      hasWindow && run?.on_lost_host === "recover",
      ["run", "on_lost_host"],
      "cannot recover a run that has a join window",
      "list the hosts under compatible_ips, or remove it",
    ),
    ...fault(
      hasWindow && run?.per === "run",
      ["run", "per"],
      "is run, which is one process, and this file has a join window",
      "write worker, or remove it",
    ),
    ...fault(
      hasWindow && run?.queue,
      ["run", "queue"],
      "cannot hold back a run that has a join window",
      "list the hosts under compatible_ips, or remove it",
    ),
    ...fault(
      (!hasBin || isBlank("bin")) && (!hasCommand || isBlank("command")),
      ["publish", "bin"],
      "is missing",
      "write the path of the file to run, or a line of shell as publish.command",
    ),
    ...fault(
      publish.bin && publish.command,
      ["publish", "command"],
      "stands beside publish.bin",
      "keep one of the two",
    ),
    ...fault(
      publish.command && run?.interpreter?.length,
      ["run", "interpreter"],
      "is for publish.bin, and this file has publish.command",
      "remove it, and begin the command with it",
    ),
    ...fault(
      run?.per && run.per !== "rank" && run.launcher && run.launcher !== "ranks",
      ["run", "per"],
      `is ${String(run?.per)}, and run.launcher ${String(run?.launcher)} starts its own processes`,
      "remove one of the two",
    ),
    ...fault(
      isRay && publish.python,
      ["publish", "python"],
      "cannot serve a Ray driver, which needs the Python that Ray was started with",
      "install the packages in setup_commands, or name them in the driver's runtime_env",
    ),
    ...fault(
      isRay && cluster?.controller?.join,
      ["cluster", "controller", "join"],
      "is for ranks, and run.launcher ray starts none",
      "remove one of the two",
    ),
  ];
}

function textAt(root: MapNode, path: Path): string | undefined {
  const node = nodeAt(root, path);
  return node?.kind === "scalar" && !node.quoted ? node.text : undefined;
}

/** Warnings of what only a shell would expand. They quote no value, since one may be a secret. */
export function literalFaults(keys: FileKeys): Fault[] {
  const blocks: [Path, Readonly<Record<string, string>> | undefined][] = [
    [[], keys.env],
    [["cluster"], keys.cluster?.env],
  ];
  for (const [index, { env }] of keys.cluster?.workers.entries() ?? [])
    blocks.push([["cluster", "workers", index], env]);
  for (const [type, { env }] of keys.available_node_types ?? []) blocks.push([["available_node_types", type], env]);
  const { args = [] } = keys.publish ?? {};
  // After -c comes a script, whose own shell expands it.
  const script = [...keys.run.interpreter, ...args].some((word) => /^-[a-z]*c$/.test(word));
  const isRanks = (name: string): boolean => name === "HOME" || GIVEN_TO_RANKS.test(name);
  return [
    ...blocks.flatMap(([path, env = {}]) =>
      Object.entries(env).flatMap(([name, value]) => staysLiteral([...path, "env", name], value, Boolean)),
    ),
    ...(script ? [] : args).flatMap((word, index) => staysLiteral(["publish", "args", index], word, isRanks)),
  ];
}

function staysLiteral(path: Path, typed: string, isMeant: (name: string) => boolean): Fault[] {
  const name = [...typed.matchAll(/\$([A-Z][A-Z\d_]+)(?!\w)/g)].map(([, each = ""]) => each).find(isMeant);
  const [literal, meant] = name ? [`$${name}`, name] : [/(^|[:=])~(\/|$)/.test(typed) && "~", "HOME"];
  return fault(
    literal,
    path,
    `has ${String(literal)}, which stays as it is, since no shell reads it`,
    `write \${host:${meant}} for the value on the rank's host`,
  );
}

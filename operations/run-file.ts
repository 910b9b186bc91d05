import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as yaml from "yaml";
import { plural } from "../config/amounts";
import { SSH_TARGET } from "../config/host-names";
import { runSchema } from "../config/job";
import { InputError } from "../config/problems";
import { optionsIn, optionWords } from "../config/sbatch";
import { clusterNameOf } from "../config/slurm";
import { remotePath } from "../config/values";
import { quote, words } from "../host/shell";
import { groupBy } from "../plan/collections";
import { atPoint } from "../plan/grid";
import { describeCall, launcherIn } from "../run/publish/launchers";
import type { JobShape } from "../sources/slurm/shape";
import { devicesOf } from "./devices";
import { pythonOf, type PythonOptions } from "./run-python";

// The cluster file that stands for the options of `muster run`.

export interface RunFileOptions extends PythonOptions {
  readonly hosts?: readonly string[];
  readonly sbatch?: readonly string[];
  readonly hold?: string;
  /** What those come to on that cluster. */
  readonly shape?: JobShape;
  readonly devices?: string;
  readonly path?: string;
  readonly gpus?: number;
  readonly per?: "rank" | "worker" | "run";
  readonly interactive?: boolean;
  readonly from?: readonly string[];
  readonly notify?: string;
  /** The names of those that the run is given. */
  readonly variables?: readonly string[];
  readonly env?: readonly string[];
  /** For `--gpus`, how many each host is to give. Without this, one host gives them all. */
  readonly counts?: ReadonlyMap<string, number>;
  /** For a saved grid. The command has {NAME} for each. */
  readonly axes?: ReadonlyMap<string, readonly string[]>;
  readonly checkpoint?: string;
  readonly restarts?: number;
  readonly resume?: string | true;
}

export interface RunFile {
  /** With `source` as the folder that is published. */
  textWith(source: string): string;
  /** What was chosen for the user. */
  readonly notes: readonly string[];
}

export function runFileOf(folder: string, command: readonly string[], options: RunFileOptions): RunFile {
  assertRunnable(folder, command);
  assertCheckpoint(options);
  const hosts = hostsOf(options);
  // A shell would take the first word for a variable.
  const [program = "", ...args] = /^[A-Za-z_]\w*=/.test(command[0] ?? "") ? ["env", ...command] : command;
  const call = options.per === undefined && !options.interactive ? launcherIn(words(command), folder) : undefined;
  const { python, note } = pythonOf(folder, hosts, options);
  const per = call ? "worker" : perOf(options);
  const { machines, count, news } = options.shape ? jobOf(options, options.shape) : ownedOf(hosts, options);
  if (per === "run" && count > 1)
    throw new InputError(
      `${options.interactive ? "-i" : "--per run"} is for one process, so it needs one host. Name one with -H, or let --gpus 1 choose it.`,
    );
  const { checkpoint, restarts: max_restarts, from, notify, variables = [], axes } = options;
  const run = {
    per,
    checkpoint,
    max_restarts,
    on_lost_host: checkpoint && options.slurm && options.hosts && "recover",
    from: from?.length ? from : undefined,
    notify: notify && asTyped(notify),
  };
  const names = new Map([...(axes?.keys() ?? [])].map((name) => [name, name.replace(/\W/g, "_")]));
  const asVariables = Object.fromEntries([...names].map(([name, own]) => [name, `\${${own}}`]));
  const filled = (word: string): string => atPoint(asTyped(word), asVariables);
  // A value that the grid fills in cannot come from the shell.
  const valueOf = (name: string): string => {
    const typed = options.env?.findLast((each) => each.startsWith(`${name}=`))?.slice(name.length + 1) ?? "";
    return filled(typed) === asTyped(typed) ? `\${${name}}` : filled(typed);
  };
  const textWith = (source: string): string => {
    const document = new yaml.Document(
      {
        ...machines,
        env: variables.length > 0 ? new Map(variables.map((name) => [name, valueOf(name)])) : undefined,
        publish: {
          source: asTyped(source),
          command: /^[\w./+-]+$/.test(program) ? program : `exec ${asTyped(quote(program))}`,
          args: args.map(filled),
          python,
        },
        run: Object.values(run).some((value) => value !== undefined) ? run : undefined,
        sweep: axes && { grid: new Map([...axes].map(([name, values]) => [names.get(name), values])) },
      },
      { aliasDuplicateObjects: false },
    );
    yaml.visit(document, (_, node) => {
      if (yaml.isSeq(node)) node.flow = true;
      // Bare curly quotes would be taken for a slip.
      if (yaml.isScalar(node) && /[^ -~]/.test(String(node.value))) node.type = "QUOTE_DOUBLE";
    });
    return document.toString({ flowCollectionPadding: false, lineWidth: 0, doubleQuotedAsJSON: true });
  };
  const once = call && `${describeCall(call)}, so it runs once on each host (see --per).`;
  return { textWith, notes: [news, note, once].filter((each) => each !== undefined) };
}

function perOf({ per, gpus: typed, devices, shape, interactive }: RunFileOptions): RunFileOptions["per"] {
  const gpus = typed ?? (devices === undefined && shape?.devices.length === 1 ? shape.gpus : undefined);
  if (interactive && per !== undefined && per !== "run")
    throw new InputError(`-i is for one process, so it cannot go with --per ${per}.`);
  return per ?? (interactive || (gpus !== undefined && gpus <= 1) ? "run" : undefined);
}

interface Machines {
  /** The file's keys for them. */
  readonly machines: object;
  readonly count: number;
  readonly news?: string;
}

function ownedOf(hosts: readonly string[], options: RunFileOptions): Machines {
  const types = typesOf(hosts, options);
  return { machines: { available_node_types: types }, count: types.size };
}

function jobOf(
  { slurm: login = "", sbatch = [], hold, path: typed, hosts }: RunFileOptions,
  { gpus, devices }: JobShape,
): Machines {
  const name = clusterNameOf(login);
  const count = devices.length;
  const more = optionWords(optionsIn(sbatch).filter((option) => option.name !== "--nodes")).map(asTyped);
  const type = { login, count, gpus, sbatch: more.length > 0 ? more : undefined, path: typed && rootOf(typed), hold };
  const others = hosts ? hostsOf({ hosts }) : [];
  const nodes = devices.map((local_devices, index) => ({ local_devices, node: `@${name}:${index}` }));
  const alike = [...groupBy(nodes, ({ local_devices }) => JSON.stringify(local_devices)).values()];
  const types = alike.map((own, index) => {
    const keys = {
      compatible_ips: [...others, ...own.map(({ node }) => node)],
      num_workers: own.length,
      local_devices: own[0]?.local_devices,
      path: hosts && type.path,
    };
    return [index === 0 ? name : `${name}-rest`, keys] as const;
  });
  const used = devices.reduce((sum, each) => sum + ("gpu" in each ? each.gpu : 0), 0);
  const isPlain = !hosts && used === gpus * count && devices.every((each) => !("cpu" in each) || each.cpu === 1);
  return {
    machines: { slurm_nodes: new Map([[name, type]]), available_node_types: isPlain ? undefined : new Map(types) },
    count,
    news:
      used < gpus * count
        ? `Slurm is asked for ${plural(gpus, "GPU")} on each node, and the run uses ${used} of those ${gpus * count}.`
        : undefined,
  };
}

/** The name of the one type whose worker may go to any of the hosts. */
const ANY_HOST = "any";

function typesOf(
  hosts: readonly string[],
  { gpus, devices, counts, path: typed }: RunFileOptions,
): Map<string, object> {
  const root = typed === undefined ? undefined : rootOf(typed);
  const typeOn = (compatible_ips: readonly string[], count: number | undefined): object => {
    const counted = count === 0 ? { cpu: 1 } : { gpu: count };
    const local_devices = count === undefined ? devicesOf(devices ?? "auto") : counted;
    return { compatible_ips, num_workers: compatible_ips.length > 1 ? 1 : undefined, local_devices, path: root };
  };
  if (counts) return new Map([...counts].map(([host, count]) => [host, typeOn([host], count)]));
  if (gpus !== undefined && hosts.length > 1) return new Map([[ANY_HOST, typeOn(hosts, gpus)]]);
  return new Map(hosts.map((host) => [host, typeOn([host], gpus)]));
}

function asTyped(word: string): string {
  return word.replaceAll("${", () => "$${");
}

function rootOf(typed: string): string {
  if (typed.startsWith("-") || !remotePath.safeParse(typed).success)
    throw new InputError(
      `--path cannot be ${JSON.stringify(typed)}: name a folder on the hosts. Put a variable of theirs in single quotes, as in --path '$SCRATCH'.`,
    );
  return typed.replace(/\$\{(?:host:)?/g, () => "${host:");
}

function assertRunnable(folder: string, command: readonly string[]): void {
  const [program] = command;
  if (!program?.trim()) throw new InputError("Give a command, as in: muster run -- python train.py");
  if (command.length === 1 && /\s/.test(program) && !fs.existsSync(program))
    throw new InputError(`The words after -- are not read by a shell. For that, write: -- bash -c ${words(command)}`);
  if ([path.parse(folder).root, fs.realpathSync(homedir())].includes(folder))
    throw new InputError(
      `muster run publishes the current folder, and this is ${folder}. Go to your project's folder first.`,
    );
}

function assertCheckpoint({ checkpoint, resume }: RunFileOptions): void {
  if (resume && checkpoint === undefined)
    throw new InputError(
      "--resume needs the folder that the program saves in, as in: --checkpoint checkpoints --resume",
    );
  if (checkpoint !== undefined && !runSchema.shape.checkpoint.safeParse(checkpoint).success)
    throw new InputError(
      `--checkpoint cannot be ${JSON.stringify(checkpoint)}: name a folder inside this one, such as checkpoints.`,
    );
}

/** What stands for a `-H` that is left out. */
export function hostsOfShell(): string[] | undefined {
  const typed = process.env.MUSTER_HOSTS?.trim();
  return typed ? typed.split(/\s+/) : undefined;
}

export function hostsOf({
  hosts: lists = hostsOfShell() ?? ["localhost"],
  slurm,
}: Pick<RunFileOptions, "hosts" | "slurm">): string[] {
  if (slurm !== undefined) return [slurm];
  const hosts = lists.flatMap((list) => list.split(",").map((host) => host.trim())).filter(Boolean);
  const flag = isDeepStrictEqual(lists, hostsOfShell()) ? "MUSTER_HOSTS" : "-H";
  const odd = hosts.length === 0 ? "" : hosts.find((host) => !SSH_TARGET.test(host));
  if (odd !== undefined)
    throw new InputError(
      `${flag} cannot have ${JSON.stringify(odd)}: write host names, addresses or aliases from ~/.ssh/config, as in -H gpu1,me@gpu2. A port goes in that file.`,
    );
  const twice = hosts.find((host, index) => hosts.indexOf(host) !== index);
  if (twice)
    throw new InputError(`${flag} names ${twice} twice. For more ranks on a host, give --devices, such as cpu:2.`);
  return hosts;
}

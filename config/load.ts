import * as path from "node:path";
import { parseDocument, placeOf } from "./document";
import { fileSchema, rayFileSchema, type FileKeys, type RayFileKeys } from "./file";
import { idleKeyFaults, keyFaults, unsupportedFaults, wholeFileFaults } from "./file-rules";
import { assertIsNotForeign } from "./foreign";
import { publishOf, takesArguments } from "./job";
import { jobFaults, literalFaults } from "./job-rules";
import { loginsOf } from "./logins";
import { cloudFaults, machinesOf, strayPlaceholders } from "./machines";
import { type ClusterModel, type PlaceHosts } from "./model";
import { chiaNodes, rayLauncherNodes } from "./nodes";
import { readMerged, type MergedDocument } from "./overlay";
import { canMove, delaysIn, keysAt, placeFaults, placesIn, type RunPlace } from "./places";
import { InputError, problemAt, type Problem } from "./problems";
import { isRayLauncherFile } from "./ray-launcher";
import { formatPath, Reader } from "./reader";
import { onSlurm, slurmFaults, withSlurmWorkers } from "./slurm-nodes";
import type { Source } from "./source";
import { fault, type Fault } from "./topology-rules";
import { tunnelledOf } from "./tunnelled";
import { asText, Variables, type Values } from "./variables";

export interface LoadOptions {
  /**
   * Values for `${NAME}`, and `FDL_ENV`.
   * @default process.env
   */
  readonly variables?: Values;
}

/** @throws InputError with every problem that the file has. */
export function loadFile(file: string, { variables = process.env }: LoadOptions = {}): ClusterModel {
  return loadDocument(readMerged(file, variables.FDL_ENV), path.dirname(file), variables);
}

/** As `loadFile`, for text that stands for `file`. It follows no overlay. */
export function loadText(text: string, file: string, { variables = process.env }: LoadOptions = {}): ClusterModel {
  return loadDocument({ root: parseDocument(text, file), texts: {} }, path.dirname(file), variables);
}

/** They follow `publish.args`, and stay text. */
export function withMoreArgs(model: ClusterModel, more: readonly string[] = []): ClusterModel {
  const { publish } = model;
  if (more.length === 0) return model;
  if (!publish) throw new InputError("The file has no publish block, so nothing would get the further arguments.");
  return { ...model, publish: { ...publish, args: [...publish.args, ...more.map(asText)] } };
}

/** Refuses a file that plans but cannot be brought up. */
export function assertDeployable(model: ClusterModel, { preview }: { preview: boolean }): void {
  const problems = [...model.unsupported, ...(preview ? [] : model.unsetInEnv)];
  const { command, args = [], place = model.run.place } = model.publish ?? {};
  if (command && args.length > 0 && !takesArguments(command))
    problems.push(
      problemAt(place, "publish.command ends in a way that no argument can follow", 'write "$@" where they go'),
    );
  if (problems.length > 0) throw new InputError(problems);
}

/** Relative paths start at `folder`. */
export function loadDocument({ root, texts, moved }: MergedDocument, folder: string, values: Values): ClusterModel {
  const variables = new Variables(values);
  const locate = (faults: readonly Fault[]): Problem[] =>
    faults.map((f) => problemAt(placeOf(root, f.path), `${formatPath(f.path)} ${f.message}`.trimStart(), f.fix));
  assertIsNotForeign(root);
  const reader = new Reader(variables);
  const isRayFile = isRayLauncherFile(root);
  const salvaged = isRayFile ? reader.read(rayFileSchema, root) : reader.read(fileSchema, root);
  // An ignored key is often the cause of an error.
  const refuseIfAny = (errors: readonly Problem[]): void => {
    if (errors.length > 0) throw new InputError([...errors, ...reader.warnings]);
  };
  refuseIfAny([...reader.errors, ...locate([...keyFaults(salvaged), ...jobFaults(salvaged, root)])]);

  const keys = withSlurmWorkers(salvaged as FileKeys);
  const keyed = { keys, root, folder: path.resolve(folder), moved };
  refuseIfAny(locate([...cloudFaults(keys), ...placeFaults(keys)]));
  const places = placesIn(keys);
  const hostsOf = (place: RunPlace): PlaceHosts => {
    const there = { ...keyed, keys: keysAt(keys, place) };
    const written = isRayFile ? rayLauncherNodes({ ...keyed, keys: salvaged as RayFileKeys }) : chiaNodes(there);
    refuseIfAny(locate([...(place.hosts ? cloudFaults(there.keys) : []), ...slurmFaults(there, written)]));
    const { head, groups, joiner, slurm } = onSlurm(there, written);
    refuseIfAny(locate(wholeFileFaults(there, { head, groups }, isRayFile)));
    const machines = machinesOf(there);
    const logins = loginsOf(there, { head, groups }, machines);
    const login = slurm && logins.get(slurm.host);
    const cluster = slurm && login && { nodes: slurm, login, groups };
    return {
      head,
      groups,
      joiner,
      slurm,
      cluster,
      machines,
      logins,
      tunnelled: tunnelledOf(there, logins.keys(), machines),
    };
  };
  const each = places.map((kind) => hostsOf({ kind }));
  const [nodes] = each as [PlaceHosts];
  const { logins, machines } = nodes;
  const cluster = places.length > 1 ? each.find(({ slurm }) => slurm)?.cluster : undefined;
  const hostsAt = (at: RunPlace): PlaceHosts => {
    const hosts = hostsOf(at);
    const isNamedTwice = cluster && !hosts.slurm && hosts.logins.has(cluster.nodes.host);
    const name = cluster?.nodes.host ?? "";
    refuseIfAny(locate(fault(isNamedTwice, ["slurm_nodes", name], "has the name of a host", "give it another")));
    return { ...hosts, at, cluster: hosts.cluster ?? cluster };
  };
  if (cluster) hostsAt({ kind: places[0] ?? "own" });
  return {
    folder: keyed.folder,
    files: Object.keys(texts),
    ...nodes,
    cluster: nodes.cluster ?? cluster,
    places,
    hostsAt,
    canMove: canMove(keys),
    after: places.includes("rented") ? Math.max(...delaysIn(keys).values()) : undefined,
    mayRent: keys.aws_nodes !== undefined || keys.gcp_nodes !== undefined,
    env: { ...keys.env, ...keys.cluster?.env },
    mountFilters: { exclude: keys.rsync_exclude, files: keys.rsync_filter },
    topology: keys.cluster,
    rayAuthMode: keys.auth_mode,
    publish: keys.publish && {
      ...publishOf(keys.publish),
      ...movedSource(keys.publish.source, moved?.source),
      place: placeOf(root, ["publish", "source"]),
      places: {
        build: placeOf(root, ["publish", "build"]),
        command: placeOf(root, ["publish", "command"]),
        args: placeOf(root, ["publish", "args"]),
        interpreter: placeOf(root, ["run", "interpreter"]),
      },
    },
    // Slurm itself starts a job again that has lost a node.
    run: {
      ...keys.run,
      ...(nodes.slurm && places.length === 1 && { on_lost_host: "fail" }),
      place: placeOf(root, ["run", "results"]),
    },
    variables,
    warnings: [
      ...reader.warnings,
      ...locate([...idleKeyFaults(keyed, nodes, logins), ...literalFaults(keys)]),
      ...strayPlaceholders(root, machines),
    ],
    unsupported: locate(unsupportedFaults(keyed, nodes)),
    unsetInEnv: reader.unsetInEnv,
  };
}

function movedSource({ origin }: Source, copy: string | undefined): { source?: Source } {
  return copy === undefined ? {} : { source: { kind: "local", origin, path: copy, kept: true } };
}

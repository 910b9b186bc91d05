import { plural } from "../config/amounts";
import { loadFile, loadText, type LoadOptions } from "../config/load";
import type { ClusterModel } from "../config/model";
import { InputError } from "../config/problems";
import { formatPath } from "../config/reader";
import type { ClusterController, ClusterWorker, Topology } from "../config/topology";
import { DEFAULT_JOIN_TIMEOUT, rankFaults, topologyFaults } from "../config/topology-rules";
import { range } from "./collections";
import { DEFAULT_CONTROLLER_PORT, envelopeFor, type Envelope } from "./envelope";

/** `controller.join` with its defaults worked out. */
export interface JoinWindow {
  /** The fewest ranks that a run may start with. */
  readonly quorum: number;
  /** The window closes at once on reaching this many ranks. */
  readonly target: number | undefined;
  readonly timeoutSeconds: number;
  readonly capSeconds: number;
  readonly start: "auto" | "manual" | "hybrid";
  readonly bind: "127.0.0.1" | "0.0.0.0";
  readonly openAdmission: boolean;
}

const DEFAULT_JOIN_CAP = 600;

/** A cluster's topology as floDl's `cluster:` block describes it, and the operations on it. */
export class ClusterConfig {
  readonly controller: ClusterController & { port: number };
  readonly workers: ClusterWorker[];
  readonly env: Record<string, string>;
  readonly gpu_ram_share: number | undefined;

  /** Copies `topology`. Call `validate` to check one that did not come from a file. */
  constructor(topology: Topology) {
    const { controller, workers, env, gpu_ram_share } = structuredClone(topology);
    this.controller = { ...controller, port: controller.port ?? DEFAULT_CONTROLLER_PORT };
    this.workers = workers;
    this.env = env ?? {};
    this.gpu_ram_share = gpu_ram_share;
  }

  /** Reads and validates the `cluster:` block of a file, with its overlays. */
  static load(file: string, options?: LoadOptions): ClusterConfig {
    return ClusterConfig.from(loadFile(file, options));
  }

  /** Reads and validates the `cluster:` block of YAML or JSON text. */
  static parse(text: string, options?: LoadOptions): ClusterConfig {
    return ClusterConfig.from(loadText(text, "<text>", options));
  }

  private static from({ topology, variables, unsetInEnv }: ClusterModel): ClusterConfig {
    if (!topology) throw new InputError("the file has no cluster: block");
    if (unsetInEnv.length > 0) throw new InputError(unsetInEnv);
    const workers = topology.workers.map((worker) =>
      worker.env ? { ...worker, env: variables.expandEach(worker.env) } : worker,
    );
    return new ClusterConfig({ ...topology, workers, env: variables.expandEach(topology.env ?? {}) });
  }

  /** Total ranks, which is 0 until `populateRanks`. */
  worldSize(): number {
    return this.workers.reduce((sum, worker) => sum + worker.ranks.length, 0);
  }

  spansMultipleHosts(): boolean {
    return this.workers.length > 1;
  }

  /**
   * Checks the topology, and once ranks are populated, their shape too.
   * @throws InputError that names every broken rule.
   */
  validate(): void {
    const lines = [...topologyFaults(this), ...rankFaults(this)].map(
      ({ path, message, fix }) => `${formatPath(["cluster", ...path])} ${message}\n  fix: ${fix}`,
    );
    if (lines.length > 0) throw new InputError(lines.join("\n"));
  }

  /**
   * Numbers the ranks in worker order, replacing any that were there.
   * @throws InputError, changing nothing, unless each worker has a count of 1 or more.
   */
  populateRanks(deviceCounts: readonly number[]): void {
    if (deviceCounts.length !== this.workers.length) {
      throw new InputError(
        `got ${plural(deviceCounts.length, "device count")} for ${plural(this.workers.length, "worker")}`,
      );
    }
    const bad = deviceCounts.findIndex((count) => !Number.isInteger(count) || count < 1);
    if (bad >= 0) {
      throw new InputError(
        `${String(this.workers[bad]?.host)} has ${String(deviceCounts[bad])} devices, and needs 1 or more`,
      );
    }
    let next = 0;
    for (const [index, worker] of this.workers.entries()) {
      worker.ranks = range(deviceCounts[index] ?? 0, next);
      next += worker.ranks.length;
    }
  }

  /** The whole topology, with floDl's key order and omissions. */
  canonicalJson(): string {
    const { host, port, path, docker, arch, data_path, join } = this.controller;
    const joinKeys = [
      "min_rank_start",
      "join_timeout",
      "target_ranks",
      "max_join_timeout",
      "open_admission",
      "discovery",
      "token",
      "tunnel_only",
      "start",
    ] as const;
    const controller = {
      host,
      port,
      path,
      docker,
      arch,
      data_path,
      join: join && Object.fromEntries(joinKeys.map((key) => [key, join[key]])),
    };
    const topology = {
      controller,
      workers: this.workers.map(canonicalWorker),
      env: sorted(this.env),
      gpu_ram_share: this.gpu_ram_share,
    };
    // floDl holds the share as a float, and so prints a whole one as 1.0.
    return JSON.stringify(topology, null, 2).replace(/^( *"gpu_ram_share": \d+)(,?)$/gm, "$1.0$2");
  }

  /** What one worker needs to know: itself, the controller and the size of the world. */
  localEnvelopeFor(worker: ClusterWorker): Envelope {
    return envelopeFor(this.controller, worker, { worldSize: this.worldSize(), workers: this.workers.length });
  }

  sshTarget(worker: ClusterWorker): string {
    return worker.ssh?.target ?? worker.host;
  }

  /** The window's settings for the ranks that are populated now. */
  joinWindow(): JoinWindow {
    const join = this.controller.join ?? {};
    const timeoutSeconds = join.join_timeout ?? DEFAULT_JOIN_TIMEOUT;
    const remote = this.workers.filter((worker) => worker.host !== this.controller.host);
    const loopback =
      join.tunnel_only === true || (!join.discovery && remote.length > 0 && remote.every((worker) => worker.tunnel));
    return {
      quorum: join.min_rank_start ?? this.worldSize(),
      target: join.target_ranks ?? (join.discovery || join.start === "manual" ? undefined : this.worldSize()),
      timeoutSeconds,
      capSeconds: join.max_join_timeout ?? Math.max(DEFAULT_JOIN_CAP, timeoutSeconds),
      start: join.start ?? "auto",
      bind: loopback ? "127.0.0.1" : "0.0.0.0",
      openAdmission: join.token === undefined && (join.open_admission === true || loopback),
    };
  }
}

function canonicalWorker(worker: ClusterWorker): Record<string, unknown> {
  const { host, ranks, local_devices, nccl_socket_ifname, path, ssh, tunnel, arch, data_path, gpu_ram_share, docker } =
    worker;
  const { target, port, user, identity_file, options } = ssh ?? {};
  return {
    host,
    ranks,
    local_devices,
    nccl_socket_ifname,
    path,
    ssh: ssh && { target, port, user, identity_file, options: options?.length ? options : undefined },
    tunnel: tunnel || undefined,
    arch,
    data_path,
    gpu_ram_share,
    docker,
    env: sorted(worker.env),
  };
}

function sorted(env: Readonly<Record<string, string>> = {}): Record<string, string> | undefined {
  const entries = Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

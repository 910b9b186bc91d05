// A model of the machines around one stack: its hosts with a GPU each, their workers, and rivals for the GPUs.
// The decisions are the real ones. What a host does by itself follows keeper.sh and gpus.sh.
import assert from "node:assert/strict";
import { Records } from "../../plan/records";
import { runStatus } from "../../run/lifecycle/status";

export const TIMEOUT = 15_000;
export const HOSTS = ["a", "b", "c", "d"];
export const SITES = Object.fromEntries(
  HOSTS.map((name) => [name, { name, id: name, folder: name, here: "", ssh: [] }]),
);

export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1) >>> 0;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return ((state ^ (state >>> 15)) >>> 0) / 2 ** 32;
  };
}

/** One attempt's ranks on one host. */
interface Worker {
  run;
  /** While it is out of touch with its peers, since when. */
  aloneSince?: number;
  /** When its ranks end, and how. */
  endsAt: number;
  exit: string;
  lost?: number;
  isVanished?: boolean;
  /** A stop has not reached it. */
  wasMissed?: boolean;
}

export class Host {
  worker?: Worker;
  /** From everything, or only from the controller. */
  isCut = false;
  isHidden = false;
  clockAhead = 0;
  rivalUntil = 0;
  /** The run holds the GPU, with no ranks on it. */
  keepsGpu = false;
  hasResults = false;

  constructor(readonly name: string) {}

  get answers() {
    return !this.isCut && !this.isHidden;
  }
}

const statuses = new Map();

export class World {
  time = 0;
  readonly hosts = HOSTS.map((name) => new Host(name));
  isControllerCut = false;

  constructor(readonly random: () => number) {}

  host(name: string) {
    return this.hosts[HOSTS.indexOf(name)];
  }

  answers(name: string) {
    return !this.isControllerCut && this.host(name).answers;
  }

  isRunning({ worker }: Host) {
    return worker !== undefined && !worker.isVanished && worker.endsAt > this.time;
  }

  isFree(host: Host) {
    return host.rivalUntil <= this.time;
  }

  /** Lets time pass on the hosts. */
  pass(milliseconds: number) {
    const running = this.hosts.filter((host) => this.isRunning(host));
    const until = this.time + milliseconds;
    for (const host of running) this.confer(host, until);
    this.time = until;
    for (const host of running) if (!this.isRunning(host)) host.keepsGpu = host.worker.exit !== "0 exited";
  }

  private confer(host: Host, until: number) {
    const { worker } = host;
    const position = worker.run.members.findIndex((member) => member.host !== host.name);
    const peer = position < 0 ? undefined : this.host(worker.run.members[position].host);
    if (!peer || worker.lost !== undefined) return;
    const other = peer.worker?.run === worker.run && !peer.worker.isVanished ? peer.worker : undefined;
    if (other && !host.isCut && !peer.isCut) {
      worker.aloneSince = undefined;
      if (other.endsAt <= this.time && other.exit !== "0 exited") this.end(worker, this.time + 1000, "143 halted");
      return;
    }
    worker.aloneSince ??= this.time;
    // A collective may fail at once.
    if (!host.isCut && this.random() < 0.03) this.end(worker, this.time + 1, "1 exited");
    const givenUpAt = worker.aloneSince + TIMEOUT;
    if (givenUpAt > until || givenUpAt > worker.endsAt) return;
    worker.lost = position;
    this.end(worker, givenUpAt + (host.isCut ? 9000 : 500), "143 halted");
  }

  private end(worker: Worker, at: number, exit: string) {
    if (at < worker.endsAt) Object.assign(worker, { endsAt: at, exit });
  }

  stopRanks(names: readonly string[], keepsGpus = false) {
    for (const { worker } of names.filter((name) => !this.answers(name)).map((name) => this.host(name)))
      if (worker) worker.wasMissed = true;
    for (const host of names.filter((name) => this.answers(name)).map((name) => this.host(name))) {
      const wasRunning = this.isRunning(host);
      if (wasRunning) this.end(host.worker, this.time, "143 stopped");
      host.keepsGpu = keepsGpus && (wasRunning || host.keepsGpu);
    }
  }

  start(run, duration: number, fails: boolean) {
    for (const other of this.hosts.filter((host) => this.isRunning(host)))
      // Alone on its host, a worker has no peer to miss. It writes to that host's disk, and is stopped on its return.
      assert.ok(
        other.worker.run.members.length === 1 && other.worker.wasMissed,
        `two attempts write at once, one on ${other.name}`,
      );
    for (const { host: name } of run.members) {
      const host = this.host(name);
      host.worker = { run, endsAt: this.time + duration, exit: fails ? "1 exited" : "0 exited" };
      host.keepsGpu = false;
      host.hasResults = true;
    }
  }

  reboot(host: Host) {
    if (this.isRunning(host)) host.worker.isVanished = true;
    host.keepsGpu = false;
    host.rivalUntil = 0;
  }

  /** A rival in the queue takes whatever GPU has no holder. */
  offer(host: Host, duration: number) {
    if (!this.isRunning(host) && !host.keepsGpu) host.rivalUntil = this.time + duration;
  }

  assertOneHolderEach() {
    for (const host of this.hosts)
      assert.ok(
        this.isFree(host) || !(this.isRunning(host) || host.keepsGpu),
        `the GPU of ${host.name} has two holders`,
      );
  }

  /** The real reading of what the hosts would report. */
  status(run) {
    const reports = run.members.map(({ host }, rank) => this.report(host, rank, run));
    const key = `${run.id} ${run.members.map(({ host }) => host)} ${reports}`;
    if (!statuses.has(key)) {
      const looks = run.members.flatMap(({ host }, rank) =>
        reports[rank] === undefined ? [] : [[SITES[host], { records: new Records(reports[rank]), clockAhead: 0 }]],
      );
      statuses.set(key, runStatus(run, new Map(looks)));
    }
    return statuses.get(key);
  }

  private report(name: string, rank: number, run) {
    if (!this.answers(name)) return undefined;
    const host = this.host(name);
    const { worker } = host;
    if (!worker) return "";
    const lines = `run ${worker.run.id}\n`;
    if (worker.isVanished) return `${lines}abandoned w-${rank}`;
    if (this.isRunning(host)) return `${lines}supervised w-${rank}`;
    const lost = worker.lost === undefined || worker.run !== run ? "" : `lost ${worker.lost}\n`;
    return `${lines}${lost}exit ${rank} ${worker.exit} ${1_800_000_000_000 + host.clockAhead}`;
  }
}

import type { ClusterModel } from "../../config/model";
import { lookAt } from "../../host/look";
import { isHere, siteOf, type Site, type StackIdentity } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { fit, lacksData, needsGpus, type Demand } from "../../plan/fitting";
import { soleWorkerOf } from "../../plan/host-queue";
import { describeWorker, type PlacedWorker, type Seat } from "../../plan/placement";
import type { Plan } from "../../plan/plan";
import { nextNumber, ownPlaceIn } from "../../plan/tickets";
import { chooseSite } from "../../sources/owned/survey";
import { capabilitiesOf } from "../../sources/table";
import { type HostWait, type Wait } from "../../store/jobs";
import type { StackRecord } from "../../store/record";
import { readRunState } from "../../store/state-file";
import { advance, lockOutDaemon, queuedRun } from "../hosts/advance";
import { takeInventory } from "../outputs/inventory";
import { writtenIn } from "../outputs/selection";
import { HostProbes } from "../queue/host-probes";
import { QueuePlace } from "../queue/queue-place";

// Placement looks first: a worker that is not tied to its host goes to one that answers and has its GPUs free.

export interface Subject {
  readonly stack: StackIdentity;
  readonly model: ClusterModel;
  readonly memory: StackRecord;
  /** With each worker where it would go if every host were free. */
  readonly plan: Plan;
  /** A run is about to start. */
  readonly starts: boolean;
  readonly queues: boolean;
  /** The run has other places, in which it also waits. */
  readonly waitsInAll?: boolean;
  /** It has started in another place, and keeps the ticket with which it has looked for this one. */
  readonly goesOn?: boolean;
  readonly isPreview: boolean;
  /** The hosts that the daemon has found silent. */
  readonly silent?: readonly string[];
}

export interface Placing {
  /** Undefined if they are as the plan has them. */
  readonly seats?: readonly Seat[];
  readonly wait?: Wait;
  readonly hostWait?: HostWait;
  readonly news: readonly string[];
}

export const NEEDS_CONTROLLER = "This machine must stay on until then, unless you name another with --via.";

const seatOf = ({ type, index, host }: Seat): Seat => ({ type, index, host });

export async function placingOf(subject: Subject): Promise<Placing> {
  const { model, plan, starts } = subject;
  const needsOwnGpus = plan.workers.some(
    (worker) => needsGpus(worker) && capabilitiesOf(model, worker.host).standsReady,
  );
  const queues =
    subject.queues && starts && (needsOwnGpus || (subject.waitsInAll === true && model.slurm !== undefined));
  const mayMove = plan.workers.filter(
    (worker) => worker.group.pool.length > 1 && capabilitiesOf(model, worker.host).standsReady,
  );
  const fresh = mayMove.filter((worker) => !hasPlace(subject.memory, worker));
  const placed = starts ? mayMove.filter((worker) => needsGpus(worker) && !fresh.includes(worker)) : [];
  if (fresh.length + placed.length === 0 && !queues) return { news: [] };

  const movable = new Set([...fresh, ...placed]);
  const demand: Demand = { workers: plan.workers, movable };
  const hostProbes = new HostProbes(model, demand, ownSitesOf(subject));
  for (const host of subject.silent ?? []) hostProbes.silent.add(host);
  const scout = (hosts: readonly string[]): Promise<void> =>
    hostProbes.scout(hosts.filter((host) => !hostProbes.silent.has(host)));
  await scout([
    ...[...movable].map(({ host }) => host),
    ...(queues ? hostProbes.gpuSites.map(({ name }) => name) : []),
  ]);
  const isWithoutData = (worker: PlacedWorker): boolean => lacksData(worker, hostProbes.probes.get(worker.host));
  const isAsPlanned = (): boolean =>
    fit({ ...demand, movable: new Set() }, hostProbes) !== undefined &&
    fresh.every((worker) => !hostProbes.silent.has(worker.host) && !isWithoutData(worker));
  if (!queues && isAsPlanned()) return { news: [] };

  // The runs that `muster run` puts in one stack have nothing to do with each other.
  for (const worker of model.isFromOptions ? [] : await tiedAmong(placed, subject, hostProbes.sites))
    movable.delete(worker);
  await scout([...movable].flatMap(({ group }) => group.pool));
  const waitsOn = queues ? hostToWaitOn(subject, hostProbes) : undefined;
  const workers = queues ? await turnOf(subject, hostProbes, waitsOn) : fit(demand, hostProbes);
  if (typeof workers === "string") {
    const news = model.isFromOptions && !subject.waitsInAll ? [] : [workers];
    const { number, since } = readRunState(subject.stack).ticket ?? { number: 0, since: 0 };
    if (waitsOn) return { hostWait: { place: { number, since } }, news };
    const positions = plan.workers.flatMap((worker, position) => (movable.has(worker) ? position : []));
    return { wait: { seats: plan.workers.map(seatOf), movable: positions }, news };
  }
  // Where they fit nowhere, the steps say what stands in the way.
  if (!workers) return { news: [] };
  const news = plan.workers.flatMap((worker, position) => {
    const { host } = workers[position] ?? worker;
    const lack = isWithoutData(worker) ? "lacks its data_path" : "lacks free GPUs for it";
    const why = hostProbes.silent.has(worker.host) ? "does not answer" : lack;
    return host === worker.host ? [] : `This puts ${describeWorker({ ...worker, host })}, as ${worker.host} ${why}.`;
  });
  return {
    seats: news.length > 0 ? [...workers.map(seatOf), ...plan.lost] : undefined,
    news: model.isFromOptions ? [] : news,
  };
}

/** A run on the controller itself is left to the daemon, with which it outlasts a reboot. One that the daemon has stays so. */
function hostToWaitOn(
  { stack, model, plan, goesOn }: Subject,
  { demand, probes, sites }: HostProbes,
): string | undefined {
  const { host = "" } = soleWorkerOf(model, plan) ?? {};
  const site = sites.get(host);
  const isSettled = demand.movable.size === 0 && probes.has(host) && !goesOn && queuedRun(stack) === undefined;
  return site && isSettled && !isHere(site) ? host : undefined;
}

/** Its host has been claimed for it, and if it has anything to bring up, that has passed. */
export function hasPlace(memory: StackRecord, worker: PlacedWorker): boolean {
  const seat = memory.ledger?.seats.find(
    ({ type, index, host }) => type === worker.type && index === worker.index && host === worker.host,
  );
  const isClaimed = (memory.onHost("claim", worker.host) ?? memory.onHost("setup", worker.host)) !== undefined;
  return seat !== undefined && isClaimed && (seat.node === undefined || memory.node(worker) !== undefined);
}

/** As the steps will reach them, so that they find the connections open. */
export function ownSitesOf({
  stack,
  model,
  memory,
  plan,
}: Pick<Subject, "stack" | "model" | "memory" | "plan">): Map<string, Site> {
  const planned = new Map(plan.hosts.map((host) => [host.name, host]));
  const known = new Map(memory.sites.map((site) => [site.name, site]));
  const paths = new Map(model.groups.flatMap(({ pool, path }) => pool.map((host) => [host, path] as const)).reverse());
  const owned = [...paths].filter(([host]) => capabilitiesOf(model, host).standsReady);
  return new Map(
    owned.map(([name, path]) => {
      const host = planned.get(name);
      return [
        name,
        host ? chooseSite(stack, host, known.get(name)) : siteOf(stack, name, lookUp(model.logins, name), path),
      ];
    }),
  );
}

/** Those that run there or hold outputs there, or whose host does not say. */
async function tiedAmong(
  workers: readonly PlacedWorker[],
  { memory }: Subject,
  sites: ReadonlyMap<string, Site>,
): Promise<PlacedWorker[]> {
  const theirs = memory.sites.filter(({ name }) => sites.has(name) && workers.some(({ host }) => host === name));
  const looks = await lookAt(theirs);
  const tied = await Promise.all(
    theirs.map(async (site) => {
      const here = workers.filter(({ host }) => host === site.name);
      const records = looks.get(site)?.records;
      if (!records)
        return here.filter(({ key, host }) =>
          memory.run?.members.some((member) => member.host === host && member.key === key),
        );
      const stores = records.one("run") === undefined ? [] : (await takeInventory(site, true)).stores;
      const hasRanks = records.one("waits") === undefined;
      const holding = stores.filter(
        (store) => (store.isLive && hasRanks) || writtenIn(store).some(({ kind }) => kind === "f"),
      );
      const runs = ({ key, group }: PlacedWorker): boolean =>
        group.setup.start.length > 0 && records.all("alive").includes(key);
      return here.filter(
        (worker) => runs(worker) || holding.some((store) => (store.worker ?? worker.key) === worker.key),
      );
    }),
  );
  return tied.flat();
}

/** Takes a ticket, or keeps the stack's own. The result is the workers if their turn has come, or else a sentence on the wait. */
async function turnOf(
  { stack, model, memory, waitsInAll, goesOn, isPreview }: Subject,
  hostProbes: HostProbes,
  waitsOn: string | undefined,
): Promise<PlacedWorker[] | string | undefined> {
  const { ticket } = readRunState(stack);
  const earlier = (goesOn ? ticket?.leaves : ticket?.run) === undefined ? undefined : ticket;
  const place = earlier ??
    ownPlaceIn(hostProbes.probes.values()) ?? { number: nextNumber(hostProbes.probes.values()), since: Date.now() };
  const line = new QueuePlace(stack, hostProbes, place);
  const mayYetFit = line.isFeasible || (hostProbes.silent.size > 0 && hostProbes.probes.size > 0);
  if (!mayYetFit && !waitsInAll) return undefined;
  const turn = (): PlacedWorker[] | undefined => (model.slurm ? undefined : line.turn);
  const waiting = (): string => {
    if (waitsOn)
      return `The run is queued, as its GPUs are not free. ${waitsOn} is set up now, and starts it at its turn.`;
    if (waitsInAll)
      return `The run waits in each of its places, and starts in the first that can take it. ${NEEDS_CONTROLLER}`;
    const why = line.isFeasible
      ? "its GPUs are not free"
      : `it needs ${[...hostProbes.silent].join(" or ")}, which does not answer`;
    return `The run is queued, as ${why}. It starts by itself when its turn comes. ${NEEDS_CONTROLLER}`;
  };
  if (isPreview) return turn() ?? waiting();
  await lockOutDaemon(stack, "change");
  const sites = hostProbes.gpuSites;
  // A withdrawal goes to the login node too, and ends the job that waits there.
  const logins = memory.sites.filter(({ name }) => name === model.cluster?.nodes.host);
  const stays = (name: string): boolean =>
    name === model.cluster?.nodes.host || sites.some((site) => site.name === name);
  if (ticket?.sites.some(({ name }) => !stays(name))) await advance(stack, { kind: "ticket withdrawn" });
  await advance(stack, {
    kind: "ticket taken",
    ticket: {
      ...earlier,
      number: place.number,
      since: place.since,
      sites: [...sites, ...logins],
      hasLostRace: undefined,
      isServed: undefined,
    },
  });
  await line.standEverywhere();
  line.keepAlive();
  const workers = turn();
  return workers && (await line.reserve(workers)) ? workers : waiting();
}

/** What is declared while the run waits: nothing new is set up, and nothing is rented. */
export function whileQueued(
  model: ClusterModel,
  memory: StackRecord,
  plan: Plan,
): { model: ClusterModel; seats: Seat[] } {
  if (memory.sites.length === 0)
    return { model: { ...model, head: undefined, groups: [], machines: new Map() }, seats: [] };
  const machines = new Map(
    [...model.machines].filter(([host, { name }]) => memory.machines.has(name) || host === model.head?.host),
  );
  const seats = plan.workers.map((worker): Seat => ({
    ...seatOf(worker),
    isLost: hasPlace(memory, worker) ? undefined : true,
  }));
  return { model: { ...model, machines }, seats };
}

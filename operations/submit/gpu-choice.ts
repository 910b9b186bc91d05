// `--gpus`: which hosts a run goes to. The run's own probe has the last word on the GPUs.
import { plural } from "../../config/amounts";
import { loadText } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { disconnect, logIn, logInAtTerminal } from "../../host/connections";
import { siteOf, type Site } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { suitableGpus } from "../../plan/devices";
import { obstaclesOf } from "../../plan/gpu-use";
import { driverFault } from "../../plan/gpus";
import { planCluster, type RankWorker } from "../../plan/plan";
import { spread, type GpusByHost } from "../../plan/spread";
import { hasStarter } from "../../run/hosts/standing";
import { probeSettings } from "../../run/queue/probe-settings";
import { withForebears } from "../../run/reconcile/inputs";
import { History, type RunEntry } from "../../store/history/history";
import { holdersFirst, layersOf } from "../../store/results/layers";
import { runFileAt, runStacksOf } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import { hostsOf, runFileOf } from "../run-file";
import type { RunOrder } from "./order";

interface Offer {
  readonly free: readonly number[];
  /** If no other run or program had any. */
  readonly all: readonly number[];
  /** Why it has no more that are free. */
  readonly obstacles: readonly string[];
}

/** What the hosts have said, from the one that is preferred. One that does not answer offers nothing. */
type Offers = ReadonlyMap<string, Offer>;

/** For a run without GPUs, a host has this one place. */
const PLACE = [0];

export class GpuChoice {
  private readonly count: number;
  private readonly model: ClusterModel;
  private offers?: Offers;

  constructor(
    private readonly history: History,
    private readonly order: RunOrder,
  ) {
    const { folder, command, options } = order;
    this.count = options.gpus ?? 0;
    const text = runFileOf(folder, command, { ...options, gpus: 1, variables: [] }).textWith(folder);
    this.model = loadText(text, runFileAt(folder));
  }

  /** A stack of the folder lends its connection. The holds of the one that is `replaced` are in nobody's way. */
  private async sites(replaced?: string): Promise<{ site: Site; isLent: boolean }[]> {
    const workspace = await Workspace.open("");
    const stacks = replaced === undefined ? runStacksOf(this.order.folder).map(({ stack }) => stack) : [replaced];
    const known = stacks.flatMap((stack) => workspace.recall(stack).sites);
    const inputs = withForebears(this.history.runs(), this.order.needs);
    const keepers = inputs.flatMap(({ folder }) =>
      layersOf(folder).flatMap(({ isPartial, host }) => (isPartial ? host : [])),
    );
    const hosts = holdersFirst(hostsOf(this.order.options), inputs);
    const able = hosts.filter((host) => keepers.every((keeper) => keeper === host));
    return (able.length > 0 ? able : hosts).map((host) => {
      const aside = siteOf({ name: "look", id: this.history.id }, host, lookUp(this.model.logins, host), "~");
      const lent = known.find(({ name }) => name === host);
      return {
        site: lent ? { ...lent, folder: replaced === undefined ? aside.folder : lent.folder } : aside,
        isLent: lent !== undefined,
      };
    });
  }

  private async offerOf(site: Site): Promise<Offer> {
    const none = (why: string): Offer => ({ free: [], all: [], obstacles: [why] });
    if (this.count === 0)
      return (await logIn(site)) ? none("it does not answer") : { free: PLACE, all: PLACE, obstacles: [] };
    const [worker] = planCluster(this.model).rankWorkers as [RankWorker];
    const { status, stderr, records } = await call(site, "probe_aside", probeSettings(this.model, [worker], false));
    if (status !== 0) return none(stderr.replaceAll("\n", " "));
    const suitable = suitableGpus(worker, records);
    if (!suitable) return none(driverFault(records) ?? "it has no GPU");
    const { taken, inUse } = obstaclesOf(records, suitable.vendor);
    const busy = new Map([...inUse, ...taken].filter(([gpu]) => suitable.devices.includes(gpu)));
    return {
      all: suitable.devices,
      free: suitable.devices.filter((gpu) => !busy.has(gpu)),
      obstacles: [...busy].sort(([a], [b]) => a - b).map(([gpu, why]) => `GPU ${gpu} is ${why}`),
    };
  }

  private async look(replaced?: string): Promise<Offers> {
    const sites = await this.sites(replaced);
    await logInAtTerminal(sites.map(({ site }) => site));
    const offers = await inParallel(sites, async ({ site, isLent }) => {
      const offer = await this.offerOf(site);
      if (!isLent) await disconnect(site, false);
      return [site.name, offer] as const;
    });
    return (this.offers = new Map(offers));
  }

  private among(offers: Offers, kind: "free" | "all", rivals: readonly RunEntry[] = []): GpusByHost | undefined {
    const left = [...offers].map(([host, offer]) => {
      const claimed = rivals.flatMap(({ claims }) => claims?.[host] ?? []);
      return [host, offer[kind].filter((gpu) => !claimed.includes(this.count === 0 ? -1 : gpu))] as const;
    });
    const chosen = spread(Math.max(1, this.count), new Map(left));
    return chosen && this.count === 0 ? new Map([...chosen.keys()].map((host) => [host, [-1]])) : chosen;
  }

  /** The runs whose choices this one has to keep clear of. Runs without GPUs share a host, unless they are of one grid. */
  private rivalsOf(entry: RunEntry, runs: readonly RunEntry[], replaced?: string): RunEntry[] {
    const isRival = (run: RunEntry): boolean =>
      (replaced === undefined || run.stack !== replaced) &&
      (this.count > 0 || (run.batch !== undefined && run.batch === entry.batch));
    return runs.filter((run) => run.number !== entry.number && run.claims && isRival(run) && hasStarter(run));
  }

  /** Chooses free GPUs, and notes them in the history, so that runs which start together choose others. */
  async claim(entry: RunEntry, replaced?: string): Promise<GpusByHost | undefined> {
    // One that starts during the look is in neither that nor the history afterwards.
    const before = this.rivalsOf(entry, this.history.runs(), replaced);
    if (this.offers && before.length > 0 && !this.among(this.offers, "all", before)) return undefined;
    const offers = await this.look(replaced);
    let chosen: GpusByHost | undefined;
    this.history.amend([entry.number], (_, runs) => {
      chosen = this.among(offers, "free", [...before, ...this.rivalsOf(entry, runs, replaced)]);
      return { claims: chosen && Object.fromEntries(chosen) };
    });
    return chosen;
  }

  /** The hosts that answer now have enough GPUs, free or not. */
  async couldFit(): Promise<boolean> {
    return this.among(await this.look(), "all") !== undefined;
  }

  /** After a start that has failed. */
  async hasLost(chosen: GpusByHost, replaced?: string): Promise<boolean> {
    const offers = this.count > 0 ? await this.look(replaced) : undefined;
    return [...chosen].some(([host, gpus]) => offers && gpus.some((gpu) => !offers.get(host)?.free.includes(gpu)));
  }

  /** Where the run would wait in the queue. Undefined stands for whichever one host has them first. */
  get placesToWait(): GpusByHost | undefined {
    const chosen = this.offers && this.among(this.offers, "all");
    if (!chosen) throw this.refusal();
    return chosen.size > 1 ? chosen : undefined;
  }

  refusal(): UserError {
    const offers = this.offers ?? new Map<never, never>();
    const total = [...offers.values()].reduce((sum, { all }) => sum + all.length, 0);
    const reasons = [...offers].map(
      ([host, { obstacles, all }]) =>
        `${host}: ${obstacles.join(", and ") || `it has ${plural(all.length, "GPU")}${total < this.count ? "" : ", which other runs are about to take"}`}`,
    );
    const head =
      this.count === 0
        ? "No host answers."
        : total < this.count
          ? `This run needs ${plural(this.count, "GPU")}, and its hosts have ${total}.`
          : `This run needs ${plural(this.count, "free GPU")}. Pass --queue to wait your turn.`;
    return new UserError([head, ...reasons].join("\n  "));
  }
}

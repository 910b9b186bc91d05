import { messageOf } from "../config/user-error";
import { call, inParallel } from "../host/call";
import { monotonic } from "../host/clock";
import type { Ending } from "../host/program";
import { workFolder, type Site, type StackIdentity } from "../host/site";
import { isInJob } from "../plan/slurm";
import type { RunObservation } from "../run/lifecycle/events";
import { isUndisturbed } from "../run/lifecycle/following";
import { recovers, recoveryUnderWay, waitsOnHost } from "../run/lifecycle/queries";
import { runStatus } from "../run/lifecycle/status";
import { copyLogs } from "../run/outputs/read-logs";
import type { Orders } from "../store/jobs";
import { runFolder } from "../store/results/results";
import type { Launched, RunState } from "../store/run-state";
import { logEvent, readRunState } from "../store/state-file";
import { keepCheckpoints } from "./checkpoints";
import { Contacts } from "./contacts";

// Well within the two minutes after which an idle connection closes. By the run's end, a new login may be refused.
const ASK_ALL_EVERY = 60_000;
const COPY_LOGS_EVERY = 20_000;
const MOST_WITNESSES = 3;
const NEVER = 2 ** 31 - 1;

/** Observes one attempt of a run, and meanwhile keeps its checkpoints and its logs. */
export class RunWatch {
  private readonly contacts = new Contacts();
  private readonly began = monotonic();
  private readonly ended = new AbortController();
  private readonly renewal: NodeJS.Timeout;
  private askedAllAt = this.began;
  private logsCopiedAt = -Infinity;
  private copyingLogs?: Promise<unknown>;

  constructor(
    private readonly stack: StackIdentity,
    readonly launched: Launched,
    private readonly orders: Orders | undefined,
  ) {
    if (orders?.checkpoint)
      keepCheckpoints({ ...launched, stack }, orders.checkpoint.every, this.ended.signal, () => this.saveLogs()).catch(
        (error: unknown) => logEvent(stack, `No more checkpoints are taken: ${messageOf(error)}`),
      );
    // A recovery may take long, and the hosts keep the run's GPUs only while they are asked.
    const renew = (): unknown => recoveryUnderWay(readRunState(stack)) && this.contacts.ask(launched.sites, 0);
    this.renewal = setInterval(renew, ASK_ALL_EVERY);
  }

  close(): void {
    this.ended.abort();
    clearInterval(this.renewal);
  }

  /** How long to wait before the next look, in milliseconds. */
  pauseIn({ launched, daemon }: RunState): number {
    const now = monotonic();
    if (launched?.phase.name === "ended") this.ended.abort();
    if (launched?.phase.name === "ended" && daemon?.retryAt) return Math.max(500, daemon.retryAt - now);
    if (daemon?.troubleSince) return Math.min(5000, 500 + (now - daemon.troubleSince) / 30);
    const isUrgent = this.orders?.recovery ?? this.orders?.places ?? this.orders?.notify ?? this.orders?.endsDown;
    return Math.min(isUrgent ? 4000 : 30_000, 3000 + (now - this.began) / 20);
  }

  /** Undefined if all is well. */
  async look(state: RunState): Promise<RunObservation | undefined> {
    const { run, sites } = this.launched;
    const recovery = recovers(state, run.id) ? this.orders?.recovery : undefined;
    const patience = recovery ? 2000 : NEVER;
    const isTrouble = state.daemon?.troubleSince !== undefined;
    const isCalm =
      !isTrouble &&
      !isInJob(run) &&
      !waitsOnHost(state) &&
      !state.ticket?.leaves &&
      state.launched?.phase.name === "running" &&
      monotonic() - this.askedAllAt < ASK_ALL_EVERY;
    if (isCalm && (await this.firstGoesOn(patience, recovery !== undefined))) {
      if (monotonic() - this.logsCopiedAt > COPY_LOGS_EVERY + 2000 * sites.length) void this.saveLogs();
      return undefined;
    }

    this.askedAllAt = monotonic();

    const spares = (isTrouble ? (recovery?.hosts ?? []) : []).filter(({ name }) =>
      sites.every((site) => site.name !== name),
    );
    const heard = await this.contacts.ask([...sites, ...spares], patience);
    const looks = new Map([...heard].filter(([site]) => !spares.includes(site)));
    const status = runStatus(run, looks);
    const contacts = new Map([...sites, ...spares].map((site) => [site.name, this.contacts.of(site)]));
    const needsWitness = isTrouble && status.state === "unreachable";
    return {
      run,
      status,
      contacts,
      isAnySupervised: [...looks.values()].some(({ records }) => records.one("supervised") !== undefined),
      isHeardElsewhere: needsWitness ? await this.isHeardBy(spares.filter((site) => heard.has(site))) : undefined,
    };
  }

  /** One host that still supervises the run is answer enough, which spares the others a call. */
  private async firstGoesOn(patience: number, heedsLosses: boolean): Promise<boolean> {
    const [first] = (await this.contacts.ask(this.launched.sites.slice(0, 1), patience)).values();
    if (first?.records.one("run") !== this.launched.run.id || first.records.one("supervised") === undefined)
      return false;
    return !heedsLosses || (first.records.one("lost") ?? first.records.one("exit")) === undefined;
  }

  private async isHeardBy(witnesses: readonly Site[]): Promise<boolean> {
    const [, address, port] = /^(.*):(\d+)$/.exec(this.launched.run.board ?? "") ?? [];
    if (address === undefined) return false;
    const tryBoard = (site: Site): Promise<Ending> => call(site, "try_port", { address, port: Number(port) });
    return (await inParallel(witnesses.slice(0, MOST_WITNESSES), tryBoard)).some(({ status }) => status === 0);
  }

  /** A host may be lost with its disk, and a recovery goes on with its ranks' logs. */
  private saveLogs(): Promise<unknown> {
    const { run, results, sites } = this.launched;
    if (!this.orders?.recovery || !isUndisturbed(readRunState(this.stack), run)) return Promise.resolve();
    this.logsCopiedAt = monotonic();
    return (this.copyingLogs ??= copyLogs(workFolder(this.stack), runFolder(results, run.id), sites)
      .catch(() => undefined)
      .finally(() => (this.copyingLogs = undefined)));
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { PLACEHOLDER } from "../../config/host-names";
import { workFolder } from "../../host/site";
import type { Orders, WatchJob } from "../jobs";
import { copyLogs } from "../run/read-logs";
import { recovers, withRecovery } from "../run/recovery";
import { collect, runFolder } from "../run/results";
import { isOver, runStatus, type RunStatus } from "../run/status";
import { stopRuns } from "../run/stop";
import { keepCheckpoints } from "./checkpoints";
import { Inquiry } from "./inquiry";
import { endingOf, readNote, tell, writeNote } from "./notes";
import type { Operations } from "./operations";
import { Rescuer } from "./rescuer";
import { Roll } from "./roll";

const COPY_ATTEMPTS = 10;

// Well within the two minutes after which an idle connection closes. By the run's end, a new login may be refused.
const ASK_ALL_EVERY = 60_000;
const COPY_LOGS_EVERY = 20_000;
const NEVER = 2 ** 31 - 1;

/** Looks after one start of a run's ranks, until they have ended and their results are home, or others have taken their place. */
export class Follower {
  private readonly roll = new Roll();
  private readonly began = Date.now();
  private readonly inquiry: Inquiry;
  private readonly rescuer?: Rescuer;
  private copyingLogs?: Promise<unknown>;
  private logsCopiedAt = 0;

  constructor(
    private readonly watch: WatchJob,
    private readonly orders: Orders | undefined,
    operations: Operations,
  ) {
    const recovery = orders?.recovery;
    this.inquiry = new Inquiry(watch.stack, orders, operations);
    this.rescuer = recovery && new Rescuer(watch, { ...orders, recovery }, this.roll, operations, this.inquiry);
  }

  async follow(): Promise<void> {
    const { watch, orders } = this;
    const ended = new AbortController();
    const copying =
      orders?.checkpoint && keepCheckpoints(watch, orders.checkpoint.every, ended.signal, () => this.saveLogs());
    const status = await this.awaitEnd().finally(() => ended.abort());
    if (!status) return;
    await copying;
    if (!endingOf(watch.stack, watch.run)) {
      writeNote(watch.stack, "ending", { run: watch.run.id, how: status.state === "stopped" ? "stopped" : "ended" });
      tell(
        watch.stack,
        `Run ${watch.run.id.slice(0, 8)} ${status.state === "stopped" ? "was" : "has"} ${status.state}.`,
      );
    }
    await this.bringResultsHome();
  }

  private isCurrent(): boolean {
    return isDeepStrictEqual(readNote(this.watch.stack, "watch"), this.watch);
  }

  private async awaitEnd(): Promise<RunStatus | undefined> {
    const { stack, run, sites } = this.watch;
    for (let [askedAll, troubleSince] = [this.began, 0]; ;) {
      const rescuer = recovers(stack, run) ? this.rescuer : undefined;
      const calm = Math.min((rescuer ?? this.orders?.endsDown) ? 4000 : 30_000, 3000 + (Date.now() - this.began) / 20);
      const uneasy = Math.min(5000, 500 + (Date.now() - troubleSince) / 30);
      await sleep(troubleSince ? uneasy : calm);
      if (!this.isCurrent()) return undefined;
      const patience = rescuer ? 2000 : NEVER;
      const isCalm =
        !troubleSince &&
        !endingOf(stack, run) &&
        !readNote(stack, "recovering") &&
        Date.now() - askedAll < ASK_ALL_EVERY;
      if (isCalm && (await this.firstGoesOn(patience))) {
        if (Date.now() - this.logsCopiedAt > COPY_LOGS_EVERY + 2000 * sites.length) void this.saveLogs();
        continue;
      }
      askedAll = Date.now();
      const spares = troubleSince ? (rescuer?.others ?? []) : [];
      const heard = await this.roll.call([...sites, ...(run.joiners ?? []), ...spares], patience);
      const looks = new Map([...heard].filter(([site]) => !spares.includes(site)));
      if (!this.isCurrent()) return undefined;
      const status = withRecovery(stack, run, runStatus(run, looks));
      const isAnySupervised = [...looks.values()].some(({ records }) => records.one("supervised") !== undefined);
      if (isOver(status) && !isAnySupervised) return status;
      if (status.state === "running") writeNote(stack, "due");
      // The user's stop did not reach every host.
      if (endingOf(stack, run)?.how === "stopped" && isAnySupervised) await stopRuns([...looks.keys()], run.id);
      const isUnseen = status.state === "unreachable" && status.ranks.every(({ state }) => state !== "running");
      const needsRescue = status.state === "recovering" || isUnseen;
      if (rescuer && needsRescue && (spares.length > 0 || rescuer.others.length === 0)) await rescuer.consider(status);
      if (!rescuer && isUnseen && this.orders?.endsDown) await this.endIfTaken(status);
      troubleSince = rescuer && (needsRescue || status.state === "failed") ? troubleSince || Date.now() : 0;
    }
  }

  /** With its VMs gone, nobody is left to say that the run has ended, and the stack's others would go on being billed. */
  private async endIfTaken({ ranks }: RunStatus): Promise<void> {
    const { stack, run } = this.watch;
    const silent = [...new Set(ranks.flatMap(({ state, host }) => (state === "unreachable" ? host : [])))];
    if ((await this.inquiry.about(silent)).size < silent.length) return;
    const why = `the cloud has taken ${silent.join(", ")}`;
    writeNote(stack, "ending", { run: run.id, how: "given up", host: silent[0], why });
    tell(stack, `Run ${run.id.slice(0, 8)} has failed, as ${why}.`);
  }

  /** One host that still supervises the run is answer enough, which spares the others a call. */
  private async firstGoesOn(patience: number): Promise<boolean> {
    const [first] = (await this.roll.call(this.watch.sites.slice(0, 1), patience)).values();
    if (first?.records.one("run") !== this.watch.run.id || first.records.one("supervised") === undefined) return false;
    return !this.rescuer || (first.records.one("lost") ?? first.records.one("exit")) === undefined;
  }

  /** A host may be lost with its disk, and a recovery goes on with its ranks' logs. */
  private saveLogs(): Promise<unknown> {
    const { stack, run, results, sites } = this.watch;
    if (!this.rescuer || !this.isCurrent() || readNote(stack, "recovering")) return Promise.resolve();
    this.logsCopiedAt = Date.now();
    return (this.copyingLogs ??= copyLogs(workFolder(stack), runFolder(results, run.id), sites)
      .catch(() => undefined)
      .finally(() => (this.copyingLogs = undefined)));
  }

  /** The run does not need this: without it, the next command does it. With no VM, `on_end` waits for as long as it takes. */
  private async bringResultsHome(): Promise<void> {
    const { stack, run, sites, results } = this.watch;
    for (let attempt = 1; this.isCurrent(); attempt++) {
      // A host of the user's that has fallen silent keeps what it has. A VM is waited for, unless the cloud has ended it.
      const silent = this.orders?.endsDown
        ? sites.flatMap(({ name }) => (attempt > 1 || this.roll.hasFailed(name) ? name : []))
        : [];
      const fates = await this.inquiry.about(silent);
      const isWaitedFor = ({ name }: { name: string }): boolean =>
        this.inquiry.isRented(name) || PLACEHOLDER.test(name) ? !fates.get(name)?.isEnded : !this.roll.hasFailed(name);
      const failures = await collect(stack, results, run, this.orders?.endsDown ? sites.filter(isWaitedFor) : sites, {
        tell: () => undefined,
      });
      if (attempt === 1 || failures.length === 0)
        tell(stack, failures.join("\n") || `Its results are in ${runFolder(results, run.id)}`);
      const ending = endingOf(stack, run);
      // A down stops a VM that it cannot copy from, which would otherwise be billed in full for as long as this goes on.
      const mayGiveUp = !this.orders?.endsDown || sites.some(({ name }) => this.inquiry.isRented(name));
      if (ending && (failures.length === 0 || (attempt >= COPY_ATTEMPTS && mayGiveUp))) {
        writeNote(stack, "ending", { ...ending, isCollected: true });
        return;
      }
      await sleep(Math.min(60_000, 5000 * attempt));
    }
  }
}

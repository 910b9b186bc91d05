import { plural } from "../../config/amounts";
import { call, inParallel } from "../../host/call";
import type { Site } from "../../host/site";
import { reasonIn } from "../../plan/refusals";
import { reseat } from "../../plan/reseating";
import { Shelf } from "../checkpoint/shelf";
import type { Orders, RecoveryOrders, WatchJob } from "../jobs";
import { lossOf } from "../run/recovery";
import { runFolder } from "../run/results";
import type { RunStatus } from "../run/status";
import { stopRuns } from "../run/stop";
import { modelFrom, reopened } from "./given";
import type { Fate, Inquiry } from "./inquiry";
import { readNote, tell, writeNote } from "./notes";
import type { Operations } from "./operations";
import type { Roll } from "./roll";

const MOST_FAILURES = 6;
const MOST_WITNESSES = 3;
const FIRST_PAUSE = 5000;
/** Ranks that are lost again this soon, with no new checkpoint, count as a recovery that has failed. */
const PROBATION = 60_000;
/** How long an answer may take: from a host that the workers have given up on, and from any other. */
const PATIENCE = { blamed: 2000, other: 12_000 };

function describeFate(host: string, { isEnded, isExpired }: Fate, isUsed: boolean): string {
  if (isExpired) return `The max_lifetime of ${host} is over, so it is not replaced.`;
  if (isEnded) return `The cloud has ended ${host}${isUsed ? ", so another is rented" : ""}.`;
  return `The cloud has stopped ${host}, which is started again.`;
}

/** Decides when one loss of hosts calls for an `up`, and with which hosts. */
export class Rescuer {
  private said = "";
  private isCounted = false;
  private readonly refused = new Set<string>();

  constructor(
    private readonly watch: WatchJob,
    private readonly orders: Orders & { readonly recovery: RecoveryOrders },
    private readonly roll: Roll,
    private readonly operations: Operations,
    private readonly inquiry: Inquiry,
  ) {}

  /** The hosts of the file that have no part in the run. */
  get others(): Site[] {
    return this.orders.recovery.hosts.filter(({ name }) => this.watch.sites.every((site) => site.name !== name));
  }

  /** For a run that is recovering, or that no host is seen to be running. The roll has just been called. */
  async consider(status: RunStatus): Promise<void> {
    const { stack, run } = this.watch;
    const dueAt = await this.dueAt(status);
    const loss = lossOf(status);
    const why = readNote(stack, "recovering")?.why ?? loss.why;
    // For an up of the user's, which does not know how long the host has been silent.
    if (dueAt < Infinity && !readNote(stack, "due")) writeNote(stack, "due", { at: dueAt });
    if (dueAt > Date.now()) {
      if (status.state === "recovering") this.say(`${why}, and has run.unreachable_timeout to come back.`);
      return;
    }
    const names = this.orders.recovery.hosts.map(({ name }) => name);
    const silent = names.filter((name) => this.roll.presence(name) === 0 && this.roll.silence(name) > 0);
    const isDecided = (host: string): boolean =>
      this.roll.hasFailed(host) || this.roll.silence(host) >= PATIENCE[host === status.lost ? "blamed" : "other"];
    if (!silent.every(isDecided)) return;

    if (status.state !== "recovering" && (await this.isHeardElsewhere())) {
      this.say(`${why}, but other hosts still hear the run, so it is left to go on.`);
      return;
    }

    const setbacks = this.setbacks(dueAt);
    if (setbacks.count >= MOST_FAILURES)
      return this.giveUp(
        loss.hosts[0],
        `${why}, and ${plural(MOST_FAILURES, "attempt")} in a row to recover have failed`,
      );
    if (setbacks.count > 0 && Date.now() < setbacks.at + FIRST_PAUSE * 2 ** (setbacks.count - 1)) return;
    const [model, { seats = [] }] = [modelFrom(reopened(this.orders.recovery.given), stack.name), this.watch];
    // The up replaces or starts a VM that the cloud has taken, unless its lifetime is over.
    const fates = await this.inquiry.about(silent);
    const expired = silent.filter((host) => fates.get(host)?.isExpired);
    const absent = silent.filter((host) => !fates.has(host) || expired.includes(host));
    // To go on without a stopped one would delete its disk.
    const stopped = expired.find((host) => !fates.get(host)?.isEnded);
    if (stopped) return this.giveUp(stopped, `the lifetime of ${stopped} is over, and the cloud has stopped it`);
    if (expired.length > 0 && "waitsFor" in reseat(model, seats, new Set(expired), run.members))
      return this.giveUp(
        expired[0],
        `the max_lifetime of ${expired.join(", ")} is over, and the run cannot do without it`,
      );
    // A spare that has failed twice is passed over, if the run can do without it.
    const shunned = setbacks.spares.filter((host, index) => setbacks.spares.indexOf(host) < index);
    const [choice] = [[...absent, ...shunned], absent]
      .map((avoided) => ({ avoided, ...reseat(model, seats, new Set(avoided), run.members) }))
      .filter((each, index) => "seats" in each || index === 1);
    if (!choice || "waitsFor" in choice) {
      this.say(`${why}. The run waits for ${String(choice?.waitsFor)}.`);
      return;
    }

    const hosts = [...new Set(choice.seats.flatMap(({ host, isLost }) => (isLost ? [] : host)))];
    const taken = [...fates].map(([host, fate]) => ` ${describeFate(host, fate, hosts.includes(host))}`).join("");
    this.say(`${why}, so run ${run.id.slice(0, 8)} starts again on ${hosts.join(", ")}.${taken}`);
    const begin = (): void => writeNote(stack, "recovering", { run: run.id, why });
    const ended = this.watch.sites.filter(({ name }) => fates.get(name)?.isEnded);
    const result = await this.operations.up(this.orders, { silent: [...new Set(choice.avoided)], dueAt }, begin, ended);
    this.inquiry.forget();
    if (result.kind === "held" || (result.kind === "failed" && this.hasChoicesLeft(result.said))) return;
    const hasStarted = readNote(stack, "recovering") === undefined;
    const spares = hosts.filter((host) => [...this.others, ...ended].some(({ name }) => name === host));
    const count = setbacks.count + (hasStarted ? 0 : 1);
    writeNote(stack, "setbacks", {
      run: run.id,
      count,
      at: Date.now(),
      spares: hasStarted ? [] : [...setbacks.spares, ...spares],
    });
    if (result.kind === "failed")
      this.say(`The up failed, which is failure ${count} of ${MOST_FAILURES} in a row:\n${result.said}`);
  }

  /** Under plain pulumi each `up` tries one choice of VM, so a refusal is a failure only once they come round again. */
  private hasChoicesLeft(said: string): boolean {
    const choices = JSON.stringify(readNote(this.watch.stack, "trying"));
    if (!this.orders.project || !reasonIn(said) || this.refused.has(choices)) return false;
    this.refused.add(choices);
    return true;
  }

  /** The workers' own word counts first. Where nobody is left to give it, this machine must be sure that it is not the one cut off. */
  private async dueAt({ state, ranks, lost, lostAt }: RunStatus): Promise<number> {
    const silent = ranks.filter((rank) => rank.state === "unreachable").map(({ host }) => host);
    if (lost !== undefined || silent.length === 0 || readNote(this.watch.stack, "recovering"))
      return Math.min(lostAt ?? Infinity, Date.now());
    const timeout = this.orders.recovery.seconds * 1000;
    const witnesses =
      state === "recovering" ? [Infinity] : this.orders.recovery.hosts.map(({ name }) => this.roll.presence(name));
    if (Math.max(...witnesses) < Math.min(timeout, 30_000)) {
      // The cloud is a witness too, and the only one of a run on VMs alone.
      const fates = await this.inquiry.about(silent);
      return silent.every((host) => fates.has(host)) ? Date.now() : Infinity;
    }
    return Date.now() + timeout - Math.min(...silent.map((host) => this.roll.silence(host)));
  }

  /** Workers that hear each other go on, so where only this machine has lost them, a recovery would be a second run. */
  private async isHeardElsewhere(): Promise<boolean> {
    const [, address, port] = /^(.*):(\d+)$/.exec(this.watch.run.board ?? "") ?? [];
    if (address === undefined) return false;
    const witnesses = this.others.filter(({ name }) => this.roll.presence(name) > 0).slice(0, MOST_WITNESSES);
    const replies = await inParallel(witnesses, (site) => call(site, "try_port", { address, port: Number(port) }));
    return replies.some(({ status }) => status === 0);
  }

  private setbacks(lostAt: number): { count: number; at: number; spares: string[] } {
    const { stack, run, results } = this.watch;
    const last = [readNote(stack, "setbacks")].find((note) => note?.run === run.id);
    const isNewLoss = !this.isCounted && readNote(stack, "recovering") === undefined;
    this.isCounted = true;
    if (!last || !isNewLoss) return last ?? { count: 0, at: 0, spares: [] };
    const takenAt = (new Shelf(runFolder(results, run.id)).latest?.taken_epoch ?? 0) * 1000;
    const hasHeld = takenAt > last.at || lostAt - last.at > PROBATION + this.orders.recovery.seconds * 1000;
    const setbacks = { ...last, count: hasHeld ? 0 : last.count + 1, at: Date.now() };
    writeNote(stack, "setbacks", setbacks);
    return setbacks;
  }

  private async giveUp(host: string | undefined, why: string): Promise<void> {
    const { stack, run, sites } = this.watch;
    await stopRuns(
      sites.filter(({ name }) => this.roll.presence(name) > 0),
      run.id,
    );
    writeNote(stack, "ending", { run: run.id, how: "given up", host: host ?? "a host", why });
    writeNote(stack, "recovering");
    this.say(`${why}. The daemon gives up, and the next up starts the run again.`);
  }

  private say(news: string): void {
    if (news !== this.said) tell(this.watch.stack, (this.said = news));
  }
}

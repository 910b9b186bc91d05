import { plural } from "../../config/amounts";
import { call, inParallel } from "../../host/call";
import type { Site } from "../../host/site";
import { reseat } from "../../plan/reseating";
import { Shelf } from "../checkpoint/shelf";
import type { Orders, RecoveryOrders, WatchJob } from "../jobs";
import { lossOf } from "../run/recovery";
import { runFolder } from "../run/results";
import type { RunStatus } from "../run/status";
import { stopRuns } from "../run/stop";
import { modelFrom, reopened } from "./given";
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

/** Decides when one loss of hosts calls for an `up`, and with which hosts. */
export class Rescuer {
  private said = "";
  private isCounted = false;

  constructor(
    private readonly watch: WatchJob,
    private readonly orders: Orders & { readonly recovery: RecoveryOrders },
    private readonly roll: Roll,
    private readonly operations: Operations,
  ) {}

  /** The hosts of the file that have no part in the run. */
  get others(): Site[] {
    return this.orders.recovery.hosts.filter(({ name }) => this.watch.sites.every((site) => site.name !== name));
  }

  /** For a run that is recovering, or that no host is seen to be running. The roll has just been called. */
  async consider(status: RunStatus): Promise<void> {
    const { stack, run } = this.watch;
    const dueAt = this.dueAt(status);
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
    if (setbacks.count >= MOST_FAILURES) return this.giveUp(loss.hosts[0], why);
    if (setbacks.count > 0 && Date.now() < setbacks.at + FIRST_PAUSE * 2 ** (setbacks.count - 1)) return;
    const [model, { seats = [] }] = [modelFrom(reopened(this.orders.recovery.given), stack.name), this.watch];
    // A spare that has failed twice is passed over, if the run can do without it.
    const shunned = setbacks.spares.filter((host, index) => setbacks.spares.indexOf(host) < index);
    const [choice] = [[...silent, ...shunned], silent]
      .map((avoided) => ({ avoided, ...reseat(model, seats, new Set(avoided), run.members) }))
      .filter((each, index) => "seats" in each || index === 1);
    if (!choice || "waitsFor" in choice) {
      this.say(`${why}. The run waits for ${String(choice?.waitsFor)}.`);
      return;
    }

    const hosts = [...new Set(choice.seats.flatMap(({ host, isLost }) => (isLost ? [] : host)))];
    this.say(`${why}, so run ${run.id.slice(0, 8)} starts again on ${hosts.join(", ")}.`);
    const begin = (): void => writeNote(stack, "recovering", { run: run.id, why });
    const result = await this.operations.up(this.orders, { silent: [...new Set(choice.avoided)], dueAt }, begin);
    if (result.kind === "held") return;
    const hasStarted = readNote(stack, "recovering") === undefined;
    const spares = hosts.filter((host) => this.others.some(({ name }) => name === host));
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

  /** The workers' own word counts first. Where nobody is left to give it, this machine must be sure that it is not the one cut off. */
  private dueAt({ state, ranks, lost, lostAt }: RunStatus): number {
    const silent = ranks.filter((rank) => rank.state === "unreachable").map(({ host }) => host);
    if (lost !== undefined || silent.length === 0 || readNote(this.watch.stack, "recovering"))
      return Math.min(lostAt ?? Infinity, Date.now());
    const timeout = this.orders.recovery.seconds * 1000;
    const witnesses =
      state === "recovering" ? [Infinity] : this.orders.recovery.hosts.map(({ name }) => this.roll.presence(name));
    if (Math.max(...witnesses) < Math.min(timeout, 30_000)) return Infinity;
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

  private async giveUp(host: string | undefined, cause: string): Promise<void> {
    const { stack, run, sites } = this.watch;
    const why = `${cause}, and ${plural(MOST_FAILURES, "attempt")} in a row to recover have failed`;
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

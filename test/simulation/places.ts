// One seeded history of a run that has three places. An up is a generator, and may fail or be killed at each `yield`.
import assert from "node:assert/strict";
import { NO_RUN_STATE, runStateSchema, type RunState } from "../../store/run-state";
import { seeded, SITES } from "./world";

const RUN = "0123456789abcdef";
const [own, slurm, rented] = Object.values(SITES);
const SITE_OF = { own, slurm, rented };
const KINDS = Object.keys(SITE_OF);
const AFTER = 20;
const RULES = {
  run: RUN,
  target: { cluster: "cluster" },
  machines: [],
  places: { first: "own", own: [own], cluster: slurm, after: AFTER },
};
const POLICY = { run: RUN, recovers: false, endsDown: false };
const REFUSAL = "InsufficientInstanceCapacity";

export class PlacesHistory {
  state: RunState = NO_RUN_STATE;
  readonly seen = new Set<string>();
  private readonly random: () => number;
  private now = 0;
  private free = { own: false, slurm: false, rented: false };
  /** The place that has the ranks, or the job that will start them. */
  private ranksAt?: string;
  private isRequeued = false;
  private workLeft = 40;
  private hasBid = false;
  private hasVms = false;
  private up?: { steps: Generator; action };
  private isStopped = false;
  private hasFaults = true;

  constructor(
    seed: number,
    private readonly code,
  ) {
    this.random = seeded(seed);
  }

  play() {
    this.tell({ kind: "ticket taken", ticket: { number: 1, since: 0, sites: [own] } });
    this.instruct(true);
    this.tell({ kind: "daemon started", process: "first" });
    for (let tick = 0; tick < 100; tick++) this.tick();
    this.hasFaults = false;
    this.free = { own: this.chance(0.5), slurm: true, rented: false };
    for (let tick = 0; this.up || this.code.daemonHasWork(this.state); tick++) {
      assert.ok(tick < 2000, "the run comes to no end");
      this.tick();
    }
    assert.ok(!this.hasBid && !this.state.ticket, "the run is over, and still waits in a queue");
    runStateSchema.parse(this.state);
  }

  private chance(share: number) {
    return this.random() < share;
  }

  private anyKind() {
    return KINDS[Math.floor(this.random() * KINDS.length)];
  }

  private tick() {
    this.now += 1000;
    if (this.hasFaults) this.disturb();
    if (this.ranksAt === "slurm") this.isRequeued = !this.free.slurm;
    if (this.isRunning) this.workLeft--;
    if (this.up) this.stepUp();
    else this.observe();
  }

  private get isRunning() {
    return this.ranksAt !== undefined && this.workLeft > 0 && !(this.ranksAt === "slurm" && this.isRequeued);
  }

  private disturb() {
    const { launched } = this.state;
    if (this.chance(0.08)) this.free[this.anyKind()] = this.chance(0.5);
    if (this.chance(0.03)) {
      this.up = undefined;
      this.tell({ kind: "daemon started", process: String(this.now) });
      this.tell({ kind: "daemon ready", locks: [] });
    }
    const to = { kind: this.chance(0.5) ? "own" : "slurm" };
    if (launched && to.kind !== this.ranksAt && this.chance(0.04))
      this.tell({ kind: "move asked", run: launched.run, to });
    if (this.chance(0.003)) {
      [this.up, this.ranksAt, this.isStopped] = [undefined, undefined, true];
      this.tell({ kind: "operation gone" });
      this.tell({ kind: "user stopped", run: RUN });
    }
  }

  private observe() {
    const { ticket, launched } = this.state;
    const standsAt = (site) => ticket?.sites.includes(site) === true && !ticket.tries && !ticket.isServed;
    this.hasBid ||= standsAt(slurm);
    const queue = ticket && {
      hasTurn: standsAt(own) && this.free.own,
      hasNodes: this.hasBid && this.free.slurm,
      waited: (this.now - ticket.since) / 1000,
      ahead: 0,
      silent: [],
    };
    const isOver = this.isStopped || this.workLeft <= 0 || !this.ranksAt;
    const state = this.workLeft <= 0 ? "succeeded" : isOver ? "stopped" : this.isRunning ? "running" : "queued";
    const run = launched && {
      run: launched.run,
      status: { state, ranks: [], job: state === "queued" ? { state } : undefined },
      isAnySupervised: !isOver,
      contacts: new Map(),
    };
    this.tell({ kind: "observed", date: this.now, rules: RULES, locks: [], returned: [], queue, run });
    if (this.up?.action.kind === "start" && queue.hasTurn)
      assert.equal(this.up.action.place.kind, "own", "the user's own hosts have lost a tie");
    if (this.up?.action.place?.kind === "rented" && this.up.action.move !== "back" && !launched?.move?.ranks)
      assert.ok(queue.waited >= AFTER, "VMs are rented before their time");
    if (!this.up && !launched && ticket && !ticket.tries && this.now >= (this.state.daemon.retryAt ?? 0))
      assert.ok(!this.hasVms, "VMs are billed while the run waits");
  }

  private tell(event) {
    const { state, actions } = this.code.next(this.state, event, this.now);
    this.state = state;
    for (const action of actions) {
      if (action.kind === "withdraw tickets") this.hasBid &&= !action.sites.includes(slurm);
      else if (action.kind === "collect") this.tell({ kind: "collected", action, failures: [] });
      else if (action.kind === "start" || action.kind === "recover") {
        assert.ok(!this.isStopped, "a run goes on that the user has stopped");
        this.up = { action, steps: action.kind === "start" ? this.start(action.place?.kind) : this.move(action) };
      }
    }
  }

  private stepUp() {
    const { steps, action } = this.up;
    const isCut = this.hasFaults && this.chance(0.05);
    const { done, value: said } = isCut ? { done: true, value: "it was killed" } : steps.next();
    if (!done) return;
    this.up = undefined;
    this.tell({ kind: "operation ended", action, result: said ? { kind: "failed", said } : { kind: "done" } });
  }

  private instruct(queues: boolean) {
    this.tell({ kind: "instructed", policy: POLICY, queues, login: slurm });
  }

  /** False if it cannot have the place. A cloud that refuses one VM may have launched another. */
  private take(kind: string) {
    this.hasVms ||= kind === "rented";
    return kind === "slurm" || this.free[kind] || this.ranksAt === kind;
  }

  private *launch(kind: string, recoveries: number) {
    assert.equal(this.ranksAt ?? kind, kind, "ranks start in two places");
    this.ranksAt = kind;
    this.hasBid &&= kind !== "slurm";
    yield;
    const run = { format: 1, id: RUN, master: "", members: [], recoveries };
    this.tell({
      kind: "launched",
      launch: { run, sites: [SITE_OF[kind]], results: "r", place: { kind } },
      hasOrders: true,
    });
  }

  private *start(kind?: string) {
    yield;
    if (!this.state.ticket.isServed) {
      if (!kind || !this.take(kind)) {
        if (kind === "rented") return REFUSAL;
        this.hasVms = false;
        return this.instruct(true);
      }
      yield* this.launch(kind, 0);
      this.seen.add(`starts on ${kind}`);
      yield;
    }
    this.instruct(false);
  }

  private *move({ place: { kind }, move }) {
    const { run, sites, tried, move: moving } = this.state.launched;
    yield;
    if (moving.ranks === "started" || (move === "back" && !moving.ranks)) this.seen.add("is left where it was");
    else {
      // Only the ranks that the state knows of are stopped.
      if (tried?.includes(SITE_OF[this.ranksAt])) this.ranksAt = undefined;
      if (move === "on" && !this.take(kind)) return kind === "rented" ? REFUSAL : "its GPUs are not free";
      if (move === "on" && kind === "slurm" && this.ranksAt !== kind) {
        this.tell({ kind: "move went on", step: { bidsAt: slurm } });
        for (this.hasBid = true; !this.free.slurm && this.workLeft > 0;) yield;
      }
      if (move === "on" && this.workLeft <= 0) return "it has ended";
      if (move === "on") this.tell({ kind: "move went on", step: { ranks: "stopping" } });
      if (sites.includes(SITE_OF[this.ranksAt])) this.ranksAt = undefined;
      yield;
      this.tell({ kind: "place tried", sites: [SITE_OF[kind]] });
      yield* this.launch(kind, run.recoveries + 1);
      this.seen.add(`moves to ${kind}`);
      yield;
    }
    this.instruct(false);
  }
}

// One seeded history of a stack. Its processes are generators, and each `yield` is a point at which one may be killed.
import assert from "node:assert/strict";
import { place } from "../../plan/placement";
import { reseat } from "../../plan/reseating";
import { NO_RUN_STATE, runStateSchema, type RunState } from "../../store/run-state";
import { load } from "../support/files";
import { HOSTS, seeded, SITES, TIMEOUT, World } from "./world";

const modelOf = (workers) =>
  load(`available_node_types: {w: {num_workers: ${workers}, compatible_ips: [${HOSTS}], local_devices: {gpu: 1}}}
publish: {source: ., bin: go}
run: {on_lost_host: recover}`);
const MODELS = [modelOf(1), modelOf(2)];
const reseatings = new Map();

function reseated({ run, seats }, avoided) {
  const key = `${seats.map(({ host }) => host)} ${avoided}`;
  if (!reseatings.has(key)) reseatings.set(key, reseat(MODELS[seats.length - 1], seats, new Set(avoided), run.members));
  return reseatings.get(key);
}

const FIRST_SEATS = MODELS.map(({ groups }) => place(groups).map(({ type, index, host }) => ({ type, index, host })));
const TARGET = { cluster: "cluster" };
const RUN = "0123456789abcdef";
const namesOf = (sites) => sites.map(({ name }) => name);

export class History {
  state: RunState = NO_RUN_STATE;
  /** What has come about, so that a test can tell that the histories reach everything. */
  readonly seen = new Set<string>();
  private readonly random: () => number;
  private readonly world: World;
  private readonly seats;
  private readonly endsDown: boolean;
  private readonly queues: boolean;
  /** As when its build no longer passes. */
  private readonly cannotRecover: boolean;
  private readonly rules;
  private bootedAt = 0;
  private daemon?: Generator;
  /** Pulumi, which runs one operation at a time. */
  private engine?: { steps: Generator; isDaemons: boolean; result? };
  private commands: { steps: Generator; lock?: string }[] = [];
  private contacts = new Map();
  private readonly excused = new Set<string>();
  private hasFaults = true;
  private isStopped = false;
  private isDown = false;

  /** `code` is the lifecycle, or a copy of it that has been broken on purpose. */
  constructor(
    seed: number,
    private readonly code,
  ) {
    this.random = seeded(seed);
    this.world = new World(this.random);
    this.seats = FIRST_SEATS[this.chance(0.2) ? 0 : 1];
    this.endsDown = this.chance(0.4);
    this.queues = this.chance(0.3);
    this.cannotRecover = this.chance(0.05);
    this.rules = {
      run: RUN,
      target: TARGET,
      machines: [],
      recovery: { timeout: TIMEOUT, hosts: HOSTS, reseat: reseated },
    };
  }

  play() {
    if (this.queues) {
      this.world.offer(this.world.host("a"), 20_000);
      this.tell({ kind: "ticket taken", ticket: { number: 1, since: 0, sites: Object.values(SITES) } });
    } else this.launch(this.seats);
    this.instruct();
    this.revive();
    for (let step = 0; step < 30 && !this.isDown; step++) {
      if (this.chance(0.3)) this.fault();
      this.step();
    }

    this.hasFaults = false;
    this.world.isControllerCut = false;
    for (const host of this.world.hosts) host.isCut = host.isHidden = false;
    for (let step = 0; !this.isAtRest; step++) {
      assert.ok(step < 300, `the run comes to no end: ${JSON.stringify(this.state)}`);
      this.revive();
      this.step();
    }
    for (const host of this.world.hosts) {
      assert.ok(!this.world.isRunning(host), `ranks are left on ${host.name}`);
      if (this.state.launched?.phase.name === "collected") this.seen.add(this.state.launched.phase.how);
    }
    runStateSchema.parse(this.state);
  }

  private get isAtRest() {
    return !this.engine && this.commands.length === 0 && !this.code.daemonHasWork(this.state);
  }

  private get now() {
    return this.world.time - this.bootedAt;
  }

  private get locks() {
    return this.commands.flatMap(({ lock }) => lock ?? []);
  }

  private chance(share: number) {
    return this.random() < share;
  }

  private pick<T>(items: readonly T[]) {
    return items[Math.floor(this.random() * items.length)];
  }

  private tell(event) {
    const { state, actions } = this.code.next(this.state, event, this.now);
    this.state = state;
    return actions;
  }

  private step() {
    const { world, engine } = this;
    world.pass(500 + Math.floor(this.random() * 5000));
    if (this.hasFaults && this.chance(0.3)) world.offer(this.pick(world.hosts), 15_000);
    this.commands = this.commands.filter(({ steps }) => !steps.next().done);
    const last = engine === this.engine ? engine?.steps.next() : undefined;
    if (last?.done) this.endEngine(last.value ?? { kind: "done" });
    this.daemon?.next();
    world.assertOneHolderEach();
  }

  private endEngine(result) {
    if (this.engine) this.engine.result = result;
    this.engine = undefined;
  }

  private fault() {
    const { world } = this;
    const host = this.pick(world.hosts.slice(0, 3));
    this.pick([
      () => (host.isCut = true),
      () => (host.isCut = true),
      () => (host.isCut = host.isHidden = false),
      () => (host.isHidden = true),
      () => (world.host("a").isHidden = world.host("b").isHidden = true),
      () => (world.isControllerCut = !world.isControllerCut),
      () => world.reboot(host),
      () => (host.clockAhead = this.pick([900_000, -900_000])),
      () => (this.daemon = undefined),
      () => this.endEngine({ kind: "failed", said: "killed" }),
      () => this.commands.pop(),
      () => this.rebootController(),
      () => this.revive(),
      () => this.revive(),
      () => this.type("change", () => this.usersUp()),
      () => this.chance(0.4) && this.type("change", () => this.usersStop()),
      () =>
        this.type("watch", function* () {
          yield* [1, 2, 3];
        }),
    ])();
  }

  /** Its clock then begins anew. */
  private rebootController() {
    this.daemon = undefined;
    this.endEngine(undefined);
    this.commands = [];
    this.bootedAt = this.world.time - 1000;
  }

  private revive() {
    if (this.daemon || !this.code.daemonHasWork(this.state)) return;
    this.tell({ kind: "daemon started", process: "1-a" });
    this.daemon = this.serve();
  }

  // The daemon, as daemon/main.ts has it.
  private *serve() {
    this.contacts = new Map();
    while (this.state.operation && this.engine?.isDaemons) yield;
    yield* this.handle({ kind: "daemon ready", target: TARGET, locks: this.locks });
    for (;;) {
      const observation = this.observe();
      if (this.chance(0.1)) yield;
      yield* this.handle({ ...observation, locks: this.locks });
      yield;
    }
  }

  private *handle(event) {
    for (const action of this.tell(event)) {
      if (action.kind === "log" || action.kind === "withdraw tickets") continue;
      if (this.hasFaults && this.chance(0.2)) yield;
      this.seen.add(action.kind);
      const { world } = this;
      if (action.kind === "stop ranks") world.stopRanks(namesOf(action.sites));
      else if (action.kind === "free GPUs") this.freeGpus(namesOf(action.sites));
      else if (action.kind === "collect")
        yield* this.handle({ kind: "collected", action, failures: this.collect(action) });
      else yield* this.handle({ kind: "operation ended", action, result: yield* this.operate(action) });
    }
  }

  private freeGpus(names) {
    assert.ok(!this.code.recovers(this.state, RUN), "the GPUs of a run that has not ended are given away");
    for (const name of names) this.world.host(name).keepsGpu = false;
  }

  private collect({ sites, launched }) {
    for (const name of namesOf(launched.sites))
      if (!namesOf(sites).includes(name) && !this.contacts.get(name).answers) this.excused.add(name);
    for (const name of namesOf(sites)) if (this.world.answers(name)) this.world.host(name).hasResults = false;
    return namesOf(sites).filter((name) => this.world.host(name).hasResults);
  }

  private observe() {
    const { world, state } = this;
    const returned = this.code.hostsToClean(state).filter(({ name }) => world.answers(name));
    const common = { kind: "observed", rules: this.rules, returned };
    if (state.ticket?.run) {
      const hasTurn = this.seats.every(({ host }) => world.answers(host) && world.isFree(world.host(host)));
      return { ...common, queue: { hasTurn, ahead: 1, silent: [] } };
    }
    const run = this.code.runToFollow(state)?.run;
    if (!run) return common;
    const own = run.members.map(({ host }) => host);
    const asked = state.daemon?.troubleSince === undefined ? own : HOSTS;
    const isHeard = run.members.length > 1 && world.isRunning(world.host(own[0])) && !world.host(own[0]).isCut;
    const witnesses = asked.filter((name) => !own.includes(name) && world.answers(name));
    return {
      ...common,
      run: {
        run,
        status: world.status(run),
        isAnySupervised: own.some((name) => world.answers(name) && world.isRunning(world.host(name))),
        contacts: new Map(asked.map((name) => [name, this.contactWith(name)])),
        isHeardElsewhere: asked === own ? undefined : isHeard && witnesses.length > 0,
      },
    };
  }

  private contactWith(name: string) {
    const answers = this.world.answers(name);
    if (this.contacts.get(name)?.answers !== answers) this.contacts.set(name, { answers, since: this.now });
    const lasted = this.now - this.contacts.get(name).since;
    return {
      heardFor: answers ? lasted + 1 : 0,
      silentFor: answers ? 0 : lasted,
      hasFailed: !answers && lasted > 3000,
    };
  }

  private *operate(action) {
    // A user's command has ended it before it could start.
    if (this.engine || this.locks.includes("change")) return { kind: "held" };
    const steps = { recover: this.recover, start: this.startQueued, down: this.down, clean: this.clean }[action.kind];
    const engine = (this.engine = { steps: steps.call(this, action), isDaemons: true, result: undefined });
    while (this.engine === engine) yield;
    return engine.result;
  }

  private type(lock: string, work: () => Generator) {
    this.revive();
    const steps = function* (this: History) {
      while (lock === "change" && this.state.operation) {
        if (
          this.tell({ kind: "user locked" }).some(({ kind }) => kind === "cancel operation") &&
          this.engine?.isDaemons
        )
          this.endEngine({ kind: "held" });
        if (this.daemon) yield;
        else this.tell({ kind: "operation gone" });
      }
      yield* work();
    };
    this.commands.push({ lock, steps: steps.call(this) });
  }

  private *usersUp() {
    if (this.engine || !this.state.launched) return;
    const engine = (this.engine = { steps: this.recover(), isDaemons: false });
    while (this.engine === engine) yield;
  }

  private *usersStop() {
    const { launched, ticket } = this.state;
    // Two commands of the user's that change one stack at once are left to race.
    if (this.engine || this.locks.filter((lock) => lock === "change").length > 1) return;
    if (!ticket?.run && (!launched || "how" in launched.phase)) return;
    this.tell({ kind: "user stopped", run: RUN });
    this.isStopped = true;
    yield;
    this.world.stopRanks(launched ? namesOf(launched.sites) : HOSTS);
  }

  // An up under on_lost_host: recover, as run/reconcile/lost-hosts.ts and run/launch have it.
  private *recover(action?) {
    const { world, code } = this;
    const { launched } = this.state;
    const status = launched && code.inLightOf(this.state, launched.run, world.status(launched.run));
    if (status?.state !== "recovering") return { kind: "failed", said: "The run needs no recovery by now." };
    const before = namesOf(launched.sites);
    const unheard = before.filter((name) => !world.answers(name));
    const choice = reseated(
      launched,
      HOSTS.filter((name) => !world.answers(name) || action?.silent.includes(name)),
    );
    if ("waitsFor" in choice) return { kind: "failed", said: "The run waits." };
    const trusted = this.daemon ? this.state : { ...this.state, daemon: undefined };
    const dueAt = code.dueTimeFor(trusted, status, unheard, { timeout: TIMEOUT, now: this.now });
    const hosts = choice.seats.map(({ host }) => host);
    const retired = [...new Set([...namesOf(this.state.retired?.sites ?? []), ...before])].filter(
      (name) => !hosts.includes(name),
    );
    const sites = retired.map((name) => SITES[name]);
    this.tell({ kind: "up began", retired: { results: "results", sites }, launch: { recovery: "a host was lost" } });
    yield;
    if (this.cannotRecover) return { kind: "failed", said: "The build has failed." };
    this.tell({ kind: "launch removed" });
    assert.ok(this.state.launched, "a recovery has lost its run");
    const missed = before.filter((name) => !world.answers(name) && !unheard.includes(name));
    world.stopRanks(before, true);
    const ranOutAt = missed.length > 0 ? this.now + TIMEOUT : unheard.length > 0 ? dueAt : -Infinity;
    const fence = code.fenceUntil(launched.run, ranOutAt);
    while (this.now < fence) yield;
    if (!hosts.every((name) => world.answers(name) && world.isFree(world.host(name))))
      return { kind: "failed", said: "A host cannot be used." };
    world.stopRanks(hosts, true);
    this.launch(choice.seats, (launched.run.recoveries ?? 0) + 1);
    yield;
    this.instruct();
    this.seen.add(action ? "recovered" : "recovered by the user");
  }

  private *startQueued() {
    yield;
    if (!this.state.ticket?.isServed) {
      if (!this.seats.every(({ host }) => this.world.answers(host) && this.world.isFree(this.world.host(host)))) {
        this.tell({ kind: "race lost" });
        return { kind: "failed", said: "The GPUs have just been taken." };
      }
      this.launch(this.seats);
      yield;
    }
    this.instruct();
  }

  private launch(seats, recoveries?: number) {
    assert.ok(!this.isStopped, "a run that the user has stopped is started again");
    const members = seats.map(({ host }, rank) => ({
      host,
      key: `w-${rank}`,
      firstRank: rank,
      vendor: "nvidia",
      devices: [0],
      link: { name: "eth0", address: host },
    }));
    const run = { format: 1, id: RUN, master: "a:1", members, recoveries };
    this.world.start(run, 30_000 + this.random() * 70_000, this.chance(0.1));
    const sites = seats.map(({ host }) => SITES[host]);
    this.tell({ kind: "launched", launch: { run, sites, seats, results: "results" }, hasOrders: true });
  }

  private instruct() {
    this.tell({
      kind: "instructed",
      policy: { run: RUN, recovers: true, endsDown: this.endsDown },
      queues: this.queues,
    });
  }

  private *down() {
    assert.ok(!this.isStopped, "a stack whose run the user has stopped goes down");
    for (const name of namesOf(this.state.launched?.sites ?? []))
      // A host that was silent as the run ended keeps what it has.
      assert.ok(
        !this.world.host(name).hasResults || this.excused.has(name),
        `the results on ${name} are deleted before they are home`,
      );
    yield;
    this.world.stopRanks(HOSTS);
    this.tell({ kind: "launch removed" });
    yield;
    if (!HOSTS.every((name) => this.world.answers(name))) return { kind: "failed", said: "A host was not cleaned." };
    this.world.stopRanks(HOSTS);
    this.state = NO_RUN_STATE;
    this.daemon = undefined;
    this.isDown = true;
  }

  private *clean({ site: { name } }) {
    const inUse = this.code.runToFollow(this.state)?.sites ?? [];
    assert.ok(!namesOf(inUse).includes(name), `${name} is cleaned while the run is on it`);
    yield;
    if (!this.world.answers(name)) return { kind: "failed", said: "It does not answer." };
    this.world.stopRanks([name]);
    Object.assign(this.world.host(name), { worker: undefined, hasResults: false });
  }
}

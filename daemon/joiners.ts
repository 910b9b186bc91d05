import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../config/user-error";
import { monotonic } from "../host/clock";
import { mirrorsIn, mirrorSite, noted, runLeftAfter } from "../host/joined";
import { IDLE_SECONDS, Refused } from "../host/listener-client";
import { listening } from "../host/narration";
import { workFolder, type Site } from "../host/site";
import { Caller } from "../sources/joiners/caller";
import { Lobby } from "../sources/joiners/lobby";
import { noteFolder } from "../sources/joiners/mirrors";
import type { Answer, Hello } from "../sources/joiners/protocol";
import { LEASE_SECONDS, type WindowRules, type WindowSeat } from "../sources/joiners/window";
import type { ListenJob } from "../store/jobs";
import { printable } from "../store/results/notes";
import { logEvent, readRunState } from "../store/state-file";
import { awaitedRun, catchUp, seeOff } from "./arrivals";

// The daemon is started anew for each order that it gets. Its joiners dial again within this time, in milliseconds.
const TO_DIAL_AGAIN = 4000;
const MOST_JOINERS = 256;

/** The joiners that have dialled in, by name. */
export class Joiners {
  private readonly callers = new Map<string, Caller>();
  private readonly onSocket = new WeakMap<Socket, Caller>();
  /** What is being done on a joiner as it comes or goes. It is offered to no run meanwhile. */
  private readonly chores = new Map<Caller, Promise<unknown>>();
  private readonly leaving = new WeakSet<Caller>();
  private readonly everyoneBackAt = monotonic() + TO_DIAL_AGAIN;
  private current?: Lobby;

  constructor(private readonly job: ListenJob) {
    setInterval(() => {
      for (const caller of this.callers.values())
        if (monotonic() - caller.heardAt > IDLE_SECONDS * 1000) this.drop(caller);
    }, 1000).unref();
  }

  open(rules: WindowRules, listed: readonly WindowSeat[]): void {
    this.current = new Lobby(rules, listed);
  }

  get lobby(): Lobby {
    if (!this.current) throw new Refused(409, "no window is open");
    return this.current;
  }

  get waiting(): Hello[] {
    const idle = [...this.callers.values()].filter((caller) => !this.chores.has(caller));
    return idle.map(({ hello }) => hello).filter(({ leaving, isSpent }) => !leaving && !isSpent);
  }

  inSession(session: string): Caller | undefined {
    return [...this.callers.values()].find(({ hello }) => hello.session === session);
  }

  hear(hello: Hello, socket: Socket): Promise<Answer> {
    const known = this.onSocket.get(socket);
    const caller = known ?? this.inSession(hello.session) ?? this.admit(hello);
    if (caller.hello.session !== hello.session || !isDeepStrictEqual(caller.hello.box, hello.box))
      throw new Refused(400, "A joiner cannot become another.");
    // One that has been given up for its silence dials anew.
    if (this.callers.get(hello.box.name) !== caller) socket.destroy();
    if (!known)
      this.onSocket.set(
        socket.on("close", () => this.drop(caller)),
        caller,
      );
    if (!hello.leaving) this.current?.hear(hello.session);
    else if (!this.leaving.has(caller)) {
      this.leaving.add(caller);
      this.current?.apply({ kind: "leave", session: hello.session });
      void this.attend(caller, (mirror) => seeOff(this.job, mirror, () => caller.hello.leaving)).then(() =>
        caller.tell({ mayGo: true }),
      );
    }
    return caller.answer(hello);
  }

  private admit(hello: Hello): Caller {
    const { name, folder } = hello.box;
    const namesake = this.callers.get(name);
    if (namesake && monotonic() - namesake.heardAt <= LEASE_SECONDS * 1000)
      throw new Refused(409, `Refused: a worker named ${name} has joined already.`);
    const mirror = mirrorSite(workFolder(this.job.stack), name);
    const before = noted(mirror, "folder") ?? folder;
    const awaited = awaitedRun(this.job, mirror);
    if (before !== folder && awaited && awaited === readRunState(this.job.stack).launched?.run.id)
      throw new Refused(
        409,
        `Refused: run ${awaited} has results in ${before} on ${name}. Join from there, with the same controller and --path as before, or choose another --name.`,
      );
    if (this.callers.size >= MOST_JOINERS) throw new Refused(409, `Refused: a stack takes ${MOST_JOINERS} joiners.`);
    if (namesake) this.drop(namesake);
    const caller = new Caller(hello);
    noteFolder(mirror, folder);
    this.callers.set(name, caller);
    void this.attend(caller, () => catchUp(this.job, mirror, () => caller.tell({ isAwaited: true })));
    return caller;
  }

  private drop(caller: Caller): void {
    const { session, box } = caller.hello;
    caller.hangUp();
    if (this.callers.get(box.name) !== caller) return;
    this.callers.delete(box.name);
    this.current?.apply({ kind: "leave", session });
  }

  /** After whatever else is being done there. What it has to say goes to the joiner and to the daemon's log. */
  private async attend(caller: Caller, chore: (mirror: Site) => Promise<void>): Promise<void> {
    const hear = (line: string): void => {
      logEvent(this.job.stack, printable(line));
      caller.tell({ lines: [line] });
    };
    const mirror = mirrorSite(workFolder(this.job.stack), caller.hello.box.name);
    const done = Promise.resolve(this.chores.get(caller))
      .then(() => listening(hear, () => chore(mirror)))
      .catch((error: unknown) => hear(messageOf(error)));
    this.chores.set(caller, done);
    await done;
    if (this.chores.get(caller) === done) this.chores.delete(caller);
  }

  async askForShell(name: string, ours: Socket): Promise<void> {
    while (!this.callers.has(name) && monotonic() < this.everyoneBackAt) await sleep(50);
    const caller = this.callers.get(name);
    if (caller) caller.askForShell(ours);
    else ours.destroy();
  }

  /** Those of the last run may be about to dial again. */
  async names(): Promise<string[]> {
    const isBack = (mirror: Site): boolean => this.callers.has(mirror.name) || runLeftAfter(mirror) !== undefined;
    while (monotonic() < this.everyoneBackAt && !mirrorsIn(workFolder(this.job.stack)).every(isBack)) await sleep(50);
    return [...this.callers.keys()];
  }
}

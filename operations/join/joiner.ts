import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import type { Socket } from "node:net";
import { homedir, tmpdir, userInfo } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { CHANNEL, frameOf, receiveFrames, sendFrames } from "../../host/frames";
import { startBash } from "../../host/here";
import { JOINED } from "../../host/joined";
import { Client, type Address } from "../../host/listener-client";
import { tryLock } from "../../host/lock";
import { say } from "../../host/narration";
import { STATUS } from "../../host/shell-session";
import { baseFolder, type Site } from "../../host/site";
import { digest } from "../../plan/names";
import { endOf, exitsIn, outcomeOf } from "../../plan/outcome";
import type { Answer, Box, Hello } from "../../sources/joiners/protocol";
import { probeBox } from "../../sources/joiners/worker";

const WRONG_KEY = "The controller does not have this token, or is not a muster listener.";
// In milliseconds.
const PAUSE = 1000;
const LONGEST_PAUSE = 60_000;

/** `muster join`: lends this machine's shell to the controller, which treats it as any host. */
export class Joiner {
  private readonly session = randomUUID();
  private readonly client: Client;
  private readonly site: Site;
  private readonly shells = new Set<Socket>();
  private leaving: Hello["leaving"];
  private failure?: string;
  private run?: { readonly id: string; readonly state: string };
  /** One that had ended before this process began is not its one run, unless the controller awaits it. */
  private inherited?: string;
  private lastSaid = "";

  constructor(
    private readonly box: Box,
    private readonly address: Address,
    private readonly persist: boolean,
  ) {
    this.client = new Client(address);
    this.site = { name: box.name, id: JOINED, folder: box.folder, here: "*", ssh: [] };
  }

  interrupt(): void {
    this.leaving = "interrupted";
  }

  /** False if a rank of the last run on this box did not exit 0. */
  async serve(): Promise<boolean> {
    if (!tryLock(path.join(tmpdir(), `muster-join-${digest([userInfo().uid, this.box.folder])}`)))
      throw new UserError(`Another muster join offers this machine as ${this.box.name} already.`);
    await probeBox(this.site, this.box, { share: true, verb: "probe_aside" });
    const { records } = await call(this.site, "report", {});
    if (!records.one("supervised")) this.inherited = records.one("run");
    await this.followRun();
    const watch = setInterval(() => void this.followRun(), PAUSE);
    try {
      await this.answerCalls();
    } finally {
      clearInterval(watch);
      this.hangUp();
      this.client.close();
      // One that is refused leaves alone the ranks of an earlier process.
      if (this.leaving) await this.cleanUp();
    }
    if (this.failure && !this.persist) throw new UserError(this.failure);
    return this.leaving === "interrupted" || (this.run?.state === "succeeded" && !fs.existsSync(this.box.folder));
  }

  private async answerCalls(): Promise<void> {
    for (let refusals = 0, isDialledIn = false; ;) {
      try {
        const { session, box, leaving } = this;
        const hello: Hello = { session, box, leaving, isSpent: !this.persist && this.run !== undefined };
        const { shells, lines, failure, mayGo, isAwaited } = await this.client.ask<Answer>("/dial", hello);
        if (!isDialledIn) this.tell("Dialled in. Waiting for a run.");
        isDialledIn = true;
        refusals = 0;
        for (const id of shells) this.openShell(id).catch(() => undefined);
        for (const line of lines) this.tell(line);
        if (isAwaited) {
          this.inherited = undefined;
          await this.followRun();
        }
        if (failure) this.fail(failure);
        if (mayGo) return;
      } catch (error) {
        isDialledIn = false;
        this.hangUp();
        const refusal = isWrongKey(error) ? new InputError(WRONG_KEY) : error instanceof UserError ? error : undefined;
        if (refusal && !this.persist) throw refusal;
        if (this.leaving === "interrupted" || (this.leaving && !fs.existsSync(this.box.folder))) return;
        // A token may be corrected on the controller.
        this.tell(`${refusal?.message ?? `No answer from the controller: ${messageOf(error)}`}\nTrying again.`);
        await this.rest(refusal ? Math.min(PAUSE * 2 ** ++refusals, LONGEST_PAUSE) : PAUSE);
      }
    }
  }

  private async rest(milliseconds: number): Promise<void> {
    for (let left = milliseconds; left > 0 && this.leaving !== "interrupted"; left -= PAUSE) await sleep(PAUSE);
  }

  private fail(why: string): void {
    this.failure = why;
    if (this.persist) this.tell(`${why}\nTrying again.`);
    else this.leaving ??= "ended";
  }

  private async openShell(id: string): Promise<void> {
    const connection = await new Client(this.address).openShell({ session: this.session, id });
    const bash = startBash(true);
    this.shells.add(connection);
    connection.on("close", () => {
      this.shells.delete(connection);
      bash.kill("SIGKILL");
    });
    bash.stdin.on("error", () => undefined);
    receiveFrames(connection, { [CHANNEL.stdin]: bash.stdin }).catch(() => undefined);
    const [[status]] = await Promise.all([
      once(bash, "exit") as Promise<[number | null]>,
      sendFrames(bash.stdout, CHANNEL.stdout, connection),
      sendFrames(bash.stderr, CHANNEL.stderr, connection),
    ]);
    connection.end(frameOf(CHANNEL.exit, Buffer.of(status ?? STATUS.unreachable)));
  }

  private hangUp(): void {
    for (const connection of this.shells) connection.destroy();
  }

  /** It asks its own folder, so it knows of its ranks while the controller is away. */
  private async followRun(): Promise<void> {
    const { records, status } = await call(this.site, "report", {});
    const isStarted = records.one("supervised") ?? records.one("attempt");
    const id = isStarted ? records.one("run") : this.run?.id;
    if (status !== 0 || !id || id === this.inherited || (!isStarted && this.run?.state !== "running")) return;
    const ends = exitsIn(records.all("exit")).map(endOf);
    // The stack's end takes the folder along.
    const ending = ends.length > 0 ? outcomeOf(ends) : isStarted ? "failed" : "stopped";
    const state = records.one("supervised") ? "running" : ending;
    if (id === this.run?.id && state === this.run.state) return;
    this.run = { id, state };
    const logs = `${this.box.folder}/runs/${id}/${JOINED}`;
    if (state === "running") this.tell(`Running ${id}. The logs are in ${logs}.`);
    else this.tell(`Run ${id} ${state === "stopped" ? "was" : "has"} ${state} here.`);
    if (state !== "running" && !this.persist) this.leaving ??= "ended";
  }

  /** What the controller has not seen to. Its folder stays if a rank has written there. */
  private async cleanUp(): Promise<void> {
    if (!fs.existsSync(this.box.folder)) return;
    await call(this.site, "stop_runs", {});
    if ((await call(this.site, "release", { verdicts: "" })).status !== 0)
      say(
        `The controller has not had all results. They are kept in ${this.box.folder}, and join sends them next time.`,
      );
  }

  private tell(line: string): void {
    if (line !== this.lastSaid) say(line);
    this.lastSaid = line;
  }
}

/** Either side's proof of the key fails as a record that cannot be read. */
function isWrongKey(error: unknown): boolean {
  return /bad record mac|decrypt error|handshake failure|wrong version number/i.test(messageOf(error));
}

/** The same whenever this box joins that controller, so that a joiner which is started again finds its run. */
export function folderOfBox(root: string, controller: string, name: string): string {
  return path.resolve(homedir(), baseFolder(root, { name: ".joined", id: digest([controller, name], 12) }, name));
}

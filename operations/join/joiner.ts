import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import type { Ending } from "../../host/program";
import { NONCE, Refused, type Client, type Hello, type Offer, type Welcome } from "../../sources/joiners/protocol";
import type { Box } from "./own-worker";
import { relay, unsentRun } from "./relay";

/** A publish that this box has built, in the folder of the run `id`. */
interface Held {
  readonly offer: Offer;
  id: string;
}

const FIRST_PAUSE = 2;
const LONGEST_PAUSE = 60;

/** `muster join`: fetch, build, say hello, run, report, and with `persist`, again. */
export class Joiner {
  private readonly session = randomUUID();
  private readonly ran = new Set<string>();
  private held: Held | undefined;
  private lastSaid = "";

  constructor(
    private readonly box: Box,
    private readonly client: Client,
    private readonly persist: boolean,
    private readonly leaving: AbortSignal,
  ) {}

  /** True if the last run's ranks on this box all exited 0. */
  async serve(): Promise<boolean> {
    let pause = FIRST_PAUSE;
    let succeeded = false;
    await this.box.describe(true);
    while (!this.leaving.aborted) {
      try {
        const run = unsentRun(this.box) ?? (await this.awaitStart());
        if (run === undefined) break;
        succeeded = await relay(this.box, this.client, run, this.leaving, (line) => this.say(line));
        if (!this.persist) break;
        pause = FIRST_PAUSE;
      } catch (error) {
        // A token may be corrected on the controller, and a build or a GPU may be free of its fault next time.
        if (!this.persist && (error instanceof UserError || isWrongKey(error)))
          throw isWrongKey(error) ? new InputError(WRONG_KEY) : error;
        this.say(
          `${isWrongKey(error) ? WRONG_KEY : error instanceof UserError ? error.message : `No answer from the controller: ${messageOf(error)}`}\nTrying again.`,
        );
        await this.rest(pause);
        pause = error instanceof UserError || isWrongKey(error) ? Math.min(2 * pause, LONGEST_PAUSE) : FIRST_PAUSE;
      }
    }
    return succeeded;
  }

  private say(line: string): void {
    if (line !== this.lastSaid) console.error(line);
    this.lastSaid = line;
  }

  private async rest(seconds: number): Promise<void> {
    await sleep(seconds * 1000, undefined, { signal: this.leaving }).catch(() => undefined);
  }

  /** Follows the publishes and says hello for each, until ranks have been started here. */
  private async awaitStart(): Promise<string | undefined> {
    let self: Omit<Hello, "session"> | undefined;
    while (!this.leaving.aborted) {
      await this.rest(1);
      const offer = await this.client.ask<Offer | null>("/run");
      if (!offer) {
        this.say("No run is published. Waiting for one.");
        continue;
      }
      if (!isDeepStrictEqual(offer, this.held?.offer)) {
        this.held = await this.obtain(offer);
        self = undefined;
      }
      if (!this.held) continue;
      self ??= await this.box.describe(offer.shareDevices);
      const started = await this.greet(this.held, { ...self, session: this.session, nonce: offer.manifest.run });
      if (started) return started;
    }
    return undefined;
  }

  /** Undefined if another publish began meanwhile, which may have mixed two trees. */
  private async obtain(offer: Offer): Promise<Held | undefined> {
    const { run = "", built, rustc, published_epoch } = offer.manifest;
    const age =
      published_epoch === undefined ? "" : `, published ${describeAge(Date.now() / 1000 - published_epoch)} ago`;
    this.say(`Fetching ${run ? `run ${run}` : "a run that has no nonce"}${age}.`);
    this.box.collectRules = offer;
    const failure: unknown = await this.fetch(run).catch((error: unknown) => error);
    if (!isDeepStrictEqual(offer, await this.client.ask<Offer | null>("/run"))) {
      this.say("A publish overlapped the fetch, so it is repeated.");
      return undefined;
    }
    if (failure) throw new UserError(`The tree could not be fetched: ${messageOf(failure)}`);
    if (!built) this.say("The publish skipped its gate, so nothing has built this tree yet.");
    const id = NONCE.test(run) ? run : randomBytes(16).toString("hex");
    const own = await this.box.build(offer, id);
    if (own && rustc && own !== rustc) this.say(`This box built with ${own}, and the publish with ${rustc}.`);
    this.say("Built. Waiting for the window to open.");
    return { offer, id };
  }

  /** Only what differs from the tree that it has, if the controller knows that one. */
  private async fetch(run: string): Promise<void> {
    const asked = { since: this.box.heldSource, run };
    const gone = asked.since && (await this.client.ask<string[] | null>("/gone", asked).catch(() => null));
    await this.box.receive(await this.client.open("/tree", gone ? asked : null), gone || undefined);
  }

  /** Runs the launch's verbs, if it has any. The result is the run that one of them has started. */
  private async greet(held: Held, hello: Hello): Promise<string | undefined> {
    let reply: Ending | undefined;
    let started: string | undefined;
    for (;;) {
      const { seated, refusal, request }: Welcome = await this.client.ask<Welcome>("/hello", { ...hello, reply });
      if (refusal) this.say(`Refused: ${refusal}.`);
      else if (seated && !this.ran.has(held.id)) this.say("Seated. Waiting for the world to form.");
      if (!request) return started;
      if (!NONCE.test(request.run)) throw new Refused(400, "The controller named a run that is not a nonce.");
      if (held.id !== request.run) await this.box.build(held.offer, (held.id = request.run));
      reply = await this.box.perform(request);
      if (request.errand === "start" && reply.status === 0) this.ran.add((started = request.run));
    }
  }
}

const WRONG_KEY = "The controller does not have this token, or is not a muster listener.";

/** Either side's proof of the key fails as a record that cannot be read. */
function isWrongKey(error: unknown): boolean {
  return /bad record mac|decrypt error|handshake failure|wrong version number/i.test(messageOf(error));
}

function describeAge(seconds: number): string {
  const [count, unit] =
    seconds < 120
      ? [seconds, "s"]
      : seconds < 7200
        ? [seconds / 60, "min"]
        : seconds < 172800
          ? [seconds / 3600, "h"]
          : [seconds / 86400, "days"];
  return `${Math.max(0, Math.round(count))} ${unit}`;
}

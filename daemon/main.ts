// The stack's one background process: it observes, has `next` decide, and performs.
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../config/user-error";
import { call, inParallel } from "../host/call";
import { logIn, needingLogin } from "../host/connections";
import { listening } from "../host/narration";
import { ownIdentity } from "../host/process-identity";
import type { Site, StackIdentity } from "../host/site";
import { transition, withdrawFrom } from "../run/hosts/advance";
import { stopRuns } from "../run/hosts/stop";
import { notifyOfRun } from "../run/launch/notify";
import type { Action, DaemonEvent } from "../run/lifecycle/events";
import { daemonHasWork, happeningsOf, runToFollow } from "../run/lifecycle/queries";
import { collect } from "../run/outputs/collect-run";
import { History } from "../store/history/history";
import type { DaemonJob } from "../store/jobs";
import { runFolder } from "../store/results/results";
import { metadataIn, publishedTree } from "../store/source/published";
import { logEvent, readRunState, userLocksOn } from "../store/state-file";
import { hasKit } from "../store/work-folder";
import { serve } from "./listener";
import { Observer } from "./observer";
import { Operations } from "./operations";

export async function daemon({ stack, listen, orders, variables, isRevived }: DaemonJob): Promise<never> {
  if (listen) await serve(listen);
  if (isRevived) logEvent(stack, "The daemon was not running, and a muster command has started it again.");
  let observer = new Observer(stack, orders);
  const operations = new Operations(stack, variables);

  const perform = async (action: Action): Promise<DaemonEvent | undefined> => {
    if (action.kind === "log" || action.kind === "cancel operation") return undefined;
    if (action.kind === "withdraw tickets") await withdrawFrom(action.sites);
    else if (action.kind === "stop ranks") await stopRuns(action.sites, action.run);
    else if (action.kind === "free GPUs") await inParallel(action.sites, (site) => call(site, "free_gpus", {}));
    else if (action.kind === "collect") return { kind: "collected", action, failures: await bringHome(stack, action) };
    else {
      if (action.kind === "down") keepWhyUnstarted(stack);
      const result = await operations.perform(action);
      observer.afterOperation();
      return { kind: "operation ended", action, result };
    }
    return undefined;
  };
  let telling = 0;
  const tellNews = async (): Promise<void> => {
    if (!orders?.notify) return;
    const happenings = happeningsOf(readRunState(stack), orders.run, orders.queue !== undefined);
    telling++;
    const log = (line: string): void => logEvent(stack, line);
    const { notify, run } = orders;
    await listening(log, () => notifyOfRun(notify, stack, run, happenings)).finally(() => telling--);
  };
  const handle = async (event: () => DaemonEvent): Promise<void> => {
    const actions = transition(stack, event);
    await tellNews();
    for (const action of actions) {
      const outcome = await perform(action);
      if (outcome) await handle(() => outcome);
    }
  };
  const exitIfIdle = (): void => {
    const state = readRunState(stack);
    const isWanted = hasKit(stack) && (listen !== undefined || daemonHasWork(state));
    if (state.daemon?.process !== ownIdentity()) process.exit(0);
    if (!isWanted && telling === 0) void tellNews().finally(() => telling > 0 || process.exit(0));
  };

  setInterval(exitIfIdle, 1000);
  const target = orders && { cluster: orders.cluster, project: orders.project };
  for (;;) {
    try {
      await operations.outwaitEarlier();
      await handle(() => ({ kind: "daemon ready", target, locks: userLocksOn(stack) }));
      for (;;) {
        const observation = await observer.observe();
        // A host that wants a person is not lost, so the time that it was silent for must not count.
        if (await awaitLogins(stack)) {
          observer.close();
          observer = new Observer(stack, orders);
          continue;
        }
        await handle(() => ({ ...observation, locks: userLocksOn(stack) }));
        exitIfIdle();
      }
    } catch (error) {
      logEvent(stack, `The daemon has met a fault, and tries again in a minute: ${messageOf(error)}`);
      await sleep(60_000);
    }
  }
}

/** The run's state, which has the reason, goes with the stack. */
function keepWhyUnstarted(stack: StackIdentity): void {
  const { run, why } = readRunState(stack).unstarted ?? {};
  const history = why === undefined ? undefined : History.withId(metadataIn(publishedTree(stack)).project ?? "");
  const entry = history?.runs().find(({ id }) => id === run);
  if (entry) history?.amend([entry.number], () => ({ unstarted: { why } }));
}

/** False if no host needs one. */
async function awaitLogins(stack: StackIdentity): Promise<boolean> {
  const closed = (): Site[] => {
    const state = readRunState(stack);
    return needingLogin([...(runToFollow(state)?.sites ?? []), ...(state.ticket?.sites ?? [])]);
  };
  const names = [...new Set(closed().map(({ name }) => name))];
  if (names.length === 0) return false;
  logEvent(
    stack,
    `The daemon needs a login to ${names.join(", ")}. It goes on once a muster command at a terminal has made one.`,
  );
  while (closed().length > 0) {
    await sleep(2000);
    await inParallel(closed(), logIn);
  }
  logEvent(stack, "The daemon has its logins again.");
  return true;
}

async function bringHome(stack: StackIdentity, { launched, sites }: Action & { kind: "collect" }): Promise<string[]> {
  const { results, run } = launched;
  const failures = await collect(stack, results, run, sites, { tell: () => undefined });
  if (failures.length === 0) logEvent(stack, `Its results are in ${runFolder(results, run.id)}`);
  return failures;
}

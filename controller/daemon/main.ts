import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../config/user-error";
import { controllerSteps } from "../../host/kit";
import { assignments } from "../../host/shell";
import { siteCommand, workFolder, type Site, type StackIdentity } from "../../host/site";
import type { DaemonJob, Orders } from "../jobs";
import { serve } from "../join/server/listener";
import { queuedRun } from "../queue/line";
import { lookAt } from "../run/status";
import { hasKit } from "../state/work-folder";
import { hasDuty, hostsToClean, isDueDown, runToFollow } from "./duties";
import { outwaitErrand, runErrand } from "./errand";
import { Follower } from "./follower";
import { readNote, tell, writeNote } from "./notes";
import { Operations } from "./operations";
import { awaitTurn } from "./waiter";

/** The stack's one background process. */
export async function daemon({ stack, listen, orders, variables, isRevived }: DaemonJob): Promise<never> {
  if (listen) await serve(listen);
  writeNote(stack, "process", { pid: process.pid });
  if (isRevived) tell(stack, "The daemon was not running, and a muster command has started it again.");
  const operations = new Operations(stack, variables);
  if ((await outwaitErrand(stack)) && orders) await operations.unlock(orders);

  const isOnDuty = (): boolean =>
    readNote(stack, "process")?.pid === process.pid && (listen ? hasKit(stack) : hasDuty(stack));
  const repeat = async (duty: () => Promise<unknown>): Promise<void> => {
    while (isOnDuty()) {
      await duty().catch((error: unknown) => {
        tell(stack, `The daemon has met a fault, and tries again in a minute: ${messageOf(error)}`);
        return sleep(60_000);
      });
      if (isOnDuty()) await sleep(1000);
    }
  };
  const cleaning = new Set<string>();
  await Promise.race([
    repeat(async () => {
      const watch = runToFollow(stack);
      const own = orders?.run === watch?.run.id && readNote(stack, "duties") ? orders : undefined;
      if (orders?.queue && queuedRun(stack) === orders.run)
        await awaitTurn(stack, { ...orders, queue: orders.queue }, operations);
      else if (watch) await new Follower(watch, own, operations).follow();
      else if (isDueDown(stack)) await takeDown(stack, orders, operations);
    }),
    repeat(() => {
      for (const site of hostsToClean(stack).filter(({ id }) => !cleaning.has(id))) {
        cleaning.add(site.id);
        void cleanOnReturn(stack, site)
          .finally(() => cleaning.delete(site.id))
          .catch(() => undefined);
      }
      return Promise.resolve();
    }),
  ]);
  process.exit(0);
}

/** It may never come back, so it is asked less and less often. */
async function cleanOnReturn(stack: StackIdentity, site: Site): Promise<void> {
  const isToClean = (): boolean => hostsToClean(stack).some(({ id }) => id === site.id);
  for (let began = Date.now(), failures = 0; isToClean();) {
    if ((await lookAt([site], "report")).size > 0 && isToClean()) {
      const variables = assignments({
        work: workFolder(stack),
        results: readNote(stack, "retired")?.results,
        name: site.name,
      });
      const input = `${controllerSteps()}\n${variables}\n${siteCommand(site)}\n{ clean_returned; } </dev/null`;
      const result = await runErrand(stack, {
        what: "cleaning",
        command: ["bash", "--norc", "-pc", 'eval "$(cat)"'],
        input,
      });
      if (result.kind === "done") {
        tell(stack, `${site.name} is back. It has been cleaned, and what it held is among the results.`);
        return;
      }
      if (result.kind === "held") began = Date.now();
      if (result.kind === "failed" && failures++ === 0)
        tell(stack, `${site.name} is back, but could not be cleaned: ${result.said}`);
    }
    await sleep(Math.min(30_000, 2000 + (Date.now() - began) / 60));
  }
}

/** A destroy that succeeds stops the daemon with the rest. One that lacks a host is tried again until that is back. */
async function takeDown(stack: StackIdentity, orders: Orders | undefined, operations: Operations): Promise<void> {
  const { cluster, project } = readNote(stack, "leaving") ?? orders ?? {};
  if (cluster === undefined) {
    writeNote(stack, "duties");
    return;
  }
  if (!readNote(stack, "leaving")) tell(stack, "The run is over, so the stack goes down, as run.on_end asks.");
  for (let failures = 0; isDueDown(stack);) {
    const result = await operations.down({ cluster, project }, () => writeNote(stack, "leaving", { cluster, project }));
    if (result.kind === "done") {
      writeNote(stack, "leaving");
      return;
    }
    if (result.kind === "failed" && failures++ === 0)
      tell(stack, `The down failed, and is tried again:\n${result.said}`);
    await sleep(result.kind === "held" ? 1000 : Math.min(1_800_000, 10_000 * 2 ** failures));
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { plural } from "../../config/amounts";
import { call } from "../../host/call";
import type { Site, StackIdentity } from "../../host/site";
import { place } from "../../plan/placement";
import type { Orders, QueueOrders } from "../jobs";
import { Scouting } from "../queue/hosts";
import { Line, queuedRun, withdrawTickets } from "../queue/line";
import { takeLostRace } from "../queue/lost-race";
import { isHeld } from "./errand";
import { modelFrom, reopened } from "./given";
import { readNote, tell, writeNote } from "./notes";
import type { Operations } from "./operations";

const MOST_FAILURES = 3;
/** To lose this many races for GPUs that looked free counts as a failure. */
const MOST_RACES = 5;
const KEPT_PATIENCE = 60_000;

/** Keeps a queued run's tickets alive, and runs `up` when its turn has come. It ends once the run is no longer queued. */
export async function awaitTurn(
  stack: StackIdentity,
  orders: Orders & { readonly queue: QueueOrders },
  operations: Operations,
): Promise<void> {
  const [ticket, { given, wait }] = [readNote(stack, "ticket"), orders.queue];
  if (!ticket) return;
  const model = modelFrom(reopened(given), stack.name);
  const workers = place(model.groups, wait.seats);
  const movable = new Set(workers.filter((_, position) => wait.movable.includes(position)));
  const scouting = new Scouting(model, { workers, movable }, new Map(ticket.sites.map((site) => [site.name, site])));
  const line = new Line(stack, scouting, ticket);
  const isQueued = (): boolean => queuedRun(stack) === orders.run;
  let [keptSince, races] = [Infinity, 0];
  const isOver = new AbortController();
  /** The hosts that have not been probed since the last up, which may have failed for a change on any of them. */
  let unheard = new Set<Site>();
  let [isStarting, onNews] = [false, (): void => undefined];

  const keepTicket = async (site: Site): Promise<void> => {
    const stands = (): boolean => isQueued() && !isOver.signal.aborted && !readNote(stack, "ticket")?.isServed;
    for (let seen: string | undefined; isQueued() && !isOver.signal.aborted;) {
      if (isStarting || !stands()) {
        // The up sees to the tickets from the moment at which it has begun to.
        await call(site, "renew_ticket", {});
        await sleep(2000);
        seen = undefined;
        continue;
      }
      const before = seen;
      // It keeps no GPU from others that it cannot take now, nor while its up is kept from running.
      const isKept = Date.now() - keptSince > KEPT_PATIENCE;
      const resets = (isKept || !line.turn) && !isHeld(stack);
      seen = (await line.stand(site, { seen, resets, ...(isKept && { could_use: "" }) })).records.one("seen");
      // A withdrawal may have crossed with this call.
      if (!stands()) await call(site, "withdraw_ticket", {});
      unheard.delete(site);
      onNews();
      if (seen === undefined) await sleep(3000);
      else if (seen !== before) await sleep(100);
    }
  };

  // A host that takes long to fail does not hold up the start on the others.
  for (const { name } of ticket.sites) scouting.silent.add(name);
  await Promise.race([scouting.scout(ticket.sites.map(({ name }) => name)), sleep(5000)]);
  const keeping = Promise.all(ticket.sites.map(keepTicket));
  try {
    for (let [failures, said] = [0, ""]; isQueued();) {
      if (!readNote(stack, "ticket")?.isServed && !line.turn) {
        const news = `Run ${orders.run.slice(0, 8)} waits for its GPUs, behind ${plural(line.ahead, "job")}.`;
        keptSince = Infinity;
        if (news !== said) tell(stack, (said = news));
        await Promise.race([new Promise<void>((resolve) => (onNews = resolve)), sleep(2000)]);
        continue;
      }
      if (said !== "turn") tell(stack, `The turn of run ${orders.run.slice(0, 8)} has come.`);
      [said, isStarting] = ["turn", true];
      const result = await operations.up(orders, { silent: [...scouting.silent], dueAt: 0 }, () => undefined);
      keptSince = result.kind === "held" ? Math.min(keptSince, Date.now()) : Infinity;
      const hasFailed = result.kind === "failed" && (!takeLostRace(stack) || ++races % MOST_RACES === 0);
      if (hasFailed) tell(stack, `The up failed, which is failure ${++failures} of ${MOST_FAILURES}:\n${result.said}`);
      if (hasFailed && failures === MOST_FAILURES) {
        writeNote(stack, "ending", {
          run: orders.run,
          how: "given up",
          why: `its turn came, but it could not be started:\n${result.said}`,
        });
        await withdrawTickets(stack);
      }
      // What it has reserved stays its own for the next try. An up that has found the GPUs gone has left the run queued.
      if (isQueued()) await sleep(hasFailed ? 3000 * failures : 500);
      [isStarting, unheard] = [false, new Set(ticket.sites.filter(({ name }) => !scouting.silent.has(name)))];
      for (const end = Date.now() + 15_000; isQueued() && unheard.size > 0 && Date.now() < end;) await sleep(100);
    }
  } finally {
    isOver.abort();
    void keeping.catch(() => undefined);
  }
}

// Which orders of `muster run` can be left to wait on their host, so that this machine may be turned off.
import { isHere, siteOf, type Site } from "../../host/site";
import { hasStarter, isOpen, standingOfRun } from "../../run/hosts/standing";
import { awaitedBy } from "../../run/reconcile/awaited";
import { withForebears } from "../../run/reconcile/inputs";
import { type History, type RunEntry } from "../../store/history/history";
import { hostsOf } from "../run-file";
import type { RunOrder } from "./order";

/** Undefined unless the order names one host, and that is another machine. */
export function soleHostOf({ id }: History, { options }: RunOrder): Site | undefined {
  const [target, other] = hostsOf(options);
  if (target === undefined || other !== undefined || options.slurm !== undefined) return undefined;
  const site = siteOf({ name: "look", id }, target, { target, options: [] }, "~");
  return isHere(site) ? undefined : site;
}

/** Its host can wait for those of its inputs that are still going. A stack that is named may be one of theirs. */
export function isAwaitedOnHost(history: History, order: RunOrder): boolean {
  const site = soleHostOf(history, order);
  if (!site || order.needs.length === 0 || order.options.interactive || order.options.stack !== undefined) return false;
  const runs = history.runs();
  return awaitedBy({ site }, withForebears(runs, order.needs), runs) !== undefined;
}

/** Of the inputs that a run which is being set up may have left to its host. This one leaves only those that are going. */
export function stacksOfInputs(history: History, own: RunEntry): string[] {
  const runs = history.runs();
  const starting = runs.filter(
    (entry) => entry.needs && hasStarter(entry) && standingOfRun(entry).state === "starting",
  );
  return starting.flatMap(({ number, needs = [] }) =>
    withForebears(
      runs,
      runs.filter((entry) => needs.includes(entry.number)),
    )
      .flatMap(({ id }) => runs.find((entry) => entry.id === id) ?? [])
      .flatMap((input) => (number !== own.number || isOpen(standingOfRun(input)) ? (input.stack ?? []) : [])),
  );
}

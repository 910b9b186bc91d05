import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { checkpointOf } from "../config/job";
import type { ClusterModel } from "../config/model";
import type { Site } from "../host/site";
import { lookUp, range } from "../plan/collections";
import { needsGpus } from "../plan/fitting";
import { hasChoice } from "../plan/places";
import { planCluster } from "../plan/plan";
import { queuedRun } from "../run/hosts/advance";
import { kept } from "../run/publish/given";
import { candidatesOf } from "../run/reconcile/lost-hosts";
import { keptMounts } from "../run/reconcile/mounts";
import { ownSitesOf } from "../run/reconcile/placing";
import { renewableUntil } from "../sources/cloud/rentals";
import { jobRequestOf } from "../sources/slurm/request";
import { capabilitiesOf } from "../sources/table";
import { type DaemonJob, type Notifier, type Orders, type PlaceOrders, type QueueOrders } from "../store/jobs";
import { currentRequest, isFromCommand } from "../store/request";
import { qualifiedStack } from "../toolchain/internals/own-resources";
import { listenJobOf } from "./listener";
import { step } from "./shared/command";
import type { Prepared } from "./shared/prepare";

/** Gives the daemon its orders. It is declared only for a file that asks for more than a copy of the results. */
export function declareDaemon(
  name: string,
  prepared: Prepared,
  run: pulumi.Output<string>,
  opts: pulumi.CustomResourceOptions,
): pulumi.Resource | undefined {
  const { stack, model, memory, intent, attempt, isByDaemon } = prepared;
  if (!hasOrders(prepared)) return undefined;
  const orders = ordersOf(name, prepared);
  const listen = listenJobOf(prepared);
  const isDue =
    (prepared.wait ? intent.publishes || !queuedRun(stack) : intent.pending) ||
    prepared.daemonIsLost ||
    prepared.listenerIsLost;
  const { on_lost_host, on_end } = model.run;
  return step<"daemon">(
    `${name}-daemon`,
    {
      stack,
      record: run.apply((id): DaemonJob => ({ stack, listen, orders: { ...orders, run: id } })),
      apply: "instruct",
      remove: "dismiss_daemon",
      facts: {
        duties: JSON.stringify({ checkpoint: orders.checkpoint, on_lost_host, on_end }),
        job: prepared.job,
        started: isDue ? attempt : (memory.step("daemon")?.started ?? attempt),
      },
      // The file's own text may hold a password.
      secret: (orders.recovery ?? orders.queue ?? orders.places ?? orders.notify) !== undefined || listen !== undefined,
      // Its orders are those of the run that is going.
      frozen: intent.held,
      // In another place, it has other hosts to watch.
      keepVariables:
        (isByDaemon && !currentRequest().daemon?.place) || model.unsetInEnv.length > 0 || prepared.lacksAnyVariable,
    },
    opts,
  );
}

export function hasOrders(prepared: Prepared): boolean {
  const { checkpoint, on_lost_host, on_end, notify } = prepared.model.run;
  return (
    (checkpoint ?? notify ?? queueOf(prepared)) !== undefined ||
    on_lost_host === "recover" ||
    on_end === "down" ||
    hasChoice(prepared.model)
  );
}

function placesOf({
  stack,
  written,
  memory,
  sites,
  given,
  mounts,
  mounted,
  survey,
}: Prepared): PlaceOrders | undefined {
  const [first] = written.places;
  if (!first || !hasChoice(written)) return undefined;
  const plan = planCluster(written);
  const workers = first === "own" ? plan.workers : [];
  const known = new Map<string, Site>([...ownSitesOf({ stack, model: written, memory, plan }), ...sites]);
  const hosts = new Set(workers.filter(needsGpus).flatMap(({ group }) => group.pool));
  const { cluster, after } = written;
  return {
    given: kept(given, keptMounts(stack, mounts, mounted)),
    rerun: survey.ledger.rerun,
    mounted,
    wait: { seats: workers.map(({ type, index, host }) => ({ type, index, host })), movable: range(workers.length) },
    first,
    own: [...hosts].flatMap((host) => known.get(host) ?? []),
    cluster: cluster && { site: lookUp(sites, cluster.nodes.host), request: jobRequestOf(written, cluster.nodes) },
    after,
  };
}

/** They stay with the run once it has started, so that an unchanged `up` changes nothing. */
function queueOf(prepared: Prepared): QueueOrders | undefined {
  const { stack, wait, memory, intent, isByDaemon, given, mounts, mounted, survey } = prepared;
  if (!wait) return isByDaemon || !intent.pending || intent.held ? memory.daemonJob?.orders?.queue : undefined;
  return {
    given: kept(given, keptMounts(stack, mounts, mounted)),
    rerun: survey.ledger.rerun,
    mounted,
    wait,
  };
}

function ordersOf(cluster: string, prepared: Prepared): Omit<Orders, "run"> {
  const { stack, whole: model, given, mounted, survey } = prepared;
  const queue = queueOf(prepared);
  const recovers = model.run.on_lost_host === "recover";
  const endsDown = model.run.on_end === "down";
  // The muster command has a project of its own, which it makes anew each time.
  const isPlain = !isFromCommand() && (recovers || endsDown || queue !== undefined || hasChoice(model));
  const mounts = keptMounts(stack, prepared.mounts, mounted);
  // The same whichever of the owned hosts the run is on, so that a recovery changes no orders.
  const hosts = candidatesOf(
    model,
    stack,
    survey.sites.filter(({ name }) => !capabilitiesOf(model, name).keepsFiles),
  );
  const machines = [...model.machines.values()].map((machine) => ({
    host: machine.host,
    name: machine.name,
    renewableUntil: renewableUntil(machine, survey.ledger.rentals),
  }));
  return {
    cluster,
    endsDown,
    queue,
    places: placesOf(prepared),
    notify: notifierOf(model),
    checkpoint: checkpointOf(model.run),
    machines: machines.length > 0 ? machines : undefined,
    project: isPlain ? { folder: process.cwd(), stack: qualifiedStack() } : undefined,
    recovery: recovers
      ? {
          given: kept(given, mounts),
          rerun: survey.ledger.rerun,
          mounted,
          hosts,
          seconds: model.run.unreachable_timeout,
        }
      : undefined,
  };
}

function notifierOf({ run, variables, folder, publish, isFromOptions }: ClusterModel): Notifier | undefined {
  const project = isFromOptions && publish ? path.resolve(folder, publish.source.origin) : folder;
  return run.notify === undefined ? undefined : { hook: variables.expand(run.notify).text, folder: project };
}

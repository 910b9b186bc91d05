import * as pulumi from "@pulumi/pulumi";
import { checkpointOf } from "../config/job";
import { kept } from "../controller/daemon/given";
import type { DaemonJob, Orders } from "../controller/jobs";
import { candidatesOf } from "../controller/reconcile/lost-hosts";
import { keptMounts } from "../controller/reconcile/mounts";
import type { RunRecord } from "../controller/state/schema";
import { qualifiedStack } from "../toolchain/internals/own-resources";
import { step } from "./command";
import { listenJobOf } from "./listener";
import type { Prepared } from "./prepare";

/** Gives the daemon its orders. It is declared only for a file that asks for more than a copy of the results. */
export function declareDaemon(
  name: string,
  prepared: Prepared,
  run: pulumi.Output<RunRecord>,
  opts: pulumi.CustomResourceOptions,
): pulumi.Resource | undefined {
  const { stack, model, memory, intent, attempt, isSummoned } = prepared;
  if (!hasOrders(prepared)) return undefined;
  const [orders, listen] = [ordersOf(name, prepared), listenJobOf(prepared)];
  const isDue = intent.pending || prepared.daemonIsLost || prepared.listenerIsLost;
  const { on_lost_host, on_end } = model.run;
  return step<"daemon">(
    `${name}-daemon`,
    {
      stack,
      record: run.apply(({ id }): DaemonJob => ({ stack, listen, orders: { ...orders, run: id } })),
      apply: "in_node instruct",
      remove: "dismiss_daemon",
      facts: {
        duties: JSON.stringify({ checkpoint: orders.checkpoint, on_lost_host, on_end }),
        waits: isSummoned ? memory.step("daemon")?.waits : waitsOutside(prepared) ? "true" : undefined,
        started: isDue ? attempt : (memory.step("daemon")?.started ?? attempt),
      },
      // The file's own text may hold a password.
      secret: orders.recovery !== undefined || listen !== undefined,
      // Its orders are those of the run that is going.
      frozen: intent.held,
      keepVariables: isSummoned || model.unsetInEnv.length > 0 || prepared.lacksAnyVariable,
    },
    opts,
  );
}

/** A recovery needs the stack's lock, so the muster command waits once it has let go of that. */
export function waitsOutside({ model: { run } }: Prepared): boolean {
  return run.wait && run.on_lost_host === "recover" && process.env.muster_from_cli !== undefined;
}

export function hasOrders({ model: { run } }: Prepared): boolean {
  return run.checkpoint !== undefined || run.on_lost_host === "recover" || run.on_end === "down";
}

function ordersOf(cluster: string, prepared: Prepared): Omit<Orders, "run"> {
  const { stack, model, given, mounted, survey, plan, isWholeStack } = prepared;
  const [recovers, endsDown] = [model.run.on_lost_host === "recover", model.run.on_end === "down"];
  // The muster command has a project of its own, which it makes anew each time.
  const isPlain = process.env.muster_from_cli === undefined && (recovers || endsDown);
  const mounts = keptMounts(stack, plan.nodes[0]?.setup.mounts ?? [], mounted);
  // The same whichever of the owned hosts the run is on, so that a recovery changes no orders.
  const hosts = candidatesOf(
    model,
    stack,
    survey.sites.filter(({ name }) => model.machines.has(name)),
  );
  return {
    ...{ cluster, endsDown, checkpoint: checkpointOf(model.run) },
    project: isPlain ? { folder: process.cwd(), stack: qualifiedStack(), isWholeStack } : undefined,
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

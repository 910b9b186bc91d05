import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import type { ClusterModel } from "../config/model";
import { UserError } from "../config/user-error";
import { modelFrom, reopened, type Given } from "../controller/daemon/given";
import { summonsFor, type Summons } from "../controller/daemon/operations";
import { queuedRun } from "../controller/queue/line";
import type { Mounted } from "../controller/reconcile/mounts";
import { claimResults, resultsNameOf, type Tenant } from "../controller/run/results-name";
import { ownerIn, projectAround, type Owner } from "../controller/state/owner";
import { StackRecord } from "../controller/state/record";
import { slug } from "../plan/names";
import { ownResources } from "../toolchain/internals/own-resources";
import { givenIn, type ClusterArgs } from "./cluster-args";

/** What one operation is asked for: by the user, or by the daemon, in a recovery or at a queued run's turn. */
export interface Occasion extends Pick<ClusterArgs, "rerun" | "resume" | "addOnly" | "queue" | "seats"> {
  readonly given: Given;
  readonly model: ClusterModel;
  readonly memory: StackRecord;
  readonly summons?: Summons;
  /** For the daemon, the run that it is about, and the mounts as the user's last `up` found them. */
  readonly run?: string;
  readonly mounted?: Mounted;
}

export async function occasionOf(
  name: string,
  args: ClusterArgs,
): Promise<{ occasion: Occasion; upstream?: pulumi.Output<unknown> }> {
  const [summons, stack] = [summonsFor(name), pulumi.getStack()];
  const recall = async (): Promise<StackRecord> => new StackRecord(name, await ownResources());
  if (!summons) {
    const { given: bare, upstream } = await givenIn(name, args);
    const [place, memory] = [modelFrom({ ...bare, replay: undefined }, stack), await recall()];
    const choose = place.publish && !pulumi.runtime.isDryRun() ? claimResults : resultsNameOf;
    const resultsName = choose(tenantOf(name, args), place, memory.ledger?.results);
    const given = resultsName === slug(stack) ? bare : { ...bare, resultsName };
    const model = given === bare && given.replay === undefined ? place : modelFrom(given, stack);
    return { occasion: { ...args, given, model, memory }, upstream };
  }
  const memory = await recall();
  const { run, recovery, queue } = memory.daemonJob?.orders ?? {};
  const isTurn = run !== undefined && queuedRun(memory.ledger?.stack) === run;
  const kept = isTurn ? queue : run === memory.run?.id ? recovery : undefined;
  if (!kept) throw new UserError("The stack has no run that is queued, or is to be recovered.");
  const [given, { rerun, mounted }] = [reopened(kept.given), kept];
  const occasion = { given, model: modelFrom(given, stack), memory, summons, rerun, mounted, run, queue: isTurn };
  // What the hosts are made by stays ahead of them.
  return { occasion, upstream: args.spec && (await givenIn(name, args)).upstream };
}

function tenantOf(cluster: string, { file }: ClusterArgs): Tenant {
  const stack = pulumi.getStack();
  // The muster command notes it, since its program runs in a project of its own.
  const owner = new pulumi.Config("muster").getObject<Owner>("owner");
  if (owner) return { ...owner, stack };
  const folder = projectAround(process.cwd()) ?? process.cwd();
  const plain = { program: pulumi.getProject(), cluster };
  return { ...ownerIn(folder, file ?? path.join(folder, "Pulumi.yaml")), stack, plain };
}

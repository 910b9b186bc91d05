import * as pulumi from "@pulumi/pulumi";
import type { ClusterModel } from "../config/model";
import { UserError } from "../config/user-error";
import { modelFrom, reopened, type Given } from "../controller/daemon/given";
import { summonsFor, type Summons } from "../controller/daemon/operations";
import type { Mounted } from "../controller/reconcile/mounts";
import { StackRecord } from "../controller/state/record";
import { ownResources } from "../toolchain/internals/own-resources";
import { givenIn, type ClusterArgs } from "./cluster-args";

/** What one operation is asked for: by the user, or by the daemon in a recovery. */
export interface Occasion extends Pick<ClusterArgs, "rerun" | "resume" | "addOnly" | "seats" | "isWholeStack"> {
  readonly given: Given;
  readonly model: ClusterModel;
  readonly memory: StackRecord;
  readonly summons?: Summons;
  /** In a recovery, the mounts as the user's last `up` found them. */
  readonly mounted?: Mounted;
}

export async function occasionOf(
  name: string,
  args: ClusterArgs,
): Promise<{ occasion: Occasion; upstream?: pulumi.Output<unknown> }> {
  const [summons, stack] = [summonsFor(name), pulumi.getStack()];
  const recall = async (): Promise<StackRecord> => new StackRecord(name, await ownResources());
  if (!summons) {
    const { given, upstream } = await givenIn(name, args);
    return { occasion: { ...args, given, model: modelFrom(given, stack), memory: await recall() }, upstream };
  }
  const memory = await recall();
  const { run, recovery } = memory.daemonJob?.orders ?? {};
  if (!recovery || run !== memory.run?.id) throw new UserError("The stack has no run that is to be recovered.");
  const [given, { rerun, mounted }] = [reopened(recovery.given), recovery];
  const occasion = { given, model: modelFrom(given, stack), memory, summons, rerun, mounted };
  // What the hosts are made by stays ahead of them.
  return { occasion, upstream: args.spec && (await givenIn(name, args)).upstream };
}

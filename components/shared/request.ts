import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { slug } from "../../plan/names";
import { queuedRun } from "../../run/hosts/advance";
import { modelFrom, reopened } from "../../run/publish/given";
import type { Given, Mounted } from "../../store/jobs";
import { ownerIn, projectAround } from "../../store/project/owner";
import { StackRecord } from "../../store/record";
import { currentRequest, type DaemonRequest } from "../../store/request";
import { claimResults, resultsNameOf, type ResultsOwner } from "../../store/results/results-name";
import { ownResources } from "../../toolchain/internals/own-resources";
import { givenIn, type ClusterArgs } from "./cluster-args";

/** What one operation is asked for: by the user, or by the daemon, in a recovery or at a queued run's turn. */
export interface ClusterRequest extends Pick<ClusterArgs, "rerun" | "resume" | "addOnly" | "queue" | "seats"> {
  readonly given: Given;
  readonly model: ClusterModel;
  readonly memory: StackRecord;
  /** Absent for the daemon. */
  readonly owner?: ResultsOwner;
  readonly daemonRequest?: DaemonRequest;
  /** For the daemon, the run that it is about, and the mounts as the user's last `up` found them. */
  readonly run?: string;
  readonly mounted?: Mounted;
}

export async function requestOf(
  name: string,
  args: ClusterArgs,
): Promise<{ request: ClusterRequest; upstream?: pulumi.Output<unknown> }> {
  const stack = pulumi.getStack();
  const daemonRequest = [currentRequest().daemon].find((each) => each?.cluster === name);
  const recall = async (): Promise<StackRecord> =>
    new StackRecord(name, await ownResources(currentRequest().command?.engine));
  if (!daemonRequest) {
    const { given: typed, upstream } = await givenIn(name, args);
    const { submission } = currentRequest().up ?? {};
    const { point, emptiesOutput } = submission ?? {};
    const bare = submission ? { ...typed, point, emptiesOutput, isFromOptions: true } : typed;
    const owner = resultsOwnerOf(name, args);
    const place = modelFrom({ ...bare, replay: undefined }, stack);
    const memory = await recall();
    const choose = place.publish && !pulumi.runtime.isDryRun() ? claimResults : resultsNameOf;
    const resultsName = choose(owner, place, memory.ledger?.results);
    const given = resultsName === slug(stack) ? bare : { ...bare, resultsName };
    const model = given === bare && given.replay === undefined ? place : modelFrom(given, stack);
    return { request: { ...args, given, model, memory, owner }, upstream };
  }
  const memory = await recall();
  const { run, recovery, queue, places } = memory.daemonJob?.orders ?? {};
  const isTurn = run !== undefined && queuedRun(memory.ledger?.stack) === run;
  const own =
    (daemonRequest.move ?? daemonRequest.onlyEndsVms) && memory.given !== undefined
      ? (JSON.parse(memory.given) as Given<string>)
      : undefined;
  const moving = own && { given: own, rerun: memory.ledger?.rerun, mounted: undefined };
  const kept = isTurn ? queue : run === memory.run?.id ? (recovery ?? places ?? moving) : undefined;
  if (!kept) throw new UserError("The stack has no run that is queued, or is to be recovered.");
  const given = reopened(kept.given);
  const { rerun, mounted } = kept;
  const request = { given, model: modelFrom(given, stack), memory, daemonRequest, rerun, mounted, run, queue: isTurn };
  // What the hosts are made by stays ahead of them.
  return { request, upstream: args.spec && (await givenIn(name, args)).upstream };
}

function resultsOwnerOf(cluster: string, { file }: ClusterArgs): ResultsOwner {
  const stack = pulumi.getStack();
  // The muster command's program runs in a project of its own.
  const owner = currentRequest().up?.owner;
  if (owner) return { ...owner, stack };
  const folder = projectAround(process.cwd()) ?? process.cwd();
  const plain = { program: pulumi.getProject(), cluster };
  return { ...ownerIn(folder, file ?? path.join(folder, "Pulumi.yaml")), stack, plain };
}

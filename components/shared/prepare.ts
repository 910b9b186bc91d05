import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import type { Mount } from "../../config/groups";
import { assertDeployable } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { formatProblems } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { keepConnections } from "../../host/connections";
import { isListening } from "../../host/listener-client";
import { lookAt } from "../../host/look";
import { controllerSite, newIdentity, workFolder, type Site, type StackIdentity } from "../../host/site";
import { moneyWarnings } from "../../plan/money";
import { atPlace, hasChoice } from "../../plan/places";
import { everyTemplate, mountsIn } from "../../plan/plan";
import { runToResume } from "../../run/checkpoints/resume";
import { daemonPid } from "../../run/hosts/advance";
import { startDaemon } from "../../run/launch/daemon-process";
import { daemonHasWork } from "../../run/lifecycle/queries";
import { brokenParts } from "../../run/network/parts";
import { sourceOf, sourceOfRun } from "../../run/publish/stack-source";
import { assertHooksHaveValues, assertOnlyAdds, describeRestarts, hostNews } from "../../run/reconcile/announce";
import { waiterOf } from "../../run/reconcile/awaited";
import { briefDaemon } from "../../run/reconcile/briefing";
import { ChosenValues } from "../../run/reconcile/chosen-values";
import { collectEarly, discardNews } from "../../run/reconcile/early-results";
import { inputsFor } from "../../run/reconcile/inputs";
import { digestMounts, keepMounts, mountOptions, mountSource } from "../../run/reconcile/mounts";
import { decideNodes, findStrays } from "../../run/reconcile/node-changes";
import { rayAuthOf } from "../../run/reconcile/ray-token";
import { decide, type Intent, type Situation } from "../../run/reconcile/run-changes";
import { jobKey } from "../../run/reconcile/run-key";
import { assertRunsOnce, pythonNews, sourceNews } from "../../run/reconcile/source-news";
import { assertInstalled, needsOfFile } from "../../run/reconcile/tools";
import { installForUp } from "../../run/steps/step";
import { diallersOf, publicAddresses } from "../../sources/cloud/access";
import { keptChoice, rentalsOf } from "../../sources/cloud/rentals";
import { expectedLocations, surveyRented, type Locations } from "../../sources/cloud/sites";
import {
  merged,
  recordStrays,
  recordSurvey,
  survey,
  unclaimedSites,
  type HostSurvey,
} from "../../sources/owned/survey";
import { capabilitiesOf, checkSources, describeSources } from "../../sources/table";
import { History } from "../../store/history/history";
import { type Given, type HostWait, type Mounted } from "../../store/jobs";
import { currentRequest } from "../../store/request";
import { assertResultsWritable, resultsOf } from "../../store/results/results";
import type { LedgerSite } from "../../store/schema";
import { needsMigration, readRunState } from "../../store/state-file";
import { openTimeline } from "../../store/timeline";
import { hasKit, makeWorkFolder, removeWorkFolder } from "../../store/work-folder";
import type { ClusterRequest } from "./request";
import { placeFor, planFor, seat } from "./seating";

/** Everything that a Cluster's resources are declared from. `Cluster.create` works it out. */
export interface Prepared extends Situation {
  readonly stack: StackIdentity;
  readonly sites: ReadonlyMap<string, LedgerSite>;
  readonly locations: Locations;
  /** Of the machines that dial VMs, where the file has no `ssh_allow`. A preview may lack some. */
  readonly publicAddresses: ReadonlyMap<string, string | undefined>;
  readonly intent: Intent;
  /** Differs in every operation. A step that is labelled with it runs again. */
  readonly attempt: string;
  readonly mounted: Mounted;
  /** By site, what is left there of nodes and tunnels that the stack no longer has. */
  readonly strays: ReadonlyMap<Site, readonly string[]>;
  /** The hosts that hold strays, or that have lost the stack's folder, as to a `destroy` that was cut short. */
  readonly toReclaim: ReadonlySet<string>;
  readonly brokenParts: ReadonlySet<string>;
  readonly listenerIsLost: boolean;
  readonly daemonIsLost: boolean;
  readonly given: Given;
  readonly hostWait?: HostWait;
  /** The model with all that a queued run will have at its turn. */
  readonly whole: ClusterModel;
  /** The same in the file's first place. */
  readonly written: ClusterModel;
  readonly mounts: readonly Mount[];
  /** The daemon has begun this operation. */
  readonly isByDaemon: boolean;
  readonly lacksAnyVariable: boolean;
  /** The folder that results are copied to. */
  readonly results: string;
  /** The project's key for the digests of secrets. */
  readonly secretsKey?: string;
  /** True in a preview that lacks a variable which the last `up` expanded into these hooks. */
  readonly lacksVariables: (templates: readonly string[]) => boolean;
}

/** An operation, from the point at which all of its input has been checked. */
export interface Preparation {
  /** Takes the VMs to be as the state has them. */
  readonly expected: Prepared;
  /** Readies the work folder for the first step, and saves the results that no step would be in time for. */
  begin(): Promise<void>;
  /** Takes the VMs as they have turned out, and tells the user what the operation will do. */
  settle(locations: Locations): Promise<Prepared>;
}

/** Reads the stack's own state, the source and the hosts. A preview changes none of them. */
export async function prepare(request: ClusterRequest): Promise<Preparation> {
  const { model: written, memory, given, daemonRequest, addOnly } = request;
  const preview = pulumi.runtime.isDryRun();
  // Doubtful words among the options of `muster run` are as the user has meant them.
  if (written.warnings.length > 0 && !written.isFromOptions) await pulumi.log.warn(formatProblems(written.warnings));
  assertDeployable(written, { preview });
  checkSources(written, memory, { preview });

  const stack = memory.ledger?.stack ?? newIdentity(pulumi.getStack(), currentRequest().up?.newId);
  const work = workFolder(stack);
  const usedHereBefore = existsSync(work);
  // The migration stops an earlier release's helpers, so ours takes their place.
  if (!preview && memory.daemonJob && needsMigration(stack)) await startDaemon(memory.daemonJob);
  const attempt = new Date().toISOString();
  const last = planFor(request, memory.ledger?.seats);
  if (!preview) assertResultsWritable(written);
  if (!preview) assertInstalled(needsOfFile(written, last));
  const mounts = mountsIn(written, last);
  const mounted = request.mounted ?? digestMounts(mounts, mountOptions(written));
  let inUse = memory.ledger !== undefined;
  if (!preview) process.once("exit", () => inUse || removeWorkFolder(stack));
  if (!preview && !inUse) makeWorkFolder(stack, process.env.PULUMI_BACKEND_URL ?? "");
  const results = resultsOf(stack.name, written);
  const history = written.publish && request.owner && History.of(request.owner);
  if (!preview) history?.expectResults(results, { stack: stack.name, cluster: request.owner?.plain?.cluster });
  const read = request.run
    ? sourceOfRun(stack, results, request.run)
    : sourceOf(written, memory, stack, preview, history?.id);
  const waiter = daemonRequest || !read ? undefined : waiterOf({ stack, model: written, memory, plan: last }, read);
  const inputs =
    read &&
    history &&
    (await inputsFor(written, read, history, { isPreview: preview, waiter }, (news) => pulumi.log.info(news)));
  const source = inputs ? { ...read, inputs } : read;
  if (source?.doubt) await pulumi.log.warn(source.doubt);
  const resumed = request.resume === false ? undefined : request.resume?.toString();
  const resume = resumed === undefined ? undefined : runToResume(written, stack.name, resumed, memory.run?.id);
  const rerun = daemonRequest ? request.rerun : (request.rerun ?? memory.ledger?.rerun);
  const salt = memory.step("ledger")?.salt ?? randomBytes(16).toString("hex");
  const chosen = new ChosenValues(written, memory.ledger, salt);
  const job = jobKey({ model: written, memory, source, salt, chosen }, rerun);
  const whole = atPlace(written, await placeFor(request, stack, job));
  const {
    plan,
    recovery,
    wait,
    hostWait,
    news: moves,
    model,
  } = await seat({ ...request, model: whole, inputs: source?.inputs }, stack, job, preview);
  const unset = (templates: readonly string[]): string[] =>
    preview
      ? templates
          .flatMap((typed) => model.variables.expand(typed).unset)
          .filter((name) => memory.ledger?.variables.includes(name))
      : [];
  const hooks = [...everyTemplate(whole, wait ? last : plan), model.publish?.command ?? ""];
  const variables = [...new Set([...model.variables.usedBy(hooks).keys(), ...unset(hooks)])].sort();
  const expectedAt = expectedLocations(model, memory);
  const ownedHosts = plan.hosts.filter((host) => capabilitiesOf(model, host.name).keepsFiles);
  const [owned, rented, joinerLooks, listens] = await Promise.all([
    survey(
      { ...plan, hosts: ownedHosts },
      memory.ledger,
      { stack, rerun, variables, results, place: whole.at },
      preview,
    ),
    surveyRented(stack, model, memory, expectedAt),
    lookAt(memory.run?.joiners ?? [], "report"),
    isListening(workFolder(stack)),
  ]);
  const diallers = owned.sites.filter((site) => diallersOf(model, plan).includes(site.name));
  const silent = diallers.find((site) => owned.silent.includes(site.name));
  if (!preview && silent && expectedAt.size < model.machines.size)
    throw new UserError(
      `${silent.name} does not answer, and new VMs would be of no use without it. None was launched.`,
    );
  const addresses = await publicAddresses(
    model,
    [controllerSite(stack), ...diallers],
    memory.ledger?.addresses,
    preview,
  );
  const ledger = {
    ...owned.ledger,
    values: chosen.record,
    addresses: addresses.size > 0 ? Object.fromEntries(addresses) : undefined,
    rentals: rentalsOf(
      model,
      plan,
      memory,
      daemonRequest !== undefined && recovery !== undefined && !daemonRequest.place,
    ),
  };
  const inQuestion = [...whole.machines.values()].filter((machine) => preview || !keptChoice(machine, memory));
  const waste = moneyWarnings(whole, inQuestion);
  if (waste.length > 0) await pulumi.log.warn(formatProblems(waste));

  const assess = (locations: Locations, rentedSurvey: HostSurvey): Prepared => {
    const surveyed = merged({ ...owned, ledger, looks: new Map([...owned.looks, ...joinerLooks]) }, rentedSurvey);
    const nodeIntents = decideNodes(plan, memory, surveyed, attempt, chosen, model.rayAuthMode);
    const strays = findStrays(plan, memory, surveyed);
    const situation = {
      model,
      plan,
      memory,
      survey: surveyed,
      nodeIntents,
      source,
      salt,
      chosen,
      job,
      recovery,
      resume,
      wait,
      keepsRun: daemonRequest?.onlyEndsVms,
    };
    return {
      ...situation,
      stack,
      attempt,
      mounts,
      mounted,
      locations,
      publicAddresses: addresses,
      results,
      secretsKey: source?.project && History.withId(source.project)?.secretsKey,
      given,
      hostWait,
      whole,
      written,
      isByDaemon: daemonRequest !== undefined,
      daemonIsLost:
        memory.step("daemon") !== undefined && hasKit(stack) && daemonHasWork(readRunState(stack)) && !daemonPid(stack),
      lacksAnyVariable: unset(hooks).length > 0,
      listenerIsLost: memory.step("listener") !== undefined && !listens,
      sites: new Map(surveyed.sites.map((site) => [site.name, site])),
      intent: decide(situation),
      strays,
      toReclaim: new Set([...strays.keys(), ...unclaimedSites(surveyed)].map(({ name }) => name)),
      brokenParts: brokenParts(plan.tunnels, memory, surveyed),
      lacksVariables: (templates) => unset(templates).length > 0,
    };
  };
  const expected = assess(expectedAt, rented);
  if (!daemonRequest) assertRunsOnce({ ...expected, model: whole, plan: wait ? last : plan });
  if (!daemonRequest && !preview) assertHooksHaveValues(expected);
  if (addOnly) assertOnlyAdds(expected);
  return {
    expected,
    async begin() {
      const discards = await discardNews(expected);
      if (discards.length > 0) await pulumi.log.warn(discards.join("\n"));
      if (preview) return;
      await briefDaemon(expected);
      if ((model.run.on_lost_host === "recover" || wait || hasChoice(whole)) && !daemonRequest)
        keepMounts(stack, mounts, mounted, mountOptions(model), memory.daemonJob?.orders?.recovery?.mounted);
      recordSurvey(owned);
      recordStrays(stack, expected.strays);
      const rayAuth = rayAuthOf(expected);
      installForUp(work, { mountSources: mounts.map(mountSource), timeline: openTimeline(stack), rayAuth });
      inUse = true;
      keepConnections(owned.sites);
      const failures = await collectEarly(expected);
      if (failures.length > 0) await pulumi.log.warn(failures.join("\n"));
    },
    async settle(locations) {
      const actual = isDeepStrictEqual(locations, expectedAt)
        ? expected
        : assess(locations, await surveyRented(stack, model, memory, locations, rented));
      if (!preview && actual !== expected) recordStrays(stack, actual.strays);
      if (!preview) keepConnections(actual.survey.sites.filter((site) => !capabilitiesOf(model, site.name).keepsFiles));
      const news = [
        ...moves,
        ...describeSources(model, memory, plan, actual.intent.pending && !actual.intent.held),
        ...hostNews(actual, usedHereBefore),
        ...[...actual.brokenParts].map((part) => `This repairs ${part}, which a host has lost.`),
        ...describeRestarts(actual),
        ...actual.intent.warnings,
        ...sourceNews(actual),
      ];
      if (news.length > 0) await pulumi.log.warn(news.join("\n"));
      const packages = pythonNews(actual);
      if (packages) await pulumi.log.info(packages);
      return actual;
    },
  };
}

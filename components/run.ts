import type { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { commandFor } from "../config/advice";
import { checkpointOf } from "../config/job";
import type { ClusterModel } from "../config/model";
import { words } from "../host/shell";
import { rootOn, siteCommand, type Site } from "../host/site";
import { groupBy, lookUp } from "../plan/collections";
import { DEFAULT_CONTROLLER_PORT } from "../plan/envelope";
import type { Layout } from "../plan/layout";
import { slug } from "../plan/names";
import { windowOf, type RankWorker } from "../plan/plan";
import { Records } from "../plan/records";
import { treeOwners } from "../plan/shared-trees";
import { ownersInJob } from "../plan/slurm";
import { interpreterOf, runSecrets } from "../run/hosts/environment";
import { rayJobOf } from "../run/launch/ray-job";
import { describeApart } from "../run/network/reachability";
import { lineOf } from "../run/reconcile/needed-variables";
import { leavingMachines } from "../sources/cloud/news";
import { jobRequestOf, plainOptions } from "../sources/slurm/request";
import { capabilitiesOf } from "../sources/table";
import type { LaunchJob, WaitJob } from "../store/jobs";
import { currentRequest, isFromCommand } from "../store/request";
import type { Published, RunRecord } from "../store/schema";
import { declareDaemon, hasOrders } from "./daemon";
import { joinerJobOf } from "./joiner";
import { particularsOf } from "./particulars";
import { onSite, step, stored } from "./shared/command";
import type { Prepared } from "./shared/prepare";
import { buildKeyOf, buildSettings, timeoutsOf, workerIdentity } from "./worker-settings";

export interface RunArgs {
  readonly prepared: Prepared;
  readonly publish: NonNullable<ClusterModel["publish"]>;
  readonly published: pulumi.Output<Published>;
  readonly layout: pulumi.Output<Layout>;
  readonly listener?: pulumi.Resource;
}

/** Builds the published tree on every host, and only then replaces the ranks that are running. */
export class Run extends pulumi.ComponentResource {
  /** The run that has started. Under `on_change: keep`, that may be an earlier one than is published. A queued one has none. */
  readonly record?: pulumi.Output<RunRecord>;

  constructor(name: string, args: RunArgs, opts?: pulumi.ComponentResourceOptions) {
    super("muster:index:Run", name, {}, opts);
    const { stack, model, plan, intent, memory, results } = args.prepared;
    if (args.prepared.wait) {
      declareDaemon(name, args.prepared, args.published.run, { parent: this });
      if (model.run.wait && isFromCommand()) this.markWait(name, args.prepared);
      else if (model.run.wait)
        void pulumi.log.warn(`This up does not wait for a queued run. ${commandFor("wait")} does.`, this);
      this.registerOutputs();
      return;
    }
    const sites = [...new Set(plan.rankWorkers.map(({ host }) => lookUp(args.prepared.sites, host)))];
    const { secret, secrets } = runSecrets(args.prepared);
    const names = sites.map((site) => site.name);
    const rented =
      model.run.collect?.length === 0 ? [] : names.filter((host) => !capabilitiesOf(model, host).keepsFiles);

    const launch = step<"launch">(
      `${name}-launch`,
      {
        stack,
        record: pulumi
          .all([args.published, args.layout])
          .apply(([{ run }, layout]) => launchJob(args, run, layout, sites, secrets)),
        variables: args.published.apply(({ run }) =>
          stored({ results, nonce: run, names, sites: sites.map(siteCommand), rented }),
        ),
        apply: "launch",
        remove: "end_run",
        facts: {
          key: intent.key,
          job: args.prepared.job,
          sbatch: model.slurm && words(plainOptions(jobRequestOf(model, model.slurm))),
          env: JSON.stringify([
            ...new Set(
              plan.rankWorkers.flatMap(({ group }) => Object.entries(group.env).map((pair) => pair.join("="))),
            ),
          ]),
        },
        replaceOn: args.prepared.attempt,
        secret,
        frozen: !intent.pending || intent.held,
      },
      {
        parent: this,
        dependsOn: [...this.declareBuilds(name, args, secret, secrets), ...(args.listener ? [args.listener] : [])],
      },
    );
    this.record = launch.stdout.apply((text) => JSON.parse(text) as RunRecord);
    this.record.apply(({ apart }) => {
      if (intent.pending && apart) void pulumi.log.warn(describeApart(apart), this);
    });

    const daemon = declareDaemon(name, args.prepared, this.record.id, { parent: this });

    const leaving = leavingMachines(model, memory);
    const waits = model.run.wait && !args.prepared.isByDaemon;
    if (model.run.wait && isFromCommand()) {
      if (!intent.held) this.markWait(name, args.prepared);
    } else if (waits && leaving.length > 0) {
      const reason = `${leaving.join(", ")} would be billed until the run was over`;
      void pulumi.log.warn(`This up does not wait for the run: ${reason}. The next up waits.`, this);
    } else if (waits && !intent.held) {
      const job = (run: RunRecord): WaitJob => ({
        stack,
        results,
        run,
        sites: [...sites, ...(run.joiners ?? [])],
        unreachableSeconds: model.run.unreachable_timeout,
        secrets,
        holdsLock: true,
      });
      step<"wait">(
        `${name}-wait`,
        {
          stack,
          record: this.record.apply(job),
          apply: "wait",
          facts: { key: intent.key },
          replaceOn: args.prepared.attempt,
          secret,
          frozen: !intent.pending && memory.step("wait")?.key === intent.key,
        },
        { parent: this, dependsOn: daemon },
      );
    }
    this.registerOutputs();
  }

  /** The muster command waits once it has let go of the stack's lock. This step does nothing but tell it to. */
  private markWait(name: string, { stack, memory }: Prepared): void {
    const frozen = memory.step("wait") !== undefined;
    step<"wait">(`${name}-wait`, { stack, facts: {}, frozen }, { parent: this });
  }

  private declareBuilds(
    name: string,
    { prepared, publish, published, layout }: RunArgs,
    secret: boolean,
    secrets: string[],
  ): pulumi.Resource[] {
    const { stack, plan, sites, intent, attempt } = prepared;
    const buildOf = (worker: RankWorker): string => buildKeyOf(prepared, worker);
    const seating = layout.apply(({ members, probes, sbatch }) => ({
      members,
      owners: sbatch ? ownersInJob(plan.rankWorkers, buildOf) : treeOwners(plan.rankWorkers, new Map(probes), buildOf),
    }));
    const builds = new Map<string, local.Command>();
    return [...groupBy(plan.rankWorkers, (worker) => worker.host)].map(([host, workers]) => {
      const variables = seating.apply(({ members, owners }) => {
        const settings = buildSettings(prepared, publish, workers, secrets, { members, owners });
        const awaited = workers
          .flatMap((worker) => owners.get(worker) ?? [])
          .flatMap((owner) => (owner.host === host ? [] : lookUp(builds, owner.host).stdout));
        return pulumi
          .all([published, pulumi.all(awaited)])
          .apply(([{ run }]) =>
            onSite(
              lookUp(sites, host),
              { ...settings, nonce: run },
              publish.python && { results: prepared.results, nonce: run },
            ),
          );
      });
      const build = step<"build">(
        `${name}-${slug(host)}-build`,
        {
          stack,
          variables,
          apply: "build",
          facts: { attempt },
          secret,
          frozen: !intent.pending,
        },
        { parent: this },
      );
      builds.set(host, build);
      pulumi.all([published, build.stdout]).apply(([{ rustc }, reply]) => {
        const said = new Records(reply);
        for (const note of intent.pending ? new Set(said.all("note")) : []) void pulumi.log.warn(note, this);
        const other = said.all("rustc").find((version) => version !== "" && version !== rustc);
        if (intent.pending && rustc && other)
          void pulumi.log.warn(`${host} built with ${other}, and the publish with ${rustc}.`, this);
      });
      return build;
    });
  }
}

function launchJob(
  { prepared, publish }: RunArgs,
  runId: string,
  layout: Layout,
  sites: Site[],
  secrets: string[],
): LaunchJob {
  const { model, plan } = prepared;
  const controller = model.topology?.controller;
  const members = new Map(layout.members.map((member) => [`${member.key} ${member.host}`, member]));
  const join = windowOf(model);
  const checkpoint = checkpointOf(model.run);
  const { launcher, max_restarts, unreachable_timeout, share_devices, per } = model.run;
  const { join_timeout, max_join_timeout } = controller?.join ?? {};
  return {
    stack: prepared.stack,
    results: prepared.results,
    runId,
    sites,
    sbatch: layout.sbatch,
    hostWait: (prepared.hostWait ?? layout.candidates) && { ...prepared.hostWait, candidates: layout.candidates },
    flodl: launcher === "flodl",
    maxRestarts: max_restarts,
    unreachableSeconds: unreachable_timeout,
    shareDevices: share_devices,
    window: join && {
      join: { ...join, token: undefined },
      place: publish.place,
      probes: layout.probes,
      joiner: joinerJobOf(prepared, publish, secrets),
    },
    controller: controller && { host: controller.host, port: controller.port ?? DEFAULT_CONTROLLER_PORT },
    interpreter: interpreterOf(model),
    line: lineOf(prepared),
    once: launcher === "ray" ? "as Ray's driver" : per && per !== "rank" ? `per ${per}` : undefined,
    isInteractive: currentRequest().up?.submission?.isInteractive,
    emptiesOutput: model.emptiesOutput,
    particulars: particularsOf(prepared, layout),
    joinTimeouts: launcher === "flodl" ? { join_timeout, max_join_timeout } : undefined,
    secrets,
    timeouts: timeoutsOf(model),
    checkpoint: checkpoint && { path: checkpoint.path, shared: checkpoint.shared, from: prepared.intent.resumes },
    recovery: prepared.recovery,
    minRanks: model.run.min_ranks,
    hasOrders: hasOrders(prepared),
    seats: prepared.survey.ledger.seats,
    place: model.at ?? (model.slurm && { kind: "slurm" }),
    workers: plan.rankWorkers.map((worker) => {
      const { path, interfaceName, arch, dataPath, gpuRamShare, tunnel, env } = worker.group;
      return {
        member: lookUp(members, `${worker.key} ${worker.host}`),
        settings: {
          path: rootOn(lookUp(prepared.sites, worker.host), path),
          interfaceName,
          arch,
          dataPath,
          gpuRamShare,
          tunnel,
          env: model.variables.expandEach(env),
          rayJob: launcher === "ray" ? rayJobOf(env, prepared.source?.tree, publish.cwd, checkpoint?.path) : undefined,
        },
        bash: workerIdentity(prepared, worker),
      };
    }),
  };
}

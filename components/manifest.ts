import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import type { Publish } from "../config/job";
import { resolveLocalPath } from "../config/overlay";
import { baseFolder, CONTROLLER, controllerSite, workFolder } from "../host/site";
import { lookUp } from "../plan/collections";
import type { Layout } from "../plan/layout";
import { runSecrets } from "../run/hosts/environment";
import type { PublishJob } from "../run/publish/publish";
import { currentRequest } from "../store/request";
import type { Published } from "../store/schema";
import { readManifest, removeManifest, writeManifest, type RunManifest } from "../store/source/manifest-file";
import { step } from "./shared/command";
import type { Prepared } from "./shared/prepare";
import { buildSettings } from "./worker-settings";

export interface ManifestArgs {
  readonly prepared: Prepared;
  readonly publish: Publish;
  /** Resolves once the hosts are known to be fit, so that a bad host costs no publish. */
  readonly after: pulumi.Output<Layout>;
  /** With no listed worker, nothing else puts the publish after it. */
  readonly ledger?: pulumi.Resource;
}

/**
 * The commit point of a run: a tree that has passed the build gate, with `.fdl-run.yml` at its root.
 * It is updated in place. Replacing it would end the running job before the new build had passed.
 */
export class Manifest extends pulumi.ComponentResource {
  readonly published: pulumi.Output<Published>;

  /**
   * The manifest at the root of `tree`, or undefined when no run is published there.
   * @throws InputError when it is malformed or has an unknown key.
   */
  static read(tree: string): RunManifest | undefined {
    return readManifest(tree);
  }

  /** Writes atomically: a reader sees the old manifest or the new one. */
  static write(tree: string, manifest: RunManifest): void {
    writeManifest(tree, manifest);
  }

  /** Says "not ready yet". A manifest that is already gone is no error. */
  static remove(tree: string): void {
    removeManifest(tree);
  }

  constructor(
    name: string,
    { prepared, publish, after, ledger }: ManifestArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Manifest", name, {}, opts);
    const { stack, intent, attempt } = prepared;
    const job = publishJob(prepared, publish);
    const command = step<"publish">(
      `${name}-publish`,
      {
        stack,
        record: after.apply((layout) => publishJob(prepared, publish, layout)),
        apply: "publish",
        remove: "withdraw_publish",
        facts: {
          key: intent.key,
          attempt,
          source: job.source.digest,
          commit: job.source.commit ?? "",
          build: String(publish.build ?? ""),
          args: JSON.stringify(publish.args),
          command: publish.command,
        },
        secret: runSecrets(prepared).secret,
        frozen: !intent.publishes,
      },
      { parent: this, dependsOn: ledger },
    );
    if (intent.publishes && publish.build === false && !job.again)
      void pulumi.log.warn("publish.build is false, so nothing has built this tree yet.", this);
    this.published = command.stdout.apply((text) => JSON.parse(text) as Published);
    this.registerOutputs();
  }
}

function publishJob(prepared: Prepared, publish: Publish, layout?: Layout): PublishJob {
  const { stack, model, plan, sites, source = { digest: "" } } = prepared;
  const to = publish.to && resolveLocalPath(model.folder, publish.to);
  const builders = publish.build_on === "worker" ? plan.rankWorkers.slice(0, 1) : [];
  const gate = {
    site: builders[0] ? lookUp(sites, builders[0].host) : controllerSite(stack),
    settings: buildSettings(prepared, publish, builders, runSecrets(prepared).secrets, layout),
  };
  const { cwd, build, bin, args, command } = publish;
  const { digest, commit, python, bytes, project, inputs } = source;
  const { submission } = currentRequest().up ?? {};
  const isBuiltLater = build !== false && publish.build_on === "worker" && prepared.wait !== undefined;
  return {
    stack,
    base: to ? path.resolve(baseFolder(to, stack, CONTROLLER)) : workFolder(stack),
    to,
    id: submission?.id,
    source: { digest, commit, command, python, bytes, project, inputs },
    results: prepared.results,
    manifest: { cwd, build: build || undefined, bin, args, origin: publish.source.origin },
    again: prepared.intent.again,
    versionsOf: submission?.versionsOf ?? (publish.source.kind === "local" ? publish.source.ofRun : undefined),
    isBuiltLater: isBuiltLater || undefined,
    gate: build === false || isBuiltLater ? undefined : gate,
  };
}

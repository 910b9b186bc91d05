import * as pulumi from "@pulumi/pulumi";
import { GUARDS, ledgerComment } from "../controller/memory";
import { keepingOf, ruleSettings } from "../controller/outputs/rule";
import { assignments, script, type Settings } from "../host/shell";
import { siteCommand } from "../host/site";
import { slug } from "../plan/names";
import { hostsNeedingSudo } from "../plan/tunnels";
import { COLLECT, onSite, step, withCollectJob } from "./command";
import type { Prepared } from "./prepare";

export interface ControllerArgs {
  readonly prepared: Prepared;
  /** What the hosts may be made by. They are cleaned before any of it is deleted. */
  readonly upstream?: pulumi.Output<unknown>;
}

/**
 * Registers the clean-up before any work. The ledger is created first and deleted last, and lists every owned host.
 * Each host's claim releases it when it leaves the file.
 */
export class Controller extends pulumi.ComponentResource {
  readonly ledger: pulumi.Resource;
  /** By host. Whatever acts on a host depends on its claim. */
  readonly claims: ReadonlyMap<string, pulumi.Resource>;

  constructor(name: string, { prepared, upstream }: ControllerArgs, opts?: pulumi.ComponentResourceOptions) {
    super("muster:index:Controller", name, {}, opts);
    const { stack, survey, salt } = prepared;
    const { sites, retired } = survey.ledger;
    const everySite = [...sites, ...retired];
    const variables = assignments({
      rescue: script("worker/process", "worker/stores", "worker/release"),
      names: everySite.map((site) => site.name),
      sites: everySite.map(siteCommand),
    });
    const after = (text: string): pulumi.Input<string> => upstream?.apply(() => text) ?? text;
    this.ledger = step(
      `${name}-ledger`,
      {
        stack,
        variables: after(
          `${ledgerComment(survey.ledger)}\n${variables}\n${withCollectJob(prepared, { sites: everySite })}`,
        ),
        apply: ":",
        remove: [...COLLECT, "controller/release", "controller/ledger"],
        labels: { salt: pulumi.secret(salt) },
      },
      { parent: this },
    );
    this.claims = new Map(
      sites.map((site) => [
        site.name,
        step(
          `${name}-${slug(site.name)}-claim`,
          {
            stack,
            variables: after(
              `${onSite(site, claimSettings(prepared, site.name))}\n${withCollectJob(prepared, { sites: [site] })}`,
            ),
            apply: "claim 2>&1",
            remove: [...COLLECT, "controller/release", "controller/claim"],
            labels: { swept: sweptLabel(prepared, site.name, `${slug(site.name)}-claim`), ...GUARDS },
            replaceOn: site.epoch,
            deleteLast: true,
          },
          { parent: this, dependsOn: this.ledger },
        ),
      ]),
    );
    this.registerOutputs();
  }
}

/** A claim is a host's first step, so it is the one to report that sudo is missing. It also leaves word of what to keep. */
export function claimSettings({ model, plan: { tunnels } }: Prepared, host: string): Settings {
  const isStar = tunnels?.spokes.some((spoke) => spoke.host === host && spoke.mode === "ports");
  const sudo_for = isStar ? "sshd's settings and firewall rules" : "the routes and devices of mode: routed";
  return {
    ...(hostsNeedingSudo(tunnels).has(host) && { name: host, sudo_for }),
    ...ruleSettings(keepingOf(model)),
  };
}

/** Changes when the host needs its claim to run again. */
export function sweptLabel({ toReclaim, memory, attempt }: Prepared, host: string, role: string): string {
  return toReclaim.has(host) && memory.has(role) ? attempt : (memory.label(role, "swept") ?? "never");
}

import * as pulumi from "@pulumi/pulumi";
import { ledgerScript } from "../host/kit";
import type { SettingsOf } from "../host/protocol";
import { assignments } from "../host/shell";
import { siteCommand } from "../host/site";
import { collectRulesOf, ruleSettings } from "../plan/collect-rules";
import { slug } from "../plan/names";
import { hostsNeedingSudo } from "../plan/tunnels";
import { kept } from "../run/publish/given";
import { noteProject } from "../store/projects";
import { isFromCommand } from "../store/request";
import { ledgerSchema, type Facts } from "../store/schema";
import { qualifiedStack } from "../toolchain/internals/own-resources";
import { onSite, step } from "./shared/command";
import type { Prepared } from "./shared/prepare";
import { timeoutsOf } from "./worker-settings";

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
    const { results } = prepared;
    const variables = assignments({
      results,
      names: everySite.map((site) => site.name),
      sites: everySite.map(siteCommand),
    });
    const after = (text: string): pulumi.Input<string> => upstream?.apply(() => text) ?? text;
    this.ledger = step<"ledger">(
      `${name}-ledger`,
      {
        stack,
        // Parsed, it has its keys in one order, whether they were just made or read back.
        record: ledgerSchema.parse(survey.ledger),
        script: ledgerScript(stack),
        variables: after(variables),
        facts: { salt: pulumi.secret(salt) },
      },
      { parent: this },
    );
    this.claims = new Map(
      sites.map((site) => [
        site.name,
        step<"claim">(
          `${name}-${slug(site.name)}-claim`,
          {
            stack,
            variables: after(onSite(site, claimSettings(prepared, site.name), { results })),
            apply: "claim",
            remove: "release_claim",
            facts: claimFacts(prepared, "claim", site.name),
            replaceOn: site.epoch,
            deleteLast: true,
          },
          { parent: this, dependsOn: this.ledger },
        ),
      ]),
    );
    this.registerOutputs(
      isFromCommand() ? (prepared.model.run.checkpoint ? givenOf(prepared) : {}) : leaveWord(prepared),
    );
  }
}

/** The muster command knows neither the project nor the file of a stack that plain `pulumi` has brought up. */
function leaveWord(prepared: Prepared): pulumi.Inputs {
  const { stack } = prepared;
  if (!pulumi.runtime.isDryRun()) noteProject(stack, qualifiedStack(), pulumi.getProject());
  return givenOf(prepared);
}

/** A move goes by this too, and not by what is on disk by then. */
function givenOf({ given }: Prepared): pulumi.Inputs {
  return { given: pulumi.secret(JSON.stringify(kept(given, {}))) };
}

/** A claim is a host's first step, so it is the one to report that sudo is missing. It also leaves word of what to keep. */
export function claimSettings({ model, plan: { tunnels } }: Prepared, host: string): SettingsOf<"claim"> {
  const isStar = tunnels?.spokes.some((spoke) => spoke.host === host && spoke.mode === "ports");
  const sudo_for = isStar ? "sshd's settings and firewall rules" : "the routes and devices of mode: routed";
  return {
    ...(hostsNeedingSudo(tunnels).has(host) && { name: host, sudo_for }),
    hold_seconds: model.cluster?.nodes.host === host ? model.cluster.nodes.hold : undefined,
    silence: model.publish && model.run.unreachable_timeout,
    ...(model.publish && timeoutsOf(model)),
    ...ruleSettings(collectRulesOf(model)),
  };
}

export function claimFacts(
  { toReclaim, memory, attempt }: Prepared,
  kind: "claim" | "setup",
  host: string,
): Facts<"claim"> {
  const before = memory.onHost(kind, host);
  return { swept: before && toReclaim.has(host) ? attempt : (before?.swept ?? "never"), guards: "results" };
}

import * as pulumi from "@pulumi/pulumi";
import { ledgerComment } from "../controller/memory";
import { assignments, script } from "../host/shell";
import { siteCommand } from "../host/site";
import { slug } from "../plan/names";
import { onSite, step, UNDO } from "./command";
import type { Prepared } from "./prepare";

/**
 * Registers the clean-up before any work. The ledger is created first and deleted last, and lists every host.
 * Each host's claim releases it when it leaves the file.
 */
export class Controller extends pulumi.ComponentResource {
  readonly ledger: pulumi.Resource;
  /** By host. Whatever acts on a host depends on its claim. */
  readonly claims: ReadonlyMap<string, pulumi.Resource>;

  constructor(
    name: string,
    { stack, survey, salt, memory, hostsToSweep, attempt }: Prepared,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Controller", name, {}, opts);
    const { sites, retired } = survey.ledger;
    const everySite = [...sites, ...retired];
    const variables = assignments({
      rescue: script("worker/process", "worker/release"),
      names: everySite.map((site) => site.name),
      sites: everySite.map(siteCommand),
    });
    this.ledger = step(
      `${name}-ledger`,
      {
        stack,
        variables: `${ledgerComment(survey.ledger)}\n${variables}`,
        apply: ":",
        remove: ["deadline", "controller/reach", "controller/ledger"],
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
            variables: onSite(site),
            apply: "claim 2>&1",
            remove: [...UNDO, "controller/claim"],
            labels: {
              swept: hostsToSweep.has(site.name)
                ? attempt
                : (memory.label(`${slug(site.name)}-claim`, "swept") ?? "never"),
            },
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

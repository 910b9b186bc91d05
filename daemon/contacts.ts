import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "../host/clock";
import { lookAt, type Look } from "../host/look";
import type { Site } from "../host/site";
import type { Contact } from "../run/lifecycle/events";

interface Line {
  question?: Promise<void>;
  look?: Look;
  /** Since when it has answered every question, or none. */
  heardSince?: number;
  silentSince?: number;
  hasFailed?: boolean;
}

/** Asks hosts for their reports. A dead one takes up to a minute to fail, and holds up nobody meanwhile. */
export class Contacts {
  private readonly lines = new Map<string, Line>();

  /** The answers that have come by the end of `patience`, in milliseconds. */
  async ask(sites: readonly Site[], patience: number): Promise<Map<Site, Look>> {
    const timer = new AbortController();
    const questions = sites.map((site) => (this.lineOf(site).question ??= this.askOne(site)));
    await Promise.race([Promise.all(questions), sleep(patience, undefined, timer).catch(() => undefined)]);
    timer.abort();
    return new Map(sites.flatMap((site) => [this.lineOf(site).look ?? []].flat().map((look) => [site, look] as const)));
  }

  of(site: Site): Contact {
    const { look, heardSince, silentSince, hasFailed = false } = this.lineOf(site);
    const now = monotonic();
    return {
      silentFor: now - (silentSince ?? now),
      heardFor: look ? Math.max(1, now - (heardSince ?? now)) : 0,
      hasFailed,
    };
  }

  private async askOne(site: Site): Promise<void> {
    const line = this.lineOf(site);
    line.look = undefined;
    line.silentSince ??= monotonic();
    line.look = (await lookAt([site], "report", true)).get(site);
    line.question = undefined;
    line.hasFailed = !line.look;
    line.heardSince = line.look && (line.heardSince ?? monotonic());
    if (line.look) line.silentSince = undefined;
  }

  private lineOf({ name }: Site): Line {
    const line = this.lines.get(name) ?? {};
    this.lines.set(name, line);
    return line;
  }
}

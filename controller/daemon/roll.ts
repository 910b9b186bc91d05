import { setTimeout as sleep } from "node:timers/promises";
import type { Site } from "../../host/site";
import { lookAt, type Look } from "../run/status";

interface Line {
  question?: Promise<void>;
  look?: Look;
  /** Since when it has answered every question, or none. */
  heardSince?: number;
  silentSince?: number;
  /** The last question has failed, and has not only taken long. */
  hasFailed?: boolean;
}

/** Asks hosts for their reports. A dead one takes up to a minute to fail, and holds up nobody meanwhile. */
export class Roll {
  private readonly lines = new Map<string, Line>();

  /** The answers that have come by the end of `patience`, in milliseconds. */
  async call(sites: readonly Site[], patience: number): Promise<Map<Site, Look>> {
    const timer = new AbortController();
    const questions = sites.map((site) => (this.lineOf(site.name).question ??= this.ask(site)));
    await Promise.race([Promise.all(questions), sleep(patience, undefined, timer).catch(() => undefined)]);
    timer.abort();
    return new Map(
      sites.flatMap((site) => [this.lineOf(site.name).look ?? []].flat().map((look) => [site, look] as const)),
    );
  }

  private async ask(site: Site): Promise<void> {
    const line = this.lineOf(site.name);
    Object.assign(line, { look: undefined, silentSince: line.silentSince ?? Date.now() });
    const look = (await lookAt([site], "report")).get(site);
    Object.assign(line, { question: undefined, look, hasFailed: !look });
    Object.assign(
      line,
      look ? { silentSince: undefined, heardSince: line.heardSince ?? Date.now() } : { heardSince: undefined },
    );
  }

  private lineOf(host: string): Line {
    const line = this.lines.get(host) ?? {};
    this.lines.set(host, line);
    return line;
  }

  /** These two are in milliseconds, and 0 where it is otherwise. */
  silence(host: string): number {
    return Date.now() - (this.lineOf(host).silentSince ?? Date.now());
  }

  presence(host: string): number {
    const { look, heardSince } = this.lineOf(host);
    return look && heardSince ? Date.now() - heardSince : 0;
  }

  hasFailed(host: string): boolean {
    return this.lineOf(host).hasFailed === true;
  }
}

import type { ClusterModel } from "../../config/model";
import { call, inParallel } from "../../host/call";
import { logIn } from "../../host/connections";
import type { SettingsOf } from "../../host/protocol";
import type { Site } from "../../host/site";
import { needsGpus, type Demand, type Supply } from "../../plan/fitting";
import type { PlacedWorker } from "../../plan/placement";
import type { Records } from "../../plan/records";
import { probeSettings } from "./probe-settings";

/** What an `up` learns of hosts before it places workers on them. It leaves nothing there. */
export class HostProbes implements Supply {
  readonly probes = new Map<string, Records>();
  readonly silent = new Set<string>();
  private readonly asked = new Set<string>();

  constructor(
    private readonly model: ClusterModel,
    readonly demand: Demand,
    /** The owned hosts of the file. */
    readonly sites: ReadonlyMap<string, Site>,
  ) {}

  /** The workers with GPUs that are there, or may come. */
  private comersTo(host: string): PlacedWorker[] {
    const { workers, movable } = this.demand;
    return workers.filter(
      (worker) => needsGpus(worker) && (movable.has(worker) ? worker.group.pool.includes(host) : worker.host === host),
    );
  }

  /** Of the workers that have a choice of hosts.  */
  private dataPathsOn(host: string): string[] {
    return [...this.demand.movable].flatMap(({ group }) => (group.pool.includes(host) ? (group.dataPath ?? []) : []));
  }

  /** Those whose GPUs the job may take. */
  get gpuSites(): Site[] {
    return [...this.sites.values()].filter(({ name }) => this.comersTo(name).length > 0);
  }

  settingsFor({ name }: Site): SettingsOf<"probe"> {
    const comers = this.comersTo(name);
    return { ...probeSettings(this.model, comers, false), gpus: comers.length > 0, data_paths: this.dataPathsOn(name) };
  }

  /** A host that nothing is wanted of only has to let ssh in, which the claim would need next. */
  async scout(hosts: Iterable<string>): Promise<void> {
    const fresh = [...new Set(hosts)].flatMap((host) => (this.asked.has(host) ? [] : (this.sites.get(host) ?? [])));
    await inParallel(fresh, async (site) => {
      this.asked.add(site.name);
      if (this.comersTo(site.name).length + this.dataPathsOn(site.name).length > 0)
        this.take(site, await call(site, "probe_aside", this.settingsFor(site)));
      else if (await logIn(site)) this.silent.add(site.name);
    });
  }

  take({ name }: Site, { status, records }: { status: number; records: Records }): void {
    if (status === 0) {
      this.probes.set(name, records);
      this.silent.delete(name);
    } else {
      this.probes.delete(name);
      this.silent.add(name);
    }
  }
}

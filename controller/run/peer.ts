import { call, type Reply } from "../../host/call";
import type { SettingsOf, WorkerValues } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import type { Errand } from "../join/protocol";
import { verdictsOn } from "../outputs/collect";

/** A host that a run is started on, whether the controller dials it or it has dialled in. */
export interface Peer {
  readonly name: string;
  ask<V extends Errand>(errand: V, settings: SettingsOf<V>, workers?: readonly WorkerValues[]): Promise<Reply<V>>;
}

export function listedPeer(stack: StackIdentity, site: Site): Peer {
  return {
    name: site.name,
    ask: (errand, settings, workers = []) => {
      const verdicts = verdictsOn(workFolder(stack), site, process.env.muster_operation);
      return call(site, errand, { ...settings, verdicts, workers: workers.map(assignments) });
    },
  };
}

import { call, type Reply } from "../../host/call";
import type { SettingsOf, WorkerValues } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import type { LaunchVerb } from "../../sources/joiners/protocol";
import { verdictsOn } from "../outputs/collect";

/** A host that a run is started on, whether the controller dials it or it has dialled in. */
export interface Peer {
  readonly name: string;
  ask<V extends LaunchVerb>(verb: V, settings: SettingsOf<V>, workers?: readonly WorkerValues[]): Promise<Reply<V>>;
}

export function listedPeer(stack: StackIdentity, site: Site, operation: string): Peer {
  return {
    name: site.name,
    ask: (verb, settings, workers = []) => {
      const verdicts = verdictsOn(workFolder(stack), site, operation);
      return call(site, verb, { ...settings, verdicts, workers: workers.map(assignments) });
    },
  };
}

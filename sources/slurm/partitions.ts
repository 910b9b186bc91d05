import { gpusIn, secondsIn, valueOf, type SbatchOption } from "../../config/sbatch";
import { call } from "../../host/call";
import { succeeded } from "../../host/program";
import type { Site } from "../../host/site";
import type { Records } from "../../plan/records";

/** Nodes of one partition that are alike, and in one state. The rest is for each of them. */
export interface NodeKind {
  readonly partition: string;
  /** It gets the jobs that name none. */
  readonly isDefault: boolean;
  /** Its partition's time limit, in seconds. */
  readonly limit?: number;
  readonly nodes: number;
  /** It could be given a job now. */
  readonly isUp: boolean;
  readonly cpus: number;
  /** In MiB. */
  readonly memory: number;
  readonly gpus: readonly { readonly model?: string; readonly count: number; readonly used: number }[];
}

export async function partitionsOn(site: Site): Promise<NodeKind[]> {
  return kindsIn(succeeded(await call(site, "list_partitions", {})).records);
}

export function kindsIn(records: Records<"nodes" | "chosen">): NodeKind[] {
  const chosen = records.one("chosen")?.split(",").filter(Boolean) ?? [];
  return records
    .words("nodes")
    .map(([name = "", open, time = "", nodes, state = "", cpus = "", memory = "", gres = "", used = ""]) => {
      const partition = name.replace(/\*$/, "");
      const busy = gpusIn(used);
      return {
        partition,
        isDefault: chosen.length > 0 ? chosen.includes(partition) : name !== partition,
        limit: secondsIn(time),
        nodes: Number(nodes),
        isUp: open === "up" && /^(idle|mix|alloc|comp|plnd)[~#+-]?$/.test(state),
        cpus: parseInt(cpus),
        memory: parseInt(memory),
        gpus: gpusIn(gres).map((gpu, index) => ({ ...gpu, used: busy[index]?.count ?? 0 })),
      };
    });
}

export function gpuCountOf({ gpus }: NodeKind, model?: string): number {
  return gpus.reduce((sum, gpu) => sum + (gpu.model === (model ?? gpu.model) ? gpu.count : 0), 0);
}

/** Those that a job with these options could get. Some sites send a job that needs GPUs on to a partition which has them. */
export function kindsFor(kinds: readonly NodeKind[], options: readonly SbatchOption[], needsGpus: boolean): NodeKind[] {
  const named = valueOf(options, "--partition")?.split(",");
  const own = kinds.filter(({ partition, isDefault }) => named?.includes(partition) ?? isDefault);
  const able = (among: readonly NodeKind[]): NodeKind[] => among.filter((kind) => !needsGpus || gpuCountOf(kind) > 0);
  return named || able(own).length > 0 ? able(own) : able(kinds);
}

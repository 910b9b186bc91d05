import type { ClusterWorker } from "../config/topology";

export const DEFAULT_CONTROLLER_PORT = 1337;

export type EnvelopeWorker = Pick<
  ClusterWorker,
  "arch" | "data_path" | "gpu_ram_share" | "host" | "local_devices" | "nccl_socket_ifname" | "path" | "ranks"
>;

/** What floDl's `LocalCluster::from_env` reads. */
export interface Envelope {
  readonly controller: { readonly host: string; readonly port: number };
  readonly num_workers: number;
  readonly worker: EnvelopeWorker;
  readonly world_size: number;
}

/** Keys are in alphabetical order, as floDl writes them. The RAM share is the launcher's to add. */
export function envelopeFor(
  controller: Envelope["controller"],
  { arch, data_path, host, local_devices, nccl_socket_ifname, path, ranks }: EnvelopeWorker,
  world: { readonly worldSize: number; readonly workers: number },
): Envelope {
  return structuredClone({
    controller: { host: controller.host, port: controller.port },
    num_workers: world.workers,
    worker: {
      ...(arch === undefined ? {} : { arch }),
      ...(data_path === undefined ? {} : { data_path }),
      host,
      local_devices,
      nccl_socket_ifname,
      path,
      ranks,
    },
    world_size: world.worldSize,
  });
}

/** The form in which `FLODL_INTERNAL_CLUSTER_JSON` holds an envelope. */
export function encodeEnvelope(envelope: Envelope): string {
  return hexJson(envelope);
}

/** How floDl carries JSON in a variable. */
export function hexJson(value: unknown): string {
  return Buffer.from(JSON.stringify(value)).toString("hex");
}

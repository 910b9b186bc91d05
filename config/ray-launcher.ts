import { z } from "zod";
import { dockerShape, image, providerShape, workerCount } from "./chia";
import { isNull, nodeAt, placeOf, type MapNode } from "./document";
import { InputError, problemAt } from "./problems";
import { flag, hinted, hook, hooks, hostName } from "./values";

const docker = hinted(
  z.object({
    ...dockerShape,
    head_image: image.optional(),
    worker_image: image.optional(),
    disable_automatic_runtime_detection: flag.default(false),
    use_podman: flag.default(false),
    head_run_options: hooks,
    worker_run_options: hooks,
  }),
  { lenient: true },
);

const renting = (section: string, keys: string): string =>
  `rent the VMs under ${section}, with ${keys} and count for each type, and name them as "@type:0" in provider.head_ip and compatible_ips. muster init hybrid writes such a file`;
const RENTING = new Map([
  ["aws", renting("aws_nodes", "InstanceType, KeyName")],
  ["gcp", renting("gcp_nodes", "machine_type")],
]);

const startCommands = (start: string): z.ZodType<string[]> => z.array(hook.default("")).default(["ray stop", start]);

/** Where a file for Ray's own launcher differs from CHIA's dialect. */
export const rayLauncherShape = {
  provider: hinted(
    z.object({ ...providerShape, external_head_ip: hostName.optional(), worker_ips: z.array(hostName).default([]) }),
    { lenient: true },
  ),
  docker: docker.optional(),
  min_workers: workerCount.optional(),
  max_workers: workerCount.optional(),
  worker_setup_commands: hooks,
  head_start_ray_commands: startCommands("ray start --head --port=6379"),
  worker_start_ray_commands: startCommands("ray start --address=$RAY_HEAD_IP:6379"),
};

/**
 * CHIA's files may say `provider.type: local` too, but have node types or head hooks that Ray's do not.
 * @throws InputError for a Ray file that names no machines of its own.
 */
export function isRayLauncherFile(root: MapNode): boolean {
  const has = (...path: string[]): boolean => {
    const node = nodeAt(root, path);
    return node !== undefined && !isNull(node);
  };
  const refuse = (key: string, message: string, fix: string): never => {
    throw new InputError([problemAt(placeOf(root, ["provider", key]), `provider.${key} ${message}`, fix)]);
  };
  const type = nodeAt(root, ["provider", "type"]);
  if (type?.kind !== "scalar" || isNull(type)) return false;
  const fix = "list machines that exist, with type: local, head_ip and worker_ips";
  const hasHead = has("provider", "head_ip");
  const isChia = ["available_node_types", "head_env_commands", "head_teardown_commands"].some((key) => has(key));
  if (type.text !== "local" && !(isChia && hasHead)) {
    refuse("type", `is ${type.text}, and muster runs none of Ray's providers but local`, RENTING.get(type.text) ?? fix);
  }
  if (!hasHead && has("provider", "coordinator_address")) {
    refuse("coordinator_address", "needs Ray's coordinator, which muster does not use", fix);
  }
  return !isChia;
}

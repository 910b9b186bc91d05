import { z } from "zod";
import { chiaShape, CONTAINER_ADVICE } from "./chia";
import { publishSchema, runSchema } from "./job";
import { rayLauncherShape } from "./ray-launcher";
import { slurmSchema } from "./slurm";
import { topologySchema } from "./topology";
import { environment, hinted, oneOf, unread } from "./values";

const shape = {
  ...chiaShape,
  cluster: topologySchema.optional(),
  slurm_nodes: slurmSchema.optional(),
  env: environment.default({}),
  publish: publishSchema.optional(),
  run: runSchema.prefault({}),
  auth_mode: oneOf(["token", "disabled"]).optional(),
  // It gives values to the variables, and so is read before the rest; see sweep.ts.
  sweep: unread,
  // The rest of an fdl.yml is for floDl's own command.
  description: unread,
  commands: unread,
  join: unread,
};

const FIXED_SIZE = "remove it; the cluster has a fixed size";
const movedTo = (place: string, keys: readonly string[]): Record<string, string> =>
  Object.fromEntries(keys.map((key) => [key, `move it under ${place}`]));
const advice = {
  ...movedTo("publish", Object.keys(publishSchema.shape)),
  ...movedTo("run", Object.keys(runSchema.shape)),
  ...movedTo("a type of available_node_types", ["compatible_ips", "num_workers", "local_devices", "resources"]),
  ...CONTAINER_ADVICE,
  worker_setup_commands: "move it into a node type",
  min_workers: "set num_workers in a node type",
  max_workers: "set num_workers in a node type",
  initial_workers: FIXED_SIZE,
  upscaling_speed: FIXED_SIZE,
  idle_timeout_minutes: FIXED_SIZE,
  cluster_synced_files: "list the files under file_mounts",
  file_mounts_sync_continuously: "remove it; each up syncs what has changed",
};

/** Every top-level key. CHIA's, floDl's and muster's own share no name, so a file may mix them. */
export const fileSchema = hinted(z.object(shape), { lenient: true, advice });
export const rayFileSchema = hinted(z.object({ ...shape, ...rayLauncherShape }), {
  lenient: true,
  advice,
  harmless: ["cluster_synced_files", "file_mounts_sync_continuously", "no_restart"],
});

export type FileKeys = z.output<typeof fileSchema>;
export type RayFileKeys = z.output<typeof rayFileSchema>;

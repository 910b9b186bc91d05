import { nodeAt, placeOf, type MapNode } from "./document";
import { InputError, problemAt } from "./problems";

const OWN_KEYS = ["available_node_types", "provider", "cluster", "aws_nodes", "gcp_nodes", "publish"];

const FIXES = {
  SkyPilot:
    "write workdir as publish.source, setup as publish.build, run as publish.command with run.per: worker, envs as env, and num_nodes and resources as num_workers and local_devices of a type in available_node_types. muster init ssh writes a file to start from",
  Kubernetes:
    "write the container's command as publish.command and its env as env, its image as docker.image, and replicas and the GPU limit as num_workers and local_devices of a type in available_node_types. muster init ssh writes a file to start from",
  dstack:
    "write commands as publish.command with run.per: worker, the repo's folder as publish.source, env as a mapping, and nodes and resources as num_workers and local_devices of a type in available_node_types. muster init ssh writes a file to start from",
};

/** @throws InputError for a file of another launcher's, whose keys would each get a misleading guess. */
export function assertIsNotForeign(root: MapNode): void {
  if (OWN_KEYS.some((key) => root.entries.has(key))) return;
  const refuse = (tool: keyof typeof FIXES, key: string): never => {
    const message = `this is a file for ${tool}, which muster does not read`;
    throw new InputError([problemAt(placeOf(root, [key]), message, FIXES[tool])]);
  };
  if (root.entries.has("apiVersion") && root.entries.has("kind")) refuse("Kubernetes", "kind");
  const type = nodeAt(root, ["type"]);
  if (type?.kind === "scalar" && /^(task|dev-environment|service|fleet)$/.test(type.text)) refuse("dstack", "type");
  const telling = ["workdir", "num_nodes", "envs", "resources", "setup"].find((key) => root.entries.has(key));
  if (telling ?? nodeAt(root, ["run"])?.kind === "scalar") refuse("SkyPilot", telling ?? "run");
}

/** @throws InputError for a script for sbatch, with the command that comes closest. */
export function assertIsNoBatchScript(text: string, file: string): void {
  const lines = text.split(/\r?\n/);
  const at = lines.findIndex((line) => /^#SBATCH\s/.test(line));
  if (at < 0 || lines.some((line) => OWN_KEYS.includes(line.split(":", 1).join()))) return;
  const option = (names: string): string | undefined =>
    new RegExp(`^#SBATCH\\s.*(?:${names})(\\d+)`, "m").exec(text)?.[1];
  const hosts = Array.from(
    { length: Math.min(4, Number(option("--nodes[= ]|-N ?") ?? 1)) },
    (_, index) => `HOST${index + 1}`,
  );
  const gpus = option("--gpus-per-node[= ](?:\\w+:)?|--gres[= ]gpu:(?:\\w+:)?");
  const command = /^\s*srun +([^-\s].*[^\\\s])\s*$/m.exec(text)?.[1] ?? "COMMAND";
  const fix = `on hosts that ssh reaches, type: muster run -H ${hosts.join(",")}${gpus ? ` --devices gpu:${gpus}` : ""} -- ${command}`;
  throw new InputError([
    problemAt({ file, line: at + 1 }, "this is a script for Slurm's sbatch, which muster does not read", fix),
  ]);
}

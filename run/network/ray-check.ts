import { UserError } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { Records } from "../../plan/records";
import type { JoinJob, StartedNode } from "../../store/jobs";

/** A node as Ray lists it; see list_nodes.py. */
export interface ListedNode {
  readonly id: string;
  readonly alive: boolean;
  readonly address: string;
  readonly answers: boolean;
  readonly resources: Readonly<Record<string, number | undefined>>;
}

/** Passes only when Ray lists every worker alive, with its resources. */
export async function checkJoined({ head, workers }: JoinJob): Promise<string> {
  const ray = new Records(head.report);
  if (!ray.one("gcs")) {
    const stray = workers.find(({ report }) => new Records(report).one("gcs"));
    if (stray)
      throw new UserError(`The head's commands started no Ray, so ${stray.title} has joined some other cluster.`);
    return "The head's commands started no Ray.";
  }
  const ids = workers.flatMap(({ report }) => new Records(report).all("id"));
  const settings = {
    key: head.key,
    container: head.container,
    raylet: ray.one("raylet"),
    python: ray.one("python"),
    gcs: ray.one("gcs"),
  };
  const reply = await call(head.site, "list_nodes", { ...settings, count: workers.length + 1, ids });
  if (reply.status !== 0) throw new UserError(`Ray did not answer on ${head.site.name}:\n${reply.stderr.slice(-3000)}`);

  const listed = reply.records.all("listed").map((line) => JSON.parse(line) as ListedNode);
  const missing = missingWorkers(workers, listed, ray.one("gcs") ?? "");
  if (missing.size === 0) return `Ray lists all ${workers.length} workers.`;
  await inParallel([...missing.keys()], ({ site, key }) => call(site, "node_disown", { key }));
  const lines = [...missing].map(([{ title }, why]) => `  ${title}: ${why}`);
  throw new UserError(
    `Ray lacks ${missing.size} of ${workers.length} workers. The next up starts them again.\n${lines.join("\n")}`,
  );
}

/** Each worker that is not as the file declares it, and the likely cause. */
export function missingWorkers(
  workers: readonly StartedNode[],
  listed: readonly ListedNode[],
  headAddress: string,
): Map<StartedNode, string> {
  const unclaimed = new Map(listed.map((node) => [node.id, node]));
  const missing = new Map<StartedNode, string>();
  for (const worker of workers) {
    const ray = new Records(worker.report);
    const id = ray.one("id");
    const joined = ray.one("gcs");
    // An older raylet's command line has no id.
    const node = id
      ? unclaimed.get(id)
      : [...unclaimed.values()].find((other) => joined && lacking(worker, other).length === 0);
    if (node) unclaimed.delete(node.id);
    const why = node ? whyUnfit(worker, node) : whyAbsent(joined, headAddress);
    if (why) missing.set(worker, why);
  }
  return missing;
}

function whyAbsent(joined: string | undefined, headAddress: string): string {
  if (!joined) return "its start commands started no Ray";
  return `it runs a Ray that belongs to ${joined}, and the head is ${headAddress}. Check --address in worker_start_ray_commands`;
}

function whyUnfit(worker: StartedNode, node: ListedNode): string | undefined {
  const dialBack = `the head cannot reach it at ${node.address}`;
  if (!node.alive) return `it joined and then died. Perhaps its host is down, or ${dialBack}`;
  if (!node.answers) return `it joined, but ${dialBack}. Check for a firewall, or give ray start --node-ip-address`;
  const short = lacking(worker, node);
  return short.length > 0
    ? `it joined without ${short.join(", ")}. Is ray start run through sudo, or with its environment cleared?`
    : undefined;
}

function lacking({ resources }: StartedNode, node: ListedNode): string[] {
  // Ray keeps amounts to four decimal places.
  const short = Object.entries(resources).filter(
    ([name, amount]) => Math.abs((node.resources[name] ?? 0) - amount) > 1e-4,
  );
  return short.map(([name, amount]) => `${name}: ${amount}`);
}

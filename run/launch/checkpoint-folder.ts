// Gives the workers their checkpoint folder: see checkpoint.sh.
import { randomBytes } from "node:crypto";
import { UserError } from "../../config/user-error";
import { call, inParallel, type Reply } from "../../host/call";
import { say } from "../../host/narration";
import { succeeded } from "../../host/program";
import type { SettingsOf } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { workFolder, type Site } from "../../host/site";
import { groupBy, lookUp } from "../../plan/collections";
import { slug } from "../../plan/names";
import type { World } from "../../plan/rank-environment";
import type { LaunchJob } from "../../store/jobs";
import { CheckpointStore, labelOf } from "../../store/results/checkpoints";
import { runFolder } from "../../store/results/results";
import { recoveriesIn } from "../../store/run-json";
import { betweenSets } from "../checkpoints/take";
import { setsFor } from "./inheritance";

type Pool = Omit<SettingsOf<"try_pool">, "nonce">;
type Common = Omit<SettingsOf<"join_checkpoint">, "holders_place" | "holders_folder">;

interface Worker {
  readonly site: Site;
  readonly key: string;
  readonly position: number;
  readonly address: string;
  readonly settings: Common;
}

/** The result is how the workers that need it reach the first one's servers. */
export async function shareCheckpoint(job: LaunchJob, world: World, cwd: string): Promise<Pool> {
  const [first, ...others] = workersOf(job, world, cwd);
  const { checkpoint } = job;
  if (!checkpoint || !first) return {};
  const { path: name, shared } = checkpoint;
  const held = await betweenSets(workFolder(job.stack), () => hold(job, first));
  const where = { holders_place: held.one("place") ?? "", holders_folder: held.one("real") ?? "" };
  const looks = await inParallel(
    [...groupBy(shared === false ? [] : others, ({ site }) => site)],
    async ([site, own]) => {
      const workers = own.flatMap(({ settings }) => settings.workers);
      const { records } = succeeded(await call(site, "join_checkpoint", { ...first.settings, ...where, workers }));
      return { records, guests: own.filter(({ key }) => records.all("guest").includes(key)) };
    },
  );
  const guests = new Set(looks.flatMap((look) => look.guests));
  const apart = others.filter((worker) => !guests.has(worker));
  const tellFirst = async (copies: readonly Worker[], is_shared: boolean): Promise<unknown> => {
    const positions = copies.map(({ position }) => String(position));
    return succeeded(
      await call(first.site, "share_checkpoint_with", { ...first.settings, copies: positions, is_shared }),
    );
  };
  if (others.length === 0) return {};
  if (apart.length === 0) {
    await tellFirst([], true);
    say(`The workers share ${name} on a disk that they all see.`);
    return {};
  }

  const [noClient] = looks.flatMap(({ records }) => records.all("no-mount"));
  const { pool, noServer } = await serve(job, world, first, apart, shared !== false && noClient === undefined);
  const why =
    shared === false ? "run.checkpoint.shared is false" : (noClient ?? noServer ?? (await mountAll(apart, pool)));
  if (why === undefined) {
    await tellFirst([], true);
    say(`The workers share ${name}, which lies on ${first.site.name} and is mounted on the other hosts.`);
    return pool;
  }
  if (shared === true)
    throw new UserError(
      `run.checkpoint.shared is true, and the workers cannot share ${name}, as ${why}. No rank was started.`,
    );

  // Which of them are guests of one another is known only once they have taken their places, in turn.
  await tellFirst(apart, apart.length < others.length);
  const copies: Worker[] = [];
  for (const worker of apart) {
    const { records } = succeeded(await call(worker.site, "hold_checkpoint", { ...worker.settings, ...pool }));
    if (records.one("guest") === undefined) copies.push(worker);
  }
  if (copies.length < apart.length) await tellFirst(copies, apart.length < others.length);
  say(`Each host has its own copy of ${name}, as ${why}. The copies are merged some seconds after each save.`);
  return pool;
}

function workersOf(job: LaunchJob, world: World, cwd: string): Worker[] {
  const { stack, results, runId, sites, workers, checkpoint } = job;
  const [first] = workers;
  if (!checkpoint || !first) return [];
  const byName = new Map(sites.map((site) => [site.name, site]));
  const common = {
    nonce: runId,
    cwd,
    checkpoint: checkpoint.path,
    // A run that resumes has the real path of the one that has saved.
    token: setsFor(job)[0]?.token ?? stack.id,
    launch: randomBytes(8).toString("hex"),
    holder: `${slug(first.member.host)}/${first.member.key}`,
    known: new CheckpointStore(runFolder(results, runId)).labels,
    shares: checkpoint.shared !== false,
    generation: recoveriesIn(runFolder(results, runId)),
    workers_in_run: workers.length,
    ranks_in_run: world.size,
  };
  return workers.map(({ member, bash }, position) => ({
    site: lookUp(byName, member.host),
    key: member.key,
    position,
    address: member.link.address,
    settings: { ...common, workers: [assignments({ ...bash, position, first_rank: member.firstRank })] },
  }));
}

async function hold(job: LaunchJob, { site, settings }: Worker): Promise<Reply<"hold_checkpoint">["records"]> {
  const sets = setsFor(job);
  const given = {
    labels: sets.map(labelOf),
    saves: sets.map((set) => set.save ?? labelOf(set)),
    memories: sets.map(({ memory }) => memory ?? ""),
    failures: sets[0]?.failures,
  };
  return succeeded(await call(site, "hold_checkpoint", { ...settings, ...given })).records;
}

async function serve(
  { runId: nonce, workers }: LaunchJob,
  world: World,
  first: Worker,
  clients: readonly Worker[],
  serves_mounts: boolean,
): Promise<{ pool: Pool; noServer?: string }> {
  const { records } = succeeded(
    await call(first.site, "serve_pool", {
      nonce,
      workers: first.settings.workers,
      address: first.address,
      cohort: workers.length,
      taken_ports: [world.masterPort, world.controller.port].map(String),
      serves_mounts,
    }),
  );
  const pool = {
    pool_url: records.one("pool-url"),
    pool_user: records.one("pool-user"),
    pool_host_key: records.one("pool-host-key"),
    pool_key: records.one("pool-key"),
    pool_password: records.one("pool-password"),
    pool_mount: records.one("pool-mount"),
  };
  const sites = [...new Set(clients.map(({ site }) => site))];
  const replies = await inParallel(sites, (site) => call(site, "try_pool", { nonce, ...pool }));
  const failures = replies.filter(({ status }) => status !== 0).map(({ stderr }) => stderr);
  if (failures.length > 0) throw new UserError(`${failures.join("\n")}\nNo rank was started.`);
  return { pool, noServer: records.one("no-mount") };
}

/** In turn, since hosts that share a home folder mount at one place. The result is why one could not. */
async function mountAll(workers: readonly Worker[], pool: Pool): Promise<string | undefined> {
  for (const { site, settings } of workers) {
    const { status, stderr } = await call(site, "mount_checkpoint", { ...settings, ...pool });
    if (status !== 0) return stderr.replaceAll("\n", " ");
  }
  return undefined;
}

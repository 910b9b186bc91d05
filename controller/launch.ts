import { UserError } from "../config/problems";
import { call, inParallel, succeeded } from "../host/call";
import { assignments, pairs } from "../host/shell";
import { groupBy, lookUp } from "../plan/collections";
import { DEFAULT_CONTROLLER_PORT } from "../plan/envelope";
import { rankEnvironment, type World } from "../plan/rank-environment";
import { Records } from "../plan/records";
import type { LaunchJob, RunRecord } from "./jobs";
import { refusals } from "./window";

type Worker = LaunchJob["workers"][number];

/** Starts every rank, or none. It can be repeated: a run that every worker has already started is left as it is. */
export async function launch(job: LaunchJob): Promise<RunRecord> {
  const answers = await greet(job);
  const said = (tag: string, { member }: Worker): string | undefined =>
    lookUp(answers, member.host)
      .words(tag)
      .find(([key]) => key === member.key)?.[1];
  const refused = refusals(
    job.runId,
    job.workers.map((w) => ({ worker: `${w.member.host} (${w.member.key})`, nonce: said("hello", w) })),
  );
  if (refused.length > 0)
    throw new UserError(`${refused.join("\n")}\nNo rank was started. Run up again to fetch it anew.`);

  const [first] = job.workers;
  if (!first) throw new UserError("There is no worker to run on.");
  const startedOn = new Set(job.workers.map((worker) => said("started", worker)));
  const [earlierPort] = startedOn.size === 1 ? startedOn : [];
  const world: World = {
    runId: job.runId,
    size: job.workers.reduce((sum, { member }) => sum + member.devices.length, 0),
    workers: job.workers.length,
    masterAddress: first.settings.env.MASTER_ADDR ?? first.member.link.address,
    masterPort: Number(earlierPort ?? first.settings.env.MASTER_PORT ?? lookUp(answers, first.member.host).one("port")),
    controller: job.controller ?? { host: first.member.link.address, port: DEFAULT_CONTROLLER_PORT },
  };
  if (!earlierPort) await startAll(job, world);
  return {
    format: 1,
    id: job.runId,
    master: `${world.masterAddress}:${world.masterPort}`,
    members: job.workers.map((w) => w.member),
  };
}

async function greet({ sites, workers, runId }: LaunchJob): Promise<Map<string, Records>> {
  const byHost = groupBy(workers, ({ member }) => member.host);
  const answers = await inParallel(sites, async (site) => {
    const settings = { nonce: runId, workers: lookUp(byHost, site.name).map(({ bash }) => assignments(bash)) };
    return [site.name, new Records(succeeded(await call(site, "hello", 60, { settings })))] as const;
  });
  return new Map(answers);
}

async function startAll(job: LaunchJob, world: World): Promise<void> {
  console.error(`Starting ${world.size} ranks`);
  const starts = job.workers.map(({ member, settings, bash }, position) => {
    const { defaults, shared } = rankEnvironment(world, member, position, settings);
    const ranks = { first_rank: member.firstRank, rank_count: member.devices.length };
    return {
      host: member.host,
      bash: assignments({ ...bash, ...ranks, defaults: pairs(defaults), env: pairs(shared) }),
    };
  });
  const byHost = groupBy(starts, ({ host }) => host);
  const { runId: nonce, cwd, command, secrets } = job;
  const replies = await inParallel(job.sites, (site) => {
    const workers = lookUp(byHost, site.name).map(({ bash }) => bash);
    return call(site, "start", 3600, { settings: { nonce, port: world.masterPort, cwd, command, secrets, workers } });
  });
  const failures = replies.filter((reply) => reply.status !== 0).map((reply) => reply.stderr);
  if (failures.length === 0) return;
  await inParallel(job.sites, (site) => call(site, "abort_start", 90, { settings: { nonce } }));
  throw new UserError(`${failures.join("\n")}\nThe ranks that had started were stopped.`);
}

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { plural } from "../../config/amounts";
import { UserError } from "../../config/user-error";
import { asText } from "../../config/variables";
import { call, inParallel, type Reply } from "../../host/call";
import { monotonic } from "../../host/clock";
import { joinerOf } from "../../host/joined";
import { narrate, say } from "../../host/narration";
import { succeeded } from "../../host/program";
import type { SettingsOf, TagOf } from "../../host/protocol";
import { assignments, pairs } from "../../host/shell";
import { workFolder, type Site } from "../../host/site";
import { groupBy, lookUp } from "../../plan/collections";
import { DEFAULT_CONTROLLER_PORT } from "../../plan/envelope";
import { flodlEnvironment } from "../../plan/flodl-environment";
import { rankTable } from "../../plan/layout";
import { slug } from "../../plan/names";
import {
  driverEnvironment,
  plainEnvironment,
  rankEnvironment,
  workerEnvironment,
  type World,
} from "../../plan/rank-environment";
import { isInJob, STEP_PORT } from "../../plan/slurm";
import { apartFromDepartures, noteRun } from "../../sources/joiners/mirrors";
import { refusals } from "../../sources/joiners/window";
import type { LaunchJob, LaunchWorker } from "../../store/jobs";
import { recordLaunch, runFolder } from "../../store/results/results";
import type { RunRecord } from "../../store/schema";
import { readManifest, type RunManifest } from "../../store/source/manifest-file";
import { publishedTree } from "../../store/source/published";
import { logEvent, readRunState } from "../../store/state-file";
import { advance } from "../hosts/advance";
import { stopRuns } from "../hosts/stop";
import { cannotOpen, describeApart, PORTS_FIX } from "../network/reachability";
import { collectOutputs, verdictsOn } from "../outputs/collect";
import { collect } from "../outputs/collect-run";
import { expectResults } from "../outputs/results-due";
import { admit, type Admitted } from "./admission";
import { shareCheckpoint } from "./checkpoint-folder";
import { startDaemon } from "./daemon-process";
import { stopEarlierAttempt } from "./fence";
import { waitSettings } from "./host-wait";
import { handOn } from "./inheritance";
import { settleSharedTrees } from "./shared-trees";

type Meeting = Pick<RunRecord, "apart" | "board" | "wasQueued">;
type Hello = Reply<"hello">["records"];

/** The last launch's delete has mostly done this. The new ranks may overwrite what is in an output folder. */
async function saveEarlierRuns(
  { stack, results, runId }: LaunchJob,
  sites: readonly Site[],
  operation: string,
): Promise<void> {
  const work = workFolder(stack);
  const unsaved = sites.filter((site) => verdictsOn(work, site, operation) === undefined);
  if (unsaved.length === 0) return;
  await stopRuns(unsaved, undefined, true);
  const { failures } = await collectOutputs({ work, results: runFolder(results, ""), sites: unsaved, operation });
  for (const { message } of failures) say(`Before run ${runId}: ${message}`);
}

/** Starts every rank, or none. It can be repeated: a run that every worker has already started is left as it is. */
export async function launch(listed: LaunchJob, operation: string): Promise<RunRecord> {
  const { window, stack } = listed;
  expectResults(listed);
  const admitted = window ? await admit(listed, window, manifestOf(listed)) : { ...listed, mirrors: [] };
  return apartFromDepartures(workFolder(stack), () => launchOn(listed, admitted, operation));
}

async function launchOn(listed: LaunchJob, { workers, mirrors }: Admitted, operation: string): Promise<RunRecord> {
  const { window, stack, results, runId } = listed;
  const job = { ...listed, workers, sites: [...listed.sites, ...mirrors.map(joinerOf)] };
  const answers = await greet(job);
  const hadRuns = job.sites.filter(({ name }) => lookUp(answers, name).one("earlier") !== undefined);
  await saveEarlierRuns(job, hadRuns, operation);
  noteRun(workFolder(stack), runId, mirrors);
  const before = readRunState(stack).launched;
  // A move that has failed before it stopped the ranks, or was cut short after it started them, leaves them as they are.
  const move = job.recovery?.move;
  const ranks = before?.move?.ranks;
  if (before && move && (ranks === "started" || (move === "back" && !ranks))) return before.run;
  const run = { ...(await startRun(job, answers, operation)), joiners: mirrors };
  recordLaunch(results, stack, run, job.particulars);
  const started = { run, sites: [...listed.sites, ...mirrors], results, seats: job.seats, place: job.place };
  await advance(stack, { kind: "launched", launch: started, hasOrders: job.hasOrders === true });
  // A login node stays with the stack, so no release would copy what the run has left there.
  if (before && job.recovery && isInJob(before.run) && !job.sbatch)
    for (const failure of await collect(stack, results, before.run, before.sites))
      logEvent(stack, `What the run has written on Slurm stays there until the next run or down. ${failure}`);
  // One that listens for joiners is there already, and sees that.
  if (!job.hasOrders && !window) await startDaemon({ stack });
  return run;
}

/** What each host says of its workers. @throws UserError unless they all hold this run. */
async function greet({ runId, sites, workers }: LaunchJob): Promise<Map<string, Hello>> {
  const byHost = groupBy(workers, ({ member }) => member.host);
  const answers = new Map(
    await inParallel(sites, async (site) => {
      const own = lookUp(byHost, site.name).map(({ bash }) => assignments(bash));
      return [site.name, succeeded(await call(site, "hello", { nonce: runId, workers: own })).records] as const;
    }),
  );
  const hellos = workers.map((worker) => ({
    worker: `${worker.member.host} (${worker.member.key})`,
    nonce: said(answers, "hello", worker),
  }));
  const refused = refusals(runId, hellos);
  if (refused.length > 0)
    throw new UserError(`${refused.join("\n")}\nNo rank was started. Run up again to fetch it anew.`);
  return answers;
}

function said(answers: ReadonlyMap<string, Hello>, tag: TagOf<"hello">, { member }: LaunchWorker): string | undefined {
  return lookUp(answers, member.host)
    .words(tag)
    .find(([key]) => key === member.key)?.[1];
}

async function startRun(job: LaunchJob, answers: ReadonlyMap<string, Hello>, operation: string): Promise<RunRecord> {
  const [first] = job.workers;
  if (!first) throw new UserError("There is no worker to run on.");
  const startedOn = new Set(job.workers.map((worker) => said(answers, "started", worker)));
  const [earlierPort] = startedOn.size === 1 && !job.window && !job.recovery ? startedOn : [];
  const [freePort, otherFreePort] = lookUp(answers, first.member.host).words("port")[0] ?? [];
  const { address } = first.member.link;
  const world: World = {
    runId: job.runId,
    size: job.workers.reduce((sum, { member }) => sum + member.devices.length, 0),
    workers: job.workers.length,
    masterAddress: first.settings.env.MASTER_ADDR ?? address,
    masterPort: Number(earlierPort ?? first.settings.env.MASTER_PORT ?? freePort),
    controller: job.flodl
      ? { host: address, port: Number(otherFreePort) }
      : (job.controller ?? { host: address, port: DEFAULT_CONTROLLER_PORT }),
    maxRestarts: job.maxRestarts,
    nodes: job.workers.map(({ member }) => [member.link.address, member.devices.length]),
  };
  const { recovery } = job;
  const fullSize = recovery && (recovery.of.fullSize ?? rankTable(recovery.of.members).length);
  const least = Math.min(job.minRanks ?? Infinity, fullSize ?? 0);
  if (world.size < least)
    throw new UserError(
      `These hosts have ${plural(world.size, "rank")}, and the run needs ${least}. Lower run.min_ranks to go on with fewer.`,
    );
  const notBefore = recovery ? await stopEarlierAttempt(job, recovery) : 0;
  const lineage = earlierPort ? {} : await handOn(job, world.size);
  const fence = Math.max(0, notBefore - monotonic());
  if (fence > 20_000) say(`Waiting ${Math.round(fence / 1000)} s, by when the silent host will have stopped its ranks`);
  await sleep(fence);
  if (recovery && (recovery.move ?? !isDeepStrictEqual(job.place, readRunState(job.stack).launched?.place)))
    await advance(job.stack, { kind: "place tried", sites: job.sites });
  let meeting: Meeting = {};
  try {
    if (!earlierPort) meeting = await startAll(job, world, answers, operation);
  } catch (error) {
    await inParallel(job.sites, (site) => call(site, "abort_start", { nonce: job.runId }));
    throw error;
  }
  return {
    format: 1,
    id: job.runId,
    master: job.sbatch ? "" : `${world.masterAddress}:${world.masterPort}`,
    members: job.workers.map((w) => w.member),
    maxRestarts: job.maxRestarts,
    ...meeting,
    ...(recovery && { ...lineage, fullSize, earlierRestarts: recovery.restarts }),
  };
}

function manifestOf({ stack, runId }: LaunchJob): RunManifest {
  const manifest = readManifest(publishedTree(stack));
  if (manifest?.run !== runId)
    throw new UserError(`Run ${runId} is no longer published on this machine. Run up again.`);
  return manifest;
}

/** As runs_module in build.sh. */
function runsModule(interpreter: readonly string[]): boolean {
  return /^(-[A-Za-z]*m|--module)$/.test(interpreter.at(-1) ?? "");
}

const ENVIRONMENTS: Record<NonNullable<LaunchJob["once"]> | "per rank", typeof rankEnvironment> = {
  "per rank": rankEnvironment,
  "per worker": workerEnvironment,
  "per run": plainEnvironment,
  "as Ray's driver": (world, _member, _position, settings) => driverEnvironment(world, settings),
};

async function startAll(
  job: LaunchJob,
  world: World,
  answers: ReadonlyMap<string, Hello>,
  operation: string,
): Promise<Meeting> {
  const { board, apart } = await openBoard(job, world);
  await settleSharedTrees(job, answers);
  const { cwd = ".", bin, args } = manifestOf(job);
  const pool = await shareCheckpoint(job, world, cwd);
  narrate(plural(world.size, "rank"));
  const waiting = waitSettings(job);
  // A port that is free now may not be when the wait is over.
  const isLate = job.sbatch !== undefined || waiting.candidates.length + waiting.awaited.length > 0;
  const told = isLate ? { ...world, masterPort: job.workers[0]?.settings.env.MASTER_PORT ?? STEP_PORT } : world;
  const token = randomBytes(16).toString("hex");
  const starts = job.workers.map(({ member, settings, bash }, position) => {
    const flodl = job.flodl ? flodlEnvironment(world, member, settings, token, job.joinTimeouts) : undefined;
    const { defaults, shared } = flodl ?? ENVIRONMENTS[job.once ?? "per rank"](told, member, position, settings);
    const own = {
      ...bash,
      position,
      first_rank: member.firstRank,
      rank_count: member.devices.length,
      vendor: member.vendor,
      devices: member.vendor === "cpu" ? [] : member.devices.map(String),
      defaults: pairs(defaults),
      env: pairs(shared),
      ...(flodl && { agent_env: pairs(flodl.agent), launcher_env: pairs(flodl.launcher) }),
    };
    return { host: member.host, own };
  });
  const byHost = groupBy(starts, ({ host }) => host);
  const { runId: nonce, secrets } = job;
  const settings = {
    nonce,
    port: Number(world.masterPort),
    cwd,
    command: [...job.interpreter, asText(runsModule(job.interpreter) ? bin : `./${bin.replace(/^\.\//, "")}`), ...args],
    command_line: job.line,
    once: job.once !== undefined,
    attaches: job.isInteractive,
    empties_output: job.emptiesOutput,
    hostfile: job.once === "per worker" ? world.nodes.map(([address, slots]) => `${address} slots=${slots}`) : [],
    secrets,
    stack_name: slug(job.stack.name),
    share: job.shareDevices,
    max_restarts: job.maxRestarts,
    silence: job.unreachableSeconds,
    cohort: board && job.workers.length,
    ...job.timeouts,
    sbatch: job.sbatch,
    ...waiting,
    first_attempt: job.recovery?.restarts,
    checkpoint: job.checkpoint?.path,
    flodl: job.flodl ? [world.controller.host, String(world.controller.port)] : [],
  };
  const replies = await inParallel(job.sites, (site) =>
    call(site, "start", {
      ...settings,
      ...pool,
      ...(site.name !== starts[0]?.host && board),
      verdicts: verdictsOn(workFolder(job.stack), site, operation),
      workers: lookUp(byHost, site.name).map(({ own }) => assignments(own)),
    }),
  );
  if (replies.some(({ records }) => records.one("taken") !== undefined))
    await advance(job.stack, { kind: "race lost" });
  const failures = replies.filter((reply) => reply.status !== 0).map((reply) => reply.stderr);
  if (failures.length > 0)
    throw new UserError([...failures, ...(job.sbatch ? [] : ["The ranks that had started were stopped."])].join("\n"));
  const wasQueued = replies.some(({ records }) => records.one("waits") !== undefined) || undefined;
  return { apart, board: board?.board_url && new URL(board.board_url).host, wasQueued };
}

/** `board` is how the other hosts reach it. Ranks that never talk to each other may run where a firewall forbids that. */
async function openBoard(
  { sites, workers, maxRestarts, runId, timeouts, recovery, checkpoint }: LaunchJob,
  world: World,
): Promise<{ board?: SettingsOf<"reach_board">; apart?: string }> {
  const { member } = workers[0] ?? {};
  const leader = sites.find(({ name }) => name === member?.host);
  if (!leader || (workers.length === 1 && maxRestarts === 0)) return {};
  const others = sites.filter((site) => site !== leader);
  const address = others.length > 0 ? member?.link.address : undefined;
  const settings = {
    nonce: runId,
    address,
    cohort: workers.length,
    first_attempt: recovery?.restarts,

    taken_ports: [world.masterPort, world.controller.port].map(String),
  };
  const opened = succeeded(await call(leader, "open_board", settings)).records;
  const board = {
    board_url: opened.one("url"),
    board_password: opened.one("password"),
  };
  const replies = await inParallel(others, (site) => call(site, "reach_board", board));
  const cutOff = others.filter((_, index) => replies[index]?.status !== 0).map(({ name }) => name);
  if (cutOff.length === 0) return { board };
  const apart = cannotOpen(cutOff, leader.name, new URL(board.board_url ?? "").host);
  const needs = {
    max_restarts: maxRestarts,
    stall_timeout: timeouts?.stall_seconds,
    on_lost_host: timeouts?.recovers,
    checkpoint,
  };
  const [key] = Object.entries(needs).find(([, value]) => value) ?? [];
  if (!key) {
    say(describeApart(apart));
    return { apart };
  }
  throw new UserError(`${apart}, and run.${key} needs the workers to reach each other. ${PORTS_FIX}.`);
}

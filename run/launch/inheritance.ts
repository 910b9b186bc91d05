import * as fs from "node:fs";
import * as path from "node:path";
import { plural, sizeText } from "../../config/amounts";
import { UserError } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { upload } from "../../host/connections";
import { say } from "../../host/narration";
import { succeeded } from "../../host/program";
import { assignments } from "../../host/shell";
import { workFolder, type Site } from "../../host/site";
import type { LaunchJob, LaunchWorker } from "../../store/jobs";
import { CheckpointStore, type WholeSet } from "../../store/results/checkpoints";
import { runFolder } from "../../store/results/results";
import { addRecovery, recoveriesIn } from "../../store/run-json";
import type { RunRecord } from "../../store/schema";
import { logEvent, readRunState } from "../../store/state-file";
import { betweenSets, takeSet } from "../checkpoints/take";
import { copyLogs } from "../outputs/read-logs";

// What ranks are given of those before them: the last whole checkpoint, and in a recovery their logs.

type Lineage = Pick<RunRecord, "recoveries" | "logStarts">;

export async function handOn(job: LaunchJob, size: number): Promise<Lineage> {
  const { stack, runId: nonce, checkpoint, recovery, sites, workers } = job;
  if (!checkpoint && !recovery) return {};
  const work = workFolder(stack);
  const folder = runFolder(job.results, nonce);
  const before = recovery ? (readRunState(stack).launched?.sites ?? sites) : sites;

  // After a recovery that got part of the way, the hosts' logs are no longer the start of ours.
  const areInStep = recovery && recoveriesIn(folder) === (recovery.of.recoveries ?? 0);
  const [home, sets] = await Promise.all([areInStep ? copyLogs(work, folder, before) : [], lastSets(job, before)]);
  const set = sets[fallsBack(sets) ? 1 : 0];
  const generation = recovery ? addRecovery(folder, recovery.why) : 0;
  const from = set
    ? `from the checkpoint taken ${Math.round(Date.now() / 1000 - set.taken_epoch)} s ago (${sizeText(set.bytes)})${fallsBack(sets) ? ", as an attempt on the one after it failed before it saved anything" : ""}`
    : `from nothing, as ${checkpoint ? "no whole checkpoint was taken" : "run.checkpoint is not set"}`;
  const news = `recovery ${generation}, as ${String(recovery?.why)}: the run goes on with ${plural(size, "rank")}, ${from}`;
  if (recovery) logEvent(stack, `This is ${news}.`);
  else if (checkpoint?.from) say(`The ranks start ${from}`);
  const logStarts = recovery && markLogs(folder, size, `muster: ${news}`);

  const giveTo = async (site: Site): Promise<void> => {
    const own = workers.flatMap((worker, position) => (worker.member.host === site.name ? { worker, position } : []));
    const send = async (what: string, from: string, ...more: string[]): Promise<unknown> =>
      succeeded(
        await upload(site, {
          from,
          to: `${site.folder}/inherited/${what}`,
          options: ["-rlptc", ...more],
          isMirror: true,
        }),
      );
    const [latest, earlier] = own[0]?.position === 0 ? setsFor(job) : [];
    if (latest ?? recovery)
      succeeded(await call(site, "expect_inheritance", { nonce: latest && checkpoint?.from?.[0] }));
    if (latest) await send("checkpoint/0", latest.folder);
    if (earlier) await send("checkpoint/1", earlier.folder, "--link-dest=../0");
    if (recovery) await send("logs", logsFor(job, site, size));
    const settings = {
      nonce,
      generation,
      logs_are_home: home.some(({ id }) => id === site.id),

      ranks_in_run: size,
      workers: own.map(({ worker: { bash, member }, position }) =>
        assignments({ ...bash, position, first_rank: member.firstRank, rank_count: member.devices.length }),
      ),
    };
    succeeded(await call(site, "inherit", settings));
  };
  await betweenSets(work, () => inParallel(sites, giveTo));
  fs.rmSync(path.join(folder, ".logs"), { recursive: true, force: true });
  return recovery ? { recoveries: generation, logStarts } : {};
}

/** What the hosts still have of the earlier ranks may make a later set than the last. */
async function lastSets(job: LaunchJob, sites: readonly Site[]): Promise<WholeSet[]> {
  const own = new CheckpointStore(runFolder(job.results, job.runId));
  for (const run of job.checkpoint?.from ?? []) {
    const folder = await fetchLastSet(job, run, sites);
    if (!own.latest) for (const set of new CheckpointStore(folder).kept.toReversed()) own.inherit(set);
    if (own.latest) break;
  }
  return own.kept;
}

/** The result is the run's folder among the results. */
export async function fetchLastSet(
  { stack, results }: LaunchJob,
  run: string,
  sites: readonly Site[],
): Promise<string> {
  const folder = runFolder(results, run);
  const { trouble, hasFailed } = await takeSet({ work: workFolder(stack), folder, sites });
  if (hasFailed)
    throw new UserError(
      `The last checkpoint of run ${run} could not be fetched, as ${String(trouble?.why)}. No rank was started.`,
    );
  return folder;
}

/** As read_order in sets.sh. */
function fallsBack([latest, earlier]: readonly WholeSet[]): boolean {
  return earlier !== undefined && (latest?.failures ?? 0) % 2 === 1;
}

/** Those that the first worker is given. The one before the latest is sent only if an attempt may start from it. */
export function setsFor({ results, runId, maxRestarts }: LaunchJob): WholeSet[] {
  const sets = new CheckpointStore(runFolder(results, runId)).kept;
  return maxRestarts > 0 || fallsBack(sets) ? sets : sets.slice(0, 1);
}

function logsOf(folder: string): Map<number, string> {
  const logs = path.join(folder, "logs");
  const ranks = (fs.existsSync(logs) ? fs.readdirSync(logs) : []).flatMap(
    (name) => /^rank-(\d+)\.log$/.exec(name)?.[1] ?? [],
  );
  return new Map(ranks.map((rank) => [Number(rank), path.join(logs, `rank-${rank}.log`)]));
}

/** The result is each log's length without the line. */
function markLogs(folder: string, size: number, line: string): Record<string, number> {
  const logs = [...logsOf(folder)].map(([rank, file]) => ({ rank, file, length: fs.statSync(file).size }));
  for (const { rank, file, length } of logs) {
    if (rank >= size) continue;
    const descriptor = fs.openSync(file, "a+");
    const last = Buffer.from("\n");
    if (length > 0) fs.readSync(descriptor, last, 0, 1, length - 1);
    fs.writeSync(descriptor, `${last.toString() === "\n" ? "" : "\n"}${line}\n`);
    fs.closeSync(descriptor);
  }
  return Object.fromEntries(logs.map(({ rank, length }) => [rank, length]));
}

/** A folder with the logs that this host's ranks go on with. The first worker also keeps those of ranks that are no more. */
function logsFor({ results, runId, workers }: LaunchJob, site: Site, size: number): string {
  const folder = runFolder(results, runId);
  const staged = path.join(folder, ".logs", site.id);
  const writes = ({ member: { firstRank, devices } }: LaunchWorker, rank: number): boolean =>
    rank >= size ? firstRank === 0 : rank >= firstRank && rank < firstRank + devices.length;
  fs.rmSync(staged, { recursive: true, force: true });
  fs.mkdirSync(staged, { recursive: true });
  for (const [rank, file] of logsOf(folder))
    if (workers.some((worker) => worker.member.host === site.name && writes(worker, rank)))
      fs.copyFileSync(file, path.join(staged, path.basename(file)), fs.constants.COPYFILE_FICLONE);
  return staged;
}

import { setTimeout as sleep } from "node:timers/promises";
import { commandFor } from "../../config/advice";
import { plural } from "../../config/amounts";
import { InputError, type Problem } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import { monotonic } from "../../host/clock";
import { Client, withListener } from "../../host/listener-client";
import { listening, say } from "../../host/narration";
import { workFolder, type Site } from "../../host/site";
import { ClusterConfig } from "../../plan/cluster-config";
import { lookUp, range } from "../../plan/collections";
import { linksOf, type Seeker } from "../../plan/links";
import { Records } from "../../plan/records";
import type { LobbyState } from "../../sources/joiners/lobby";
import type { Answer, Hello } from "../../sources/joiners/protocol";
import type { WindowRules } from "../../sources/joiners/window";
import type { LaunchJob, LaunchWorker, WindowJob } from "../../store/jobs";
import { printable } from "../../store/results/notes";
import type { RunManifest } from "../../store/source/manifest-file";
import { prepareJoiner, type ReadyJoiner } from "./joiner";

const FIRST_PAUSE = 2000;
const LONGEST_PAUSE = 60_000;

type WindowNews = LobbyState & { readonly waiting: readonly Hello[] };

/** Makes each joiner ready as it dials in, and asks for a seat for it. */
class Applicants {
  /** By session. */
  readonly ready = new Map<string, ReadyJoiner>();
  private readonly atFirstTry = new Set<string>();
  private readonly tries = new Map<string, { count: number; againAt: number }>();

  constructor(
    private readonly job: LaunchJob,
    private readonly manifest: RunManifest,
    private readonly client: Client,
  ) {}

  get isAwaitingBuild(): boolean {
    return this.atFirstTry.size > 0;
  }

  consider({ session, box }: Hello): void {
    const { joiner } = this.job.window ?? {};
    const tried = this.tries.get(session) ?? { count: 0, againAt: 0 };
    if (!joiner || monotonic() < tried.againAt) return;
    this.tries.set(session, { ...tried, againAt: Infinity });
    if (tried.count === 0) this.atFirstTry.add(session);
    const tell = (line: string): void => this.tell(session, { lines: [line] });
    const prepare = async (): Promise<void> => {
      const ready = await prepareJoiner(this.job, joiner, { box, manifest: this.manifest, tell });
      this.ready.set(session, ready);
      const seat = { name: box.name, nonce: ready.nonce, ranks: ready.member.devices.length };
      await this.client.ask("/seat", { session, seat });
      tell("Built. Waiting for the world to form.");
    };
    listening(() => undefined, prepare)
      .finally(() => this.atFirstTry.delete(session))
      .catch((error: unknown) => {
        const pause = Math.min(FIRST_PAUSE * 2 ** tried.count, LONGEST_PAUSE);
        this.tries.set(session, { count: tried.count + 1, againAt: monotonic() + pause });
        if (tried.count === 0)
          say(`${box.name} has dialled in, and could not be made ready: ${printable(messageOf(error))}`);
        this.tell(session, { failure: messageOf(error) });
      });
  }

  tell(session: string, news: Partial<Answer>): void {
    this.client.ask("/tell", { session, news }).catch(() => undefined);
  }
}

export interface Admitted {
  /** The listed workers, and then the joiners. */
  readonly workers: readonly LaunchWorker[];
  readonly mirrors: readonly Site[];
}

/** Holds the window open until it has formed. */
export async function admit(job: LaunchJob, window: WindowJob, manifest: RunManifest): Promise<Admitted> {
  const listed = job.workers.map(({ member }) => ({
    name: member.host,
    nonce: job.runId,
    ranks: member.devices.length,
  }));
  let nextRank = listed.reduce((sum, { ranks }) => sum + ranks, 0);
  const rules = rulesOf(job, window, nextRank);
  const seated = await withListener(workFolder(job.stack), async (client) => {
    await client.ask("/open", { rules, listed });
    return awaitWorld(client, rules, new Applicants(job, manifest, client));
  });
  const joined = seated.map((joiner) => {
    const firstRank = nextRank;
    nextRank += joiner.member.devices.length;
    return { ...joiner, member: { ...joiner.member, firstRank } };
  });
  const probes = new Map(window.probes);
  const probed = job.workers.map((worker) => ({ ...worker, probe: lookUp(probes, worker.member.host) }));
  return {
    workers: joined.length > 0 ? relinked([...probed, ...joined], window) : [...job.workers],
    mirrors: joined.map(({ mirror }) => mirror),
  };
}

function rulesOf({ runId }: LaunchJob, { join }: WindowJob, listedRanks: number): WindowRules {
  const roster = { host: "", path: "", ranks: range(listedRanks), local_devices: [], nccl_socket_ifname: "" };
  const { quorum, target, timeoutSeconds, capSeconds, start } = new ClusterConfig({
    controller: { host: "", path: "", join },
    workers: [roster],
  }).joinWindow();
  return { nonce: runId, quorum, target, timeoutSeconds, capSeconds, start, discovery: join.discovery === true };
}

async function awaitWorld(client: Client, rules: WindowRules, applicants: Applicants): Promise<ReadyJoiner[]> {
  const { quorum, target, start, capSeconds } = rules;
  const said = new Set<string>();
  const sayOnce = (line: string): void => {
    if (!said.has(line)) say(line);
    said.add(line);
  };
  for (;;) {
    const state = await client.ask<WindowNews>("/window", { isAwaitingBuild: applicants.isAwaitingBuild });
    const joiners = state.seated.map((session) => lookUp(applicants.ready, session));
    const refusals = Object.entries(state.refused).map(([session, why]) => {
      const line = `${lookUp(applicants.ready, session).member.host} is refused: ${why}.`;
      if (!said.has(line)) applicants.tell(session, { lines: [line] });
      return line;
    });
    const names = joiners.map(({ member }) => member.host).join(", ");
    const tally = `${plural(state.ranks, "rank")} joined${names ? ` (${names} dialled in)` : ""}, of a quorum of ${quorum}`;
    if (state.phase === "failed") {
      const cause = state.ranks >= quorum ? `Nobody ran ${commandFor("start")}` : "The quorum was not met";
      throw new UserError(
        [
          `${cause} within max_join_timeout, ${capSeconds} s: ${tally}.`,
          ...refusals,
          "The next up opens the window again.",
        ].join("\n"),
      );
    }
    refusals.forEach(sayOnce);
    sayOnce(
      `${tally}${target ? ` and a target of ${target}` : ""}${start !== "auto" && state.ranks >= quorum ? `; ${commandFor("start")} begins the run` : ""}`,
    );
    if (state.phase === "formed") return joiners;
    for (const hello of state.waiting) applicants.consider(hello);
    await sleep(300);
  }
}

/** The listed workers' links were chosen among themselves, and may be no more than loopback. */
function relinked(workers: readonly (LaunchWorker & { probe: string })[], { place }: WindowJob): LaunchWorker[] {
  const seeking = workers.filter(({ member }, position) => position === 0 || !member.link.routed);
  const seekers = new Map(
    seeking.map((worker): [LaunchWorker, Seeker] => [
      worker,
      {
        title: worker.member.host,
        place,
        interfaceName: worker.settings.interfaceName,
        probe: new Records(worker.probe),
      },
    ]),
  );
  const problems: Problem[] = [];
  const links = linksOf([...seekers.values()], problems);
  if (problems.length > 0) throw new InputError(problems);
  return workers.map((worker) =>
    worker.member.link.routed
      ? worker
      : { ...worker, member: { ...worker.member, link: lookUp(links, lookUp(seekers, worker)) } },
  );
}

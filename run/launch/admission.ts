import { setTimeout as sleep } from "node:timers/promises";
import { commandFor } from "../../config/advice";
import { plural } from "../../config/amounts";
import { InputError, type Problem } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { replyOf } from "../../host/call";
import { say } from "../../host/narration";
import type { Ending } from "../../host/program";
import { rowOf } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { ClusterConfig } from "../../plan/cluster-config";
import { lookUp, range } from "../../plan/collections";
import { linksOf, type Seeker } from "../../plan/links";
import { Records } from "../../plan/records";
import type { LobbyState } from "../../sources/joiners/lobby";
import { JOINED, type Client, type VerbRequest } from "../../sources/joiners/protocol";
import type { WindowRules } from "../../sources/joiners/window";
import type { LaunchJob, LaunchWorker, WindowJob } from "../../store/jobs";
import type { Peer } from "./peer";

/** Holds the window open until it has formed. The result has the listed workers, then the joiners, and a peer for each joiner. */
export async function admit(
  job: LaunchJob,
  window: WindowJob,
  client: Client,
): Promise<{ workers: LaunchWorker[]; peers: Peer[] }> {
  const listed = job.workers.map(({ member }) => ({
    name: member.host,
    nonce: job.runId,
    ranks: member.devices.length,
  }));
  const rules = rulesOf(
    job,
    window,
    listed.reduce((sum, { ranks }) => sum + ranks, 0),
  );
  await client.ask("/open", { rules, listed });
  const { joiners } = await awaitWorld(client, rules);

  const peers = joiners.map(({ name, session }): Peer => ({
    name,
    ask: async (verb, settings, workers = []) => {
      const { seconds } = rowOf(verb);
      const request: VerbRequest = {
        errand: verb,
        run: job.runId,
        settings: assignments(settings),
        worker: assignments(workers[0] ?? {}),
      };
      return replyOf(await client.ask<Ending>("/send", { session, request, seconds }, seconds + 20));
    },
  }));
  const joined = joiners.map(({ name, firstRank, vendor, devices, probe, path, dataPath, interfaceName }) => ({
    member: { host: name, key: JOINED, firstRank, vendor, devices, link: { name: "", address: "" } },
    settings: { path, dataPath, interfaceName, gpuRamShare: window.gpuRamShare, env: window.env },
    bash: {},
    probe,
  }));
  const probes = new Map(window.probes);
  const everyone = [
    ...job.workers.map((worker) => ({ ...worker, probe: lookUp(probes, worker.member.host) })),
    ...joined,
  ];
  return { workers: joined.length > 0 ? relinked(everyone, window) : [...job.workers], peers };
}

function rulesOf({ runId }: LaunchJob, { join }: WindowJob, listedRanks: number): WindowRules {
  const roster = { host: "", path: "", ranks: range(listedRanks), local_devices: [], nccl_socket_ifname: "" };
  const { quorum, target, timeoutSeconds, capSeconds, start } = new ClusterConfig({
    controller: { host: "", path: "", join },
    workers: [roster],
  }).joinWindow();
  return { nonce: runId, quorum, target, timeoutSeconds, capSeconds, start, discovery: join.discovery === true };
}

async function awaitWorld(client: Client, { quorum, target, start, capSeconds }: WindowRules): Promise<LobbyState> {
  const said = new Set<string>();
  const sayOnce = (line: string): void => {
    if (!said.has(line)) say(line);
    said.add(line);
  };
  for (;;) {
    const state = await client.ask<LobbyState>("/window");
    const refusals = Object.entries(state.refused).map(([name, why]) => `${name} is refused: ${why}.`);
    const names = state.joiners.map(({ name }) => name).join(", ");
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
    if (state.phase === "formed") return state;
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

import type { ClusterJoin } from "../config/topology";
import { hexJson } from "./envelope";
import type { Member } from "./layout";
import { socketVariables, type RankEnvironment, type WorkerSettings, type World } from "./rank-environment";

/**
 * The variables that give a floDl binary its role. The launcher is told of no worker, so it dials none, and it admits
 * the agents that have `token`. Each agent gives its ranks their envelopes and masks.
 */
export function flodlEnvironment(
  world: World,
  member: Member,
  settings: WorkerSettings,
  token: string,
  timeouts: Pick<ClusterJoin, "join_timeout" | "max_join_timeout"> = {},
): RankEnvironment & { agent: Record<string, string>; launcher: Record<string, string> } {
  const { host, port } = world.controller;
  // floDl admits a name once.
  const name = /-\d+$/.test(member.key) ? `${member.host}-${member.key}` : member.host;
  const join = { min_rank_start: world.size, target_ranks: world.size, discovery: true, token, ...timeouts };
  const agent = {
    host: name,
    controller_host: host,
    controller_port: port,
    salt_hex: token,
    local_devices: member.devices,
    libtorch: settings.arch,
    run_id: world.runId,
    data_path: settings.dataPath,
    gpu_ram_share: settings.gpuRamShare,
  };
  const { defaults, forced } = socketVariables(member, settings);
  return {
    defaults,
    shared: { MUSTER_RUN_ID: world.runId, ...forced, ...settings.env },
    agent: { FLODL_INTERNAL_AGENT_JSON: hexJson(agent), FLODL_HOST_NAME: name },
    launcher: {
      FLODL_INTERNAL_FULL_CLUSTER_JSON: hexJson({ controller: { host, port, path: settings.path, join }, workers: [] }),
    },
  };
}

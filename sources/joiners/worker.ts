import { describeFix } from "../../config/advice";
import type { WorkerGroup } from "../../config/groups";
import { InputError } from "../../config/problems";
import { call } from "../../host/call";
import { JOINED } from "../../host/joined";
import { succeeded } from "../../host/program";
import { assignments } from "../../host/shell";
import type { Site } from "../../host/site";
import { DRIVER_SECONDS, usesGpus } from "../../plan/devices";
import { layOut, type Member } from "../../plan/layout";
import type { Box } from "./protocol";

const BARE: WorkerGroup = {
  type: JOINED,
  place: { file: "", line: 0 },
  count: 1,
  pool: [],
  balance: "cluster",
  path: "~",
  env: {},
  setup: { shell: "chia", init: [], mounts: [], activate: [], setup: [], start: [], resources: {}, teardown: [] },
};

/** @throws InputError if the box does not have the devices that it offers, or another stack holds them. */
export async function probeBox(
  site: Site,
  { name, devices, path, dataPath, interfaceName }: Box,
  { share, container, verb }: { share: boolean; container?: string; verb: "probe" | "probe_aside" },
): Promise<{ member: Member; probe: string }> {
  const gpus = usesGpus(devices);
  const workers = gpus && container ? [assignments({ key: JOINED, container })] : [];
  const settings = { gpus, share, workers, data_paths: dataPath ? [dataPath] : [], patience: DRIVER_SECONDS };
  const { stdout: probe } = succeeded(await call(site, verb, settings));
  const group = { ...BARE, type: name, devices, path, dataPath, interfaceName };
  try {
    const worker = { type: name, index: 0, host: name, key: JOINED, group, devices };
    const [member] = layOut([worker], new Map([[name, probe]])).members as [Member];
    return { member, probe };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    // They are about options, which have no file and line.
    throw new InputError(error.problems.map(({ message, fix }) => `${message}\n  fix: ${describeFix(fix)}`).join("\n"));
  }
}

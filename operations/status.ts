import * as path from "node:path";
import { needingLogin } from "../host/connections";
import { isListening } from "../host/listener-client";
import { lookAt } from "../host/look";
import { say } from "../host/narration";
import { workFolder, type Site } from "../host/site";
import { lookUp } from "../plan/collections";
import { rayAddressOf } from "../plan/nodes";
import { HEAD_KEY } from "../plan/placement";
import type { Records } from "../plan/records";
import { queuedRun, statusOf } from "../run/hosts/advance";
import { endingOf } from "../run/lifecycle/queries";
import { isOver, type RunStatus } from "../run/lifecycle/status";
import { tunnelPart } from "../run/network/parts";
import { collect } from "../run/outputs/collect-run";
import { billedIn, type Billed } from "../sources/cloud/billed";
import type { StackRecord } from "../store/record";
import { runFolder, warningsOf } from "../store/results/results";
import type { QueueTicket } from "../store/run-state";
import { readRunState } from "../store/state-file";
import { sitesOf, type Recalled } from "./stack/target";

interface NodeState {
  readonly type: string;
  readonly index: number;
  readonly host: string;
  readonly container: string | null;
  /** A node is down if it was never brought up, or if its Ray or its container has ended. */
  readonly state: "up" | "down" | "unreachable";
}

interface TunnelState {
  readonly host: string;
  readonly hub?: string;
  readonly state: string;
}

/** A stack as its hosts say it is. */
export interface StackView {
  readonly hosts: readonly { site: Site; state: "up" | "not set up" | "unreachable" | "needs a login" }[];
  readonly machines: readonly (Billed & { address: string })[];
  readonly tunnels: readonly TunnelState[];
  readonly nodes: readonly NodeState[];
  readonly run?: { id: string; state: string };
  readonly started?: RunStatus;
  /** How a run that waits in several places stands in each. */
  readonly places?: QueueTicket["standing"];
  readonly results?: string;
  readonly listener?: { address: string; up: boolean; token_file: string };
  readonly rayAddress?: string;
}

type Answers = ReadonlyMap<string, Records>;

/** It also collects a run that has ended. */
export async function observe(recalled: Recalled): Promise<StackView> {
  const { memory } = recalled;
  const { ledger, run, published } = memory;
  const joiners = run?.joiners ?? [];
  const sites = [...sitesOf(recalled), ...joiners];
  const looks = await lookAt(sites);
  const answers = new Map([...looks].map(([site, { records }]) => [site.name, records]));
  const started = ledger && run && statusOf(ledger.stack, run, looks);
  if (ledger?.results && run && started && isOver(started)) {
    const failures = await collect(ledger.stack, ledger.results, run, [...looks.keys()]);
    for (const line of [...warningsOf(ledger.results, run.id), ...failures]) say(line);
  }
  const address = memory.step("listener")?.address;
  return {
    hosts: sites.map((site) => {
      const isReady = joiners.includes(site) || answers.get(site.name)?.one("claimed") !== undefined;
      const away = needingLogin([site]).length > 0 ? "needs a login" : "unreachable";
      return { site, state: !looks.has(site) ? away : isReady ? "up" : "not set up" };
    }),
    machines: billedIn(memory).map((vm) => ({ ...vm, address: lookUp(memory.machines, vm.name).location.address })),
    tunnels: tunnelStates(memory, answers),
    nodes: nodeStates(memory, answers),
    run: started
      ? { id: started.id, state: started.state }
      : published && { id: published.run, state: unstartedState(memory, published.run) },
    started,
    places: readRunState(ledger?.stack).ticket?.standing,
    results: ledger?.results && run && runFolder(ledger.results, run.id),
    listener:
      ledger && address
        ? {
            address,
            up: await isListening(workFolder(ledger.stack)),
            token_file: path.join(workFolder(ledger.stack), "token"),
          }
        : undefined,
    rayAddress: rayAddressIn(memory),
  };
}

function unstartedState({ ledger }: StackRecord, id: string): string {
  if (queuedRun(ledger?.stack) === id) return "queued";
  const ending = endingOf(readRunState(ledger?.stack), id);
  return !ending ? "waiting" : ending.how === "stopped" ? "stopped" : "failed";
}

export function rayAddressIn(memory: StackRecord): string | undefined {
  const { host = "", stdout = "" } = memory.step("node", HEAD_KEY) ?? {};
  return rayAddressOf(host, stdout);
}

function nodeStates(memory: StackRecord, answers: Answers): NodeState[] {
  return (memory.ledger?.seats ?? []).flatMap(({ type, index, host, node: key }) => {
    if (key === undefined) return [];
    const alive = answers.get(host)?.all("alive").includes(key);
    const state = alive === undefined ? "unreachable" : alive ? "up" : "down";
    return [{ type, index, host, container: memory.containerOf({ key, host }) ?? null, state }];
  });
}

/** A tunnel that is down has lost a device, a rule, its key or its supervisor, and the next `up` repairs it. */
function tunnelStates(memory: StackRecord, answers: Answers): TunnelState[] {
  return memory.lanes.map(({ host }) => {
    const part = tunnelPart(host);
    const ends = memory.endsOf(part).map((end) => answers.get(end));
    const states = {
      down: ends.some((said) => said?.all("sound").includes(part) === false),
      reconnecting: ends.some((said) => said?.all("reconnecting").includes(part)),
      unreachable: ends.includes(undefined),
    };
    return { host, hub: memory.endsOf(part)[0], state: Object.entries(states).find(([, is]) => is)?.[0] ?? "up" };
  });
}

import { queuedRun } from "../run/hosts/advance";
import { waitsOnHost } from "../run/lifecycle/queries";
import { billedIn, type Billed } from "../sources/cloud/billed";
import { listRuns } from "../store/results/kept-runs";
import { setting, stacksElsewhere } from "../store/stack-config";
import { readRunState } from "../store/state-file";
import { Workspace } from "./pulumi/workspace";
import { reviveDaemon } from "./stack/revive";

export interface ListedStack {
  readonly stack: string;
  readonly state: string;
  readonly hosts: number;
  readonly run: { readonly id: string; readonly outcome: string } | null;
  readonly billing: readonly Billed[];
  readonly maybe_billing: readonly string[];
  readonly file: string | null;
}

/** From the state alone. It asks no host and no cloud. */
export async function listStacks(): Promise<ListedStack[]> {
  const workspace = await Workspace.open("");
  const elsewhere = stacksElsewhere();
  const memories = [...new Set([...workspace.stacks(), ...elsewhere.keys()])].map(
    (stack) => [stack, workspace.recall(stack)] as const,
  );
  for (const [, memory] of memories) await reviveDaemon(workspace, memory);
  return memories.map(([stack, memory]) => {
    const { ledger, sites, run } = memory;
    const via = elsewhere.get(stack);
    const queued = queuedRun(ledger?.stack);
    const outcome = ledger?.results && listRuns(ledger.results).find(({ id }) => id === run?.id)?.outcome;
    return {
      stack,
      state: via ? `via ${via}` : workspace.isBusy(stack) ? "changing" : ledger ? "up" : "down",
      hosts: sites.length,
      run: run
        ? { id: run.id, outcome: waitsOnHost(readRunState(ledger?.stack)) ? "queued" : (outcome ?? "started") }
        : queued
          ? { id: queued, outcome: "queued" }
          : null,
      billing: billedIn(memory),
      maybe_billing: via ? [] : workspace.unrecordedMachines(stack),
      file: setting(stack, "file") ?? null,
    };
  });
}

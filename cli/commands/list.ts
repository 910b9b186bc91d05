import { plural } from "../../config/amounts";
import { Workspace } from "../../operations/pulumi/workspace";
import { reviveDaemon } from "../../operations/stack/revive";
import { counted } from "../../plan/host-list";
import { queuedRun } from "../../run/hosts/advance";
import { billedIn, billedText } from "../../sources/cloud/billed";
import { listRuns } from "../../store/results/kept-runs";
import { setting, stacksElsewhere } from "../../store/stack-config";
import { printJson, table } from "../render/table";

/** Every stack, from the state alone. It asks no host and no cloud. */
export async function list(options: { json?: boolean }): Promise<void> {
  const workspace = await Workspace.open("");
  const elsewhere = stacksElsewhere();
  const memories = [...new Set([...workspace.stacks(), ...elsewhere.keys()])].map(
    (stack) => [stack, workspace.recall(stack)] as const,
  );
  for (const [, memory] of memories) await reviveDaemon(workspace, memory);
  const stacks = memories.map(([stack, memory]) => {
    const { ledger, sites, run } = memory;
    const via = elsewhere.get(stack);
    const queued = queuedRun(ledger?.stack);
    const outcome = ledger?.results && listRuns(ledger.results).find(({ id }) => id === run?.id)?.outcome;
    return {
      stack,
      state: via ? `via ${via}` : workspace.isBusy(stack) ? "changing" : ledger ? "up" : "down",
      hosts: sites.length,
      run: run ? { id: run.id, outcome: outcome ?? "started" } : queued ? { id: queued, outcome: "queued" } : null,
      billing: billedIn(memory),
      maybe_billing: via ? [] : workspace.unrecordedMachines(stack),
      file: setting(stack, "file") ?? null,
    };
  });
  if (options.json) {
    printJson(stacks);
    return;
  }
  if (stacks.length === 0) {
    console.log("There is no stack yet. muster init writes a file to start from.");
    return;
  }
  const rows = stacks.map(({ stack, state, hosts, run, billing, file }) => {
    const sizes = billing.map(({ cloud, size }) => `${cloud} ${size}`);
    return [stack, state, hosts, run?.outcome, counted(sizes) || undefined, file];
  });
  console.log(table(["STACK", "STATE", "HOSTS", "RUN", "BILLING", "FILE"], rows));
  const vms = stacks.flatMap(({ stack, billing }) =>
    billing.map((vm) => [stack, vm.name, vm.size, vm.state, billedText(vm)]),
  );
  if (vms.length > 0) {
    console.log(`\n${table(["STACK", "VM", "SIZE", "STATE", "BILLED"], vms)}`);
    console.log(`\nStill billed: ${plural(vms.length, "VM")}. muster down --stack NAME ends a stack's.`);
  }
  if (elsewhere.size > 0)
    console.log("\nThis machine does not know how a stack via another stands, or what it bills. muster status asks.");
  for (const { stack, maybe_billing: names } of stacks)
    if (names.length > 0) console.log(`Stack ${stack} has begun to rent ${names.join(", ")}, which may be billed too.`);
}

import { plural } from "../../config/amounts";
import { listStacks } from "../../operations/list";
import { counted } from "../../plan/host-list";
import { billedText } from "../../sources/cloud/billed";
import { stacksElsewhere } from "../../store/stack-config";
import { printJson, table } from "../render/table";

export async function list(options: { json?: boolean }): Promise<void> {
  const stacks = await listStacks();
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
  if (stacksElsewhere().size > 0)
    console.log("\nThis machine does not know how a stack via another stands, or what it bills. muster status asks.");
  for (const { stack, maybe_billing: names } of stacks)
    if (names.length > 0) console.log(`Stack ${stack} has begun to rent ${names.join(", ")}, which may be billed too.`);
}

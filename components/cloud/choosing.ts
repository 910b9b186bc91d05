import * as pulumi from "@pulumi/pulumi";
import type { Machine } from "../../config/machines";
import { UserError } from "../../config/user-error";
import { groupBy } from "../../plan/collections";
import { describeChoice, type Choice } from "../../plan/machines";
import { describeRefusal, isRuledOut, type Refusal } from "../../plan/refusals";
import { transition } from "../../run/hosts/advance";
import { describeBilled } from "../../sources/cloud/billed";
import { keptChoice } from "../../sources/cloud/rentals";
import { currentRequest, isFromCommand } from "../../store/request";
import type { Prepared } from "../shared/prepare";

// A program never learns why a create has failed. The muster command does: it runs the program again, with the
// refusals so far. Under plain pulumi, each up counts the ones before it.

function refusalsOf({ type }: Machine): Refusal[] {
  return (currentRequest().up?.refusals ?? []).filter((refusal) => refusal.type === type);
}

function triesOf({ survey }: Prepared, { name }: Machine): number {
  return isFromCommand() ? 0 : (survey.ledger.rentals?.[name]?.tries ?? 0);
}

export function isFirstTry(prepared: Prepared, machine: Machine): boolean {
  return refusalsOf(machine).length + triesOf(prepared, machine) === 0;
}

/** For a VM that is to be launched. @throws UserError once every choice has been refused. */
export function choose(prepared: Prepared, machine: Machine, choices: readonly Choice[]): Choice {
  const refusals = refusalsOf(machine);
  const open = choices.filter((choice) => !refusals.some((refusal) => isRuledOut(choice, refusal)));
  const choice = open[triesOf(prepared, machine) % open.length];
  if (choice) return choice;
  const more = machine.cloud === "aws" ? "InstanceType" : "machine_type or zone";
  const wider = choices.every(({ isSpot }) => isSpot) ? ", write spot: preferred" : "";
  const quotas = refusals.filter(({ kind }) => kind === "quota").map(describeRefusal);
  throw new UserError(
    [
      `No VM could be had for ${machine.cloud}_nodes.${machine.type}. These were refused: ${refusals.map((refusal) => describeChoice(refusal.choice)).join(", ")}.`,
      ...quotas,
      `List more choices in its ${more}${wider}, or run up again later.`,
    ].join("\n"),
  );
}

/** Tells the user, and the muster command, what is about to be launched. */
export function announceLaunches(prepared: Prepared, choices: ReadonlyMap<Machine, Choice>): void {
  const { stack, memory } = prepared;
  const launches = [...choices].filter(([machine]) => !keptChoice(machine, memory));
  if (pulumi.runtime.isDryRun()) return;
  const trying = launches.map(([{ name, cloud, type }, choice]) => [name, { cloud, type, choice }] as const);
  transition(stack, () => ({
    kind: "renting",
    launches: launches.length > 0 ? Object.fromEntries(trying) : undefined,
  }));
  for (const [what, some] of groupBy(launches, ([, choice]) => describeChoice(choice)))
    void pulumi.log.info(`Trying ${what} for ${some.map(([{ name }]) => name).join(", ")}.`);
  if (launches.every(([machine]) => triesOf(prepared, machine) === 0)) return;
  const billed = describeBilled(memory);
  const already = billed ? ` The stack is already billed for ${billed}.` : "";
  void pulumi.log.warn(
    `The last up could not launch every VM. Each up takes the next choice, and then the first again.${already}`,
  );
}

import { groupBy } from "../../plan/collections";
import { describeRefusal, isRuledOut, reasonIn, type Refusal } from "../../plan/refusals";
import { machineIn, type StackRecord } from "../../store/record";
import { readRunState } from "../../store/state-file";
import type { Events } from "../../toolchain/internals/event-log";

/** What one command has learnt from the clouds. Each `up` that it repeats is told, and takes the next choice. */
export class Search {
  readonly refusals: Refusal[] = [];

  constructor(private readonly tell: (line: string) => void) {}

  /** After an `up` that has failed. True if nothing but its choices of VMs was wrong, so that another is worth it. */
  goesOn({ errors }: Events, { ledger }: StackRecord): boolean {
    const trying = readRunState(ledger?.stack).launches ?? {};
    const found = [...groupBy(errors, ({ urn }) => urn)].flatMap(([urn, own]) => {
      // The engine follows a step's failure with errors of its own.
      if (urn === undefined) return [];
      const tried = trying[machineIn(urn) ?? ""];
      const reason = reasonIn(own.map(({ text }) => text).join("\n"));
      return [tried && reason && { ...tried, ...reason }];
    });
    const known = this.refusals.length;
    for (const refusal of found) {
      if (!refusal || this.refusals.some((old) => old.type === refusal.type && isRuledOut(refusal.choice, old)))
        continue;
      this.refusals.push(refusal);
      this.tell(describeRefusal(refusal));
    }
    return this.refusals.length > known && found.every((refusal) => refusal && refusal.kind !== "permission");
  }
}

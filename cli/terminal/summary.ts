import { groupBy } from "../../plan/collections";
import type { Change, Review } from "../../operations/pulumi/review";
import { counted, listed } from "../../plan/host-list";

// What an operation would do, for a preview and for the question before it.

function nameOf({ subject, host }: Change): string {
  return [subject, host].filter(Boolean).join(" on ");
}

/** Those to which the same happens share a line. */
function linesOf(changes: readonly Change[]): string[] {
  const byTopic = groupBy(changes, ({ topic }) => topic);
  return (["VMs", "Hosts and tunnels", "Workers", "Run"] as const).flatMap((topic) =>
    [...groupBy(byTopic.get(topic) ?? [], ({ what }) => what)].map(([what, same]) => {
      const names = same.map(nameOf).filter(Boolean);
      return `  ${names.length > 0 ? `${listed(names)}${names.length > 1 ? ": each" : ""} ` : ""}${what}.`;
    }),
  );
}

export function summaryOfUp(stack: string, { changes, warnings, billed }: Review): string {
  const spared = changes.length > 0 && changes.every(({ topic }) => topic !== "Run");
  return [
    changes.length > 0 ? `Changes to stack ${stack}:` : `No changes to stack ${stack}.`,
    ...linesOf(changes.filter(({ isAnnounced }) => !isAnnounced)),
    ...(spared ? ["  No run starts or restarts."] : []),
    ...warnings.map((text) => `warning: ${text}`),
    ...(billed.length > 0 ? [`Billed until the stack is down: ${counted(billed)}.`] : []),
  ].join("\n");
}

export function summaryOfDown(stack: string, { changes }: Review, results: string | undefined): string {
  return [
    changes.length > 0 ? `Taking stack ${stack} down:` : `Stack ${stack} has nothing to take down.`,
    ...linesOf(changes),
    ...(results ? [`Its results are copied to ${results} first.`] : []),
  ].join("\n");
}

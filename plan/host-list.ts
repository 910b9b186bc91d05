import { groupBy, inOrder } from "./collections";

const MOST_NAMED = 6;

/** The first few, and a count of the rest. */
export function listed(names: readonly string[]): string {
  const sorted = names.toSorted(inOrder);
  if (sorted.length <= MOST_NAMED) return sorted.join(", ");
  return `${sorted.slice(0, MOST_NAMED - 1).join(", ")} and ${sorted.length - MOST_NAMED + 1} more`;
}

/** As in "2 x c5.large, 1 x g5.xlarge". Empty if there are none. */
export function counted(names: readonly string[]): string {
  return [...groupBy(names, (name) => name)].map(([name, same]) => `${same.length} x ${name}`).join(", ");
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

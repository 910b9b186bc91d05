const MOST_NAMED = 6;

export const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** The first few, and a count of the rest. */
export function listed(names: readonly string[]): string {
  const sorted = names.toSorted(inOrder);
  if (sorted.length <= MOST_NAMED) return sorted.join(", ");
  return `${sorted.slice(0, MOST_NAMED - 1).join(", ")} and ${sorted.length - MOST_NAMED + 1} more`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

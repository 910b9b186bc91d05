type Cell = string | number | null | undefined;

export function table(header: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const lines = [header, ...rows.map((row) => row.map((cell) => String(cell ?? "-")))];
  const widths = header.map((_, column) =>
    lines.reduce((widest, line) => Math.max(widest, line[column]?.length ?? 0), 0),
  );
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** Those that have rows. Each is named by its header's words. */
export function tables(byHeader: Readonly<Record<string, readonly (readonly Cell[])[]>>): string[] {
  return Object.entries(byHeader).flatMap(([header, rows]) => (rows.length > 0 ? table(header.split(" "), rows) : []));
}

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

/** Ends this process when its parent has been killed, so that no step or plugin outlives its operation. */
export function exitWithParent(before?: () => void): void {
  const parent = process.ppid;
  const exit = (): never => {
    before?.();
    process.exit(1);
  };
  setInterval(() => process.ppid === parent || exit(), 250).unref();
  // The parent may have gone while this was starting. Then nobody reads what it prints.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", exit);
}

/** Ends this process when its parent has been killed, so that no step or plugin outlives its operation. */
export function exitWithParent(before?: () => void): void {
  const parent = process.ppid;
  const check = (): void => {
    if (process.ppid === parent) return;
    before?.();
    process.exit(1);
  };
  setInterval(check, 250).unref();
}

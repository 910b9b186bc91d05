import { identityOf } from "./process-identity";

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

/** Ends this process as soon as that one has ended. */
export function exitWithProcess(pid: number): void {
  const identity = identityOf(pid);
  const exit = (): never => process.exit(0);
  setInterval(() => {
    try {
      process.kill(pid, 0);
    } catch {
      exit();
    }
  }, 20);
  // One that nobody has reaped still takes signals.
  setInterval(() => identityOf(pid) === identity || exit(), 2000);
}

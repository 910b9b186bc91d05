import { InputError } from "../../config/problems";
import { EXIT, messageOf, UserError } from "../../config/user-error";

/** Runs a command, and turns a user's mistake into a message and an exit status. */
export function runToExit(command: () => Promise<unknown>): void {
  // As when the output is piped into head.
  process.stdout.on("error", (error: NodeJS.ErrnoException) =>
    process.exit(error.code === "EPIPE" ? EXIT.done : EXIT.failed),
  );
  command().catch((error: unknown) => {
    const isDiskFull = /^(ENOSPC|EDQUOT)$/.test(String((error as NodeJS.ErrnoException).code));
    if (isDiskFull) console.error(`${messageOf(error)}\nFree some space on this machine, and run the command again.`);
    else console.error(error instanceof UserError ? error.message : error);
    process.exitCode = error instanceof InputError ? EXIT.badInput : EXIT.failed;
  });
}

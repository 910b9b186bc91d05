// The program behind Pulumi's Commands and the daemon: `step NAME [ARGUMENT...]`, with its job on stdin.
import { text } from "node:stream/consumers";
import { json } from "node:stream/consumers";
import { UserError } from "./config/user-error";
import { daemon } from "./daemon/main";
import { exitWithParent } from "./host/parent";
import { cleanReturned } from "./run/steps/deletes";
import { collectForLedger } from "./run/steps/for-ledger";
import { emptyMachinesAlone } from "./run/steps/machines";
import { serveSteps } from "./run/steps/server";
import { replaceStaleSteps } from "./store/migrations/notes";
import { heedRequest } from "./store/request";

const [name = "", ...args] = process.argv.slice(2);

const job = (): Promise<never> => json(process.stdin) as Promise<never>;

async function run(): Promise<unknown> {
  heedRequest();
  if (name === "serve") return serveSteps(Number(args[0]));
  if (name === "serve-early") return serveSteps(Number(args[0]), await job());
  if (name === "daemon") return job().then(daemon);
  // It outlives a daemon that is killed.
  if (name === "clean") return job().then(cleanReturned);
  exitWithParent();
  if (name === "empty-machines") return job().then(emptyMachinesAlone);
  replaceStaleSteps(args);
  if (name === "collect") return collectForLedger(args, await text(process.stdin));
  throw new UserError("muster has been upgraded. Run this again.");
}

run().catch((error: unknown) => {
  console.log(error instanceof UserError ? error.message : error);
  process.exitCode = 1;
});

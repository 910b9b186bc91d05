// The program that a Command runs for the steps written in TypeScript: `step NAME`, with its job on stdin.
import { json, text } from "node:stream/consumers";
import { UserError } from "../config/user-error";
import { exitWithParent } from "../host/parent";
import type { StackIdentity } from "../host/site";
import { machineStep } from "./cloud/machine-step";
import { expectResults } from "./cloud/results-due";
import { daemon } from "./daemon/main";
import { instruct } from "./daemon/start";
import type { LaunchJob } from "./jobs";
import { startListener } from "./join/server/operator";
import { checkJoined } from "./network/ray-check";
import { link, linkNeighbour } from "./network/tunnels";
import { collectBeforeDelete } from "./outputs/before-delete";
import { publish } from "./publish/publish";
import { withdrawTickets } from "./queue/line";
import { launch } from "./run/launch";
import { wait } from "./run/wait";

const STEPS: Readonly<Record<string, (job: never) => Promise<unknown>>> = {
  ...{ link, neighbour: linkNeighbour, joined: checkJoined },
  ...{ publish, listen: startListener, wait, collect: collectBeforeDelete, machine: machineStep },
  launch: (job: LaunchJob) => {
    expectResults(job);
    return launch(job);
  },
  ...{ instruct, daemon, withdraw: ({ stack }: { stack: StackIdentity }) => withdrawTickets(stack) },
};

const name = process.argv[2] ?? "";
const perform = STEPS[name] as ((job: unknown) => Promise<unknown>) | undefined;
if (!perform) throw new Error(`unknown step ${name}`);
if (name !== "daemon") exitWithParent();
(name === "collect" || name === "machine" ? text(process.stdin) : json(process.stdin)).then(perform).then(
  (result) => result === undefined || console.log(JSON.stringify(result)),
  (error: unknown) => {
    console.log(error instanceof UserError ? error.message : error);
    process.exitCode = 1;
  },
);

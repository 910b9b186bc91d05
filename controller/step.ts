// The program that a Command runs for the steps written in TypeScript: `step NAME`, with its job on stdin.
import { json } from "node:stream/consumers";
import { UserError } from "../config/problems";
import { exitWithParent } from "../host/parent";
import type { JoinJob, LaunchJob, LinkJob, NeighbourJob, PublishJob, WaitJob } from "./jobs";
import { launch } from "./launch";
import { link, linkNeighbour } from "./link";
import { publish } from "./publish";
import { checkJoined } from "./ray-check";
import { wait } from "./wait";

async function perform(step: string | undefined, job: unknown): Promise<unknown> {
  if (step === "joined") return checkJoined(job as JoinJob);
  if (step === "link") return link(job as LinkJob);
  if (step === "neighbour") return linkNeighbour(job as NeighbourJob);
  if (step === "publish") return publish(job as PublishJob);
  if (step === "launch") return launch(job as LaunchJob);
  if (step === "wait") return wait(job as WaitJob);
  throw new Error(`unknown step ${String(step)}`);
}

exitWithParent();
json(process.stdin)
  .then((job) => perform(process.argv[2], job))
  .then(
    (result) => console.log(JSON.stringify(result)),
    (error: unknown) => {
      console.log(error instanceof UserError ? error.message : error);
      process.exitCode = 1;
    },
  );

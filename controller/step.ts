// The program that a Command runs for the steps written in TypeScript: `step NAME`, with its job on stdin.
import { json } from "node:stream/consumers";
import { UserError } from "../config/problems";
import { exitWithParent } from "../host/parent";
import { HELPERS } from "./helper";
import { launch } from "./launch";
import { link, linkNeighbour } from "./link";
import { serve } from "./listener";
import { startListener } from "./operator";
import { publish } from "./publish";
import { checkJoined } from "./ray-check";
import { wait } from "./wait";
import { watch } from "./watcher";

const STEPS: Readonly<Record<string, (job: never) => Promise<unknown>>> = {
  link,
  neighbour: linkNeighbour,
  joined: checkJoined,
  publish,
  listen: startListener,
  launch,
  wait,
  listener: serve,
  watcher: watch,
};

const name = process.argv[2] ?? "";
const perform = STEPS[name];
if (!perform) throw new Error(`unknown step ${name}`);
if (!HELPERS.some((helper) => helper === name)) exitWithParent();
json(process.stdin)
  .then((job) => perform(job as never))
  .then(
    (result) => console.log(JSON.stringify(result)),
    (error: unknown) => {
      console.log(error instanceof UserError ? error.message : error);
      process.exitCode = 1;
    },
  );

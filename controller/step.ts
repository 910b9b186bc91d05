// The program that a Command runs for the steps written in TypeScript: `step NAME`, with its job on stdin.
import { createRequire } from "node:module";
import { json, text } from "node:stream/consumers";
import { UserError } from "../config/user-error";
import { exitWithParent } from "../host/parent";
import { HELPERS } from "./daemon/helper";

/** Each step's module and function. Only the one that runs is loaded, since an `up` starts many. */
const STEPS: Readonly<Record<string, readonly [string, string]>> = {
  link: ["./network/tunnels", "link"],
  neighbour: ["./network/tunnels", "linkNeighbour"],
  joined: ["./network/ray-check", "checkJoined"],
  publish: ["./publish/publish", "publish"],
  listen: ["./join/server/operator", "startListener"],
  launch: ["./run/launch", "launch"],
  wait: ["./run/wait", "wait"],
  collect: ["./outputs/before-delete", "collectBeforeDelete"],
  listener: ["./join/server/listener", "serve"],
  watcher: ["./daemon/watcher", "watch"],
};

const name = process.argv[2] ?? "";
const [file, exported = ""] = STEPS[name] ?? [];
const perform =
  file && (createRequire(__filename)(file) as Record<string, (job: unknown) => Promise<unknown>>)[exported];
if (!perform) throw new Error(`unknown step ${name}`);
if (!HELPERS.some((helper) => helper === name)) exitWithParent();
(name === "collect" ? text(process.stdin) : json(process.stdin)).then(perform).then(
  (result) => result === undefined || console.log(JSON.stringify(result)),
  (error: unknown) => {
    console.log(error instanceof UserError ? error.message : error);
    process.exitCode = 1;
  },
);

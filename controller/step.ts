// The program that a Command runs for the steps written in TypeScript: `step NAME`, with its job on stdin.
import { createRequire } from "node:module";
import { json, text } from "node:stream/consumers";
import { UserError } from "../config/problems";
import { exitWithParent } from "../host/parent";
import { HELPERS } from "./helper";

/** Each step's module and function. Only the one that runs is loaded, since an `up` starts many. */
const STEPS: Readonly<Record<string, readonly [string, string]>> = {
  link: ["./link", "link"],
  neighbour: ["./link", "linkNeighbour"],
  joined: ["./ray-check", "checkJoined"],
  publish: ["./publish", "publish"],
  listen: ["./operator", "startListener"],
  launch: ["./launch", "launch"],
  wait: ["./wait", "wait"],
  collect: ["./outputs/before-delete", "collectBeforeDelete"],
  listener: ["./listener", "serve"],
  watcher: ["./watcher", "watch"],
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

import { workerKit } from "../../host/kit";
import { assignments } from "../../host/shell";
import { run } from "./process";

/** Runs a line of the hosts' scripts on this machine, for a function that is no verb. */
export function withKit(line, variables = {}) {
  return run("bash", ["--norc", "-s"], { input: `${workerKit().text}\n${assignments(variables)}\n${line}` });
}

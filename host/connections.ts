import { spawn } from "node:child_process";
import { connect } from "node:net";
import { reaching } from "./kit";
import { words } from "./shell";
import { isHere, siteCommand, socketOf, type Site } from "./site";

/**
 * A shared connection closes after two idle minutes (see kit.ts), which a long build elsewhere would outlast.
 * A visit to its socket starts that count again. They go on for as long as this process does.
 */
export function keepConnections(sites: readonly Site[]): void {
  const visit = (site: Site): void => {
    const file = socketOf(site);
    if (!file) return;
    const socket = connect(file).unref();
    socket.on("data", () => socket.end()).on("error", () => undefined);
  };
  setInterval(() => sites.forEach(visit), 45_000).unref();
}

// More would only take the cores from Pulumi.
const MOST_EARLY = 16;

/** Logs in while Pulumi starts, which takes about as long. Whoever needs a connection still sees to it, and reports a failure. */
export function logInEarly(sites: readonly Site[]): void {
  const some = sites.filter((site) => !isHere(site)).slice(0, MOST_EARLY);
  if (some.length === 0) return;
  const text = `${reaching()}\ncaller_pid=${process.pid}\nlog_in_early ${words(some.map(siteCommand))} </dev/null`;
  const child = spawn("bash", ["--norc", "-pc", 'eval "$(cat)"'], { stdio: ["pipe", "ignore", "ignore"] });
  child
    .on("error", () => undefined)
    .stdin.on("error", () => undefined)
    .end(text);
  child.unref();
}

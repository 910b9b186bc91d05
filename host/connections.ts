import * as fs from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { monotonic } from "./clock";
import { here } from "./here";
import { Joined, located } from "./joined";
import { say } from "./narration";
import type { Ending } from "./program";
import { ShellSession, STATUS } from "./shell-session";
import { isHere, type Site } from "./site";
import { isRefusal, socketOf, Ssh } from "./ssh";
import type { Download, DownloadResult, Terminal, Transport, Upload } from "./transport";

// This process's connections to hosts, and the shells that are open on them.

export function terminalOf(site: Site): Transport & Terminal {
  return isHere(site) ? here : new Ssh(site);
}

function transportOf(site: Site): Transport {
  return site.listener === undefined ? terminalOf(site) : new Joined(site, site.listener);
}

/** By route, those that have nothing to do. */
const idle = new Map<string, Map<ShellSession, NodeJS.Timeout>>();
/** By route, the early logins that are under way. */
const opening = new Map<string, Promise<unknown>>();
/** By route, when it was last disconnected. A shell from before then has the old login. */
const disconnectedAt = new Map<string, number>();
let keepsShells = false;
/** Hosts' names and sites' ids. */
const givenUp = new Set<string>();

const routeOf = (site: Site): string => JSON.stringify([site.id, site.folder, site.ssh]);

/** For a process that lasts as long as one operation. */
export function keepShells(): void {
  keepsShells = true;
}

/** From now on, these fail at once. */
export function giveUpOn(namesAndIds: readonly string[]): void {
  for (const each of namesAndIds) givenUp.add(each);
}

export function tryAgain({ name, id }: Site): void {
  givenUp.delete(name);
  givenUp.delete(id);
}

/** One that has been used before. Its host may have gone since. */
export function takeIdleShell(site: Site): ShellSession | undefined {
  const shells = idle.get(routeOf(site)) ?? new Map<never, never>();
  for (const [shell, timer] of shells) {
    shells.delete(shell);
    clearTimeout(timer);
    shell.setIdle(false);
    if (shell.isOpen) return shell;
  }
  return undefined;
}

export function putBack(site: Site, shell: ShellSession): void {
  if (shell.openedAt < (disconnectedAt.get(routeOf(site)) ?? 0)) shell.close();
  if (!shell.isOpen) return;
  const shells = idle.get(routeOf(site)) ?? new Map<ShellSession, NodeJS.Timeout>();
  const close = (): void => {
    shells.delete(shell);
    shell.close();
  };
  idle.set(routeOf(site), shells.set(shell, setTimeout(close, keepsShells ? 2 ** 31 - 1 : 2000).unref()));
  shell.setIdle(true);
}

/** In milliseconds. Many logins through one jump host take some seconds, and a second one would only add to them. */
const FOR_EARLY_LOGIN = 10_000;

export async function openShell(site: Site): Promise<ShellSession | Ending> {
  if (givenUp.has(site.name) || givenUp.has(site.id))
    return { status: STATUS.unreachable, stdout: "", stderr: `${site.name} has been given up.` };
  const early = opening.get(routeOf(site));
  // The early login does not keep this process alive, so the timer must, and for no longer.
  const timer = new AbortController();
  if (early) await Promise.race([early, sleep(FOR_EARLY_LOGIN, undefined, timer)]).finally(() => timer.abort());
  const opened = (early && takeIdleShell(site)) ?? (await transportOf(site).openShell());
  return opened instanceof ShellSession ? opened : explained(site, opened, 60);
}

/** With a sentence on why a host has not come to an answer. */
export function explained({ name, listener }: Site, ending: Ending, seconds: number): Ending {
  const reasons: Record<number, string | undefined> = {
    [STATUS.outOfTime]: `${name} did not answer within ${seconds} s.`,
    [STATUS.unreachable]: `${name} could not be reached. Check that ${listener ? "muster join runs there" : "ssh logs in there with no prompt"}.`,
    [STATUS.neverBegan]: `The login on ${name} did not run muster's script. Does ~/.bashrc there run exec, exit or read?`,
  };
  const why =
    isRefusal(ending) && /password|keyboard-interactive|no login is open/.test(ending.stderr)
      ? `${name} could not be reached without a login. Type this command at a terminal, where ssh can ask for it, or first open a shared connection there with ssh.`
      : reasons[ending.status];
  return why ? { ...ending, stdout: "", stderr: `${ending.stderr}\n${why}`.trim() } : ending;
}

/** Opens the shared connection, unless this process has it open. The result is the failure. */
export async function logIn(site: Site): Promise<Ending | undefined> {
  const shell = takeIdleShell(site) ?? (await openShell(site));
  if (!(shell instanceof ShellSession)) return shell;
  putBack(site, shell);
  return undefined;
}

/** Of these, the hosts that have turned this process away until a person has logged in. */
export function needingLogin(sites: readonly Site[]): Site[] {
  return sites.filter((site) => !isHere(site) && site.listener === undefined && new Ssh(site).needsLogin);
}

const asked = new Set<string>();
const FOR_REFUSAL = 8000;

/** On a terminal, lets ssh ask for whatever these hosts want beside a key, once for each. Nothing else may be using the terminal. */
export async function logInAtTerminal(sites: readonly Site[]): Promise<void> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return;
  const isClosed = (site: Site): boolean =>
    !isHere(site) && !fs.existsSync(socketOf(site) ?? "") && !asked.has(site.ssh.join());
  const limit = pLimit(MOST_EARLY);
  const refusing = new Set<Site>();
  const tryKey = async (site: Site): Promise<void> => {
    const opened = await new Ssh(site).openShell(true);
    if (opened instanceof ShellSession) putBack(site, opened);
    else if (isRefusal(opened)) refusing.add(site);
  };
  // A host that is off must not hold the command up twice.
  const timer = new AbortController();
  const tries = Promise.all(sites.filter(isClosed).map((site) => limit(tryKey, site)));
  await Promise.race([tries, sleep(FOR_REFUSAL, undefined, timer)]).finally(() => timer.abort());
  for (const site of sites.filter((each) => refusing.has(each))) {
    if (!isClosed(site)) continue;
    asked.add(site.ssh.join());
    say(`Logging in to ${site.name}`);
    await new Ssh(site).askForLogin();
  }
}

/** The next call logs in again. With `force`, other processes lose the connection too. */
export async function disconnect(site: Site, force: boolean): Promise<void> {
  await transportOf(site).disconnect(force);
  disconnectedAt.set(routeOf(site), monotonic());
  for (let shell; (shell = takeIdleShell(site));) shell.close();
}

export async function upload(stored: Site, job: Upload): Promise<Ending> {
  const site = located(stored);
  return (await logIn(site)) ?? transportOf(site).upload(job);
}

export async function download(stored: Site, job: Download): Promise<DownloadResult> {
  const site = located(stored);
  fs.mkdirSync(job.into, { recursive: true, mode: 0o700 });
  const failure = await logIn(site);
  return failure ? { isBroken: true, error: failure.stderr.replaceAll("\n", " / ") } : transportOf(site).download(job);
}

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
  const isWorthIt = (site: Site): boolean => keepsShells || (!isHere(site) && !fs.existsSync(socketOf(site) ?? ""));
  for (const site of sites.filter(isWorthIt).slice(0, MOST_EARLY)) {
    const opened = transportOf(site)
      .openShell(true)
      .then((shell) => shell instanceof ShellSession && putBack(site, shell));
    opening.set(
      routeOf(site),
      opened.catch(() => undefined).finally(() => opening.delete(routeOf(site))),
    );
  }
}

import { spawn, type ChildProcess, type StdioOptions } from "node:child_process";
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "./clock";
import { SEALED_BASH, SSH } from "./kit";
import { lockWithin } from "./lock";
import { askPerson, noteLogin, openedByPerson, wantsPerson } from "./logins";
import { runProgram, runProgramSync, type Ending } from "./program";
import { Rsync } from "./rsync";
import { quote } from "./shell";
import { ShellSession, STATUS } from "./shell-session";
import type { Site } from "./site";
import {
  environmentWithout,
  type Download,
  type DownloadResult,
  type Terminal,
  type Transport,
  type Upload,
} from "./transport";

// A busy sshd or jump host drops some handshakes, so those are tried again after so many seconds.
const PAUSES = [1, 2, 3, 5, 8];
const DROPPED = /kex_|Connection (closed|reset)/;
const SLOW = /during banner|Connection to .* timed out/;
const LOGIN_SECONDS = 60;
/** How long to wait for another process that is logging in, in milliseconds. An early login keeps nobody waiting. */
const FOR_ANOTHER = { needed: 2000, early: 10_000 };

const NEEDS_LOGIN = "Permission denied (no login is open).";
/** By sites' ids, when each last refused this process. */
const refusedAt = new Map<string, number>();
const BETWEEN_KNOCKS = 300_000;

const isLink = (file: string): boolean => fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink() === true;

export function isRefusal({ stderr }: Ending): boolean {
  return stderr.includes("Permission denied (");
}

const KEY_ALONE = "-oIdentitiesOnly=yes";
const OWN_CONNECTION = ["-oBatchMode=yes", "-S", "none"];

/** A ProxyCommand may read the user's variables, and the shared connection outlives the operation. */
const environment = (): NodeJS.ProcessEnv => environmentWithout(/^muster_/);

/**
 * Of the site's shared connection. A Mac allows only a short path, so it is in /tmp. Whoever could put a socket in the
 * folder would be sent every secret, so there is none unless that is a real folder of this user's, closed to all others.
 */
export function socketOf({ id }: Site): string | undefined {
  const folder = socketsFolder();
  const found = fs.lstatSync(folder, { throwIfNoEntry: false });
  const isOurs = found?.isDirectory() && found.uid === process.getuid?.() && (found.mode & 0o777) === 0o700;
  return isOurs ? `${folder}/${id}` : undefined;
}

const socketsFolder = (): string => `/tmp/muster-${String(process.getuid?.())}`;

/** The system's ssh, with one shared connection. */
export class Ssh implements Transport, Terminal {
  constructor(private readonly site: Site) {}

  private get namesKey(): boolean {
    return this.site.ssh.some((word) => word === "-i" || word.startsWith("-oIdentityFile"));
  }

  private get isConnected(): boolean {
    const socket = socketOf(this.site);
    return socket !== undefined && fs.existsSync(socket);
  }

  private get route(): string[] {
    return [...SSH.shared, "-S", socketOf(this.site) ?? "none", ...this.site.ssh];
  }

  /** With exec, no EXIT trap of the login's adds to the reply or changes its status. */
  private shellArguments(options: readonly string[] = []): string[] {
    return [...this.route, ...options, ...SSH.call, "exec", ...SEALED_BASH];
  }

  /** By which the host's release knows a shell that a cut link has left there. See stop_other_shells. */
  private get shellMark(): string {
    return quote(`MUSTER_SHELL=${this.site.folder.split("/").slice(-2).join("/")}/`);
  }

  async openShell(isEarly = false): Promise<ShellSession | Ending> {
    if (!fs.lstatSync(socketsFolder(), { throwIfNoEntry: false }))
      fs.mkdirSync(socketsFolder(), { recursive: true, mode: 0o700 });
    const socket = socketOf(this.site);
    if (!socket) {
      const stderr = `${socketsFolder()} is not a folder that is yours alone, so muster will not connect through it. Remove it, or have root do so.`;
      return { status: STATUS.unreachable, stdout: "", stderr };
    }
    // A full /tmp has no room for the lock, and each call then logs in for itself.
    const release = this.isConnected
      ? undefined
      : await lockWithin(socket, FOR_ANOTHER[isEarly ? "early" : "needed"]).catch(() => undefined);
    return this.logIn(socket, isEarly).finally(release);
  }

  /** A connection that a person has opened is only for a host that refuses the key, since it may hang or lack a new group. */
  private async logIn(socket: string, isEarly: boolean): Promise<ShellSession | Ending> {
    if (this.isConnected || (wantsPerson(this.site) && (await this.borrow(socket)))) return this.dial(isEarly);
    if (await this.stillRefuses()) return { status: STATUS.unreachable, stdout: "", stderr: NEEDS_LOGIN };
    if (isLink(socket) && !fs.existsSync(socket)) fs.rmSync(socket, { force: true });
    const opened = await this.dial(isEarly);
    if (opened instanceof ShellSession) noteLogin(this.site, isLink(socket));
    if (opened instanceof ShellSession || !isRefusal(opened)) return opened;
    if (await this.borrow(socket)) return this.dial(isEarly);
    if (wantsPerson(this.site)) refusedAt.set(this.site.id, monotonic());
    return opened;
  }

  /** A link in the place of our socket leads every call through theirs. False if there is none. */
  private async borrow(socket: string): Promise<boolean> {
    const theirs = await openedByPerson(this.site, socketsFolder());
    if (!theirs) return false;
    noteLogin(this.site, true);
    refusedAt.delete(this.site.id);
    const draft = `${socket}.${process.pid}`;
    fs.symlinkSync(theirs, draft);
    fs.renameSync(draft, socket);
    return true;
  }

  /** It offers no key again, since a host may lock an account for that, and only sees now and then that the host is there. */
  private async stillRefuses(): Promise<boolean> {
    const since = refusedAt.get(this.site.id);
    if (since === undefined || monotonic() - since < BETWEEN_KNOCKS) return since !== undefined;
    refusedAt.set(this.site.id, monotonic());
    const knock = [...OWN_CONNECTION, "-oPreferredAuthentications=none", ...this.site.ssh, ...SSH.call, "true"];
    return isRefusal(await runProgram("ssh", knock, { env: environment() })) || !refusedAt.delete(this.site.id);
  }

  /** It has refused this process, and takes a person to log in. */
  get needsLogin(): boolean {
    return refusedAt.has(this.site.id) && !this.isConnected;
  }

  async askForLogin(): Promise<void> {
    await askPerson(this.site, socketsFolder(), environment());
    const socket = socketOf(this.site);
    if (socket) await this.borrow(socket);
  }

  private async dial(isEarly: boolean): Promise<ShellSession | Ending> {
    // ssh offers the agent's keys ahead of a named one, and may use up sshd's patience, so that one first goes alone.
    const options = new Set(this.namesKey ? [KEY_ALONE] : []);
    const patient = "-oConnectTimeout=40";
    for (let tries = 0; ; tries++) {
      const shell = new ShellSession(
        spawn("ssh", [...this.shellArguments([...options]), this.shellMark], { env: environment() }),
      );
      shell.setIdle(isEarly);
      const ending = await shell.run({ line: ":", seconds: LOGIN_SECONDS });
      if (ending.status === 0) return shell;
      const pause = PAUSES[tries];
      if (ending.status !== STATUS.unreachable || pause === undefined || isEarly) return ending;
      if (ending.stderr.includes("Permission denied") && options.delete(KEY_ALONE)) continue;
      // One that is only slow gets a single longer try, since a dead host behind a jump host looks the same.
      if (SLOW.test(ending.stderr) && !options.has(patient)) options.add(patient);
      else if (!DROPPED.test(ending.stderr)) return ending;
      await sleep((pause + Math.random()) * 1000);
    }
  }

  upload(job: Upload): Promise<Ending> {
    return new Rsync(["ssh", ...this.shellArguments()], environment()).upload(job);
  }

  download(job: Download): Promise<DownloadResult> {
    return new Rsync(["ssh", ...this.shellArguments()], environment()).download(job);
  }

  attach(script: string, hasTerminal: boolean, stdio: StdioOptions): ChildProcess {
    const options = [
      hasTerminal ? "-t" : "-T",
      "-oClearAllForwardings=yes",
      "-oRemoteCommand=none",
      "-oLogLevel=ERROR",
    ];
    const command = ["exec", "bash", "--norc", "-p", script];
    return spawn("ssh", [...this.route, ...options, ...command], { env: environment(), stdio });
  }

  /** On a connection of its own, since a shared one would keep the port after we have gone. */
  forward(local: number, address: string, stdio: StdioOptions): ChildProcess {
    const own = wantsPerson(this.site) ? ["-S", "none"] : OWN_CONNECTION;
    const route = [...own, ...this.site.ssh, "-oRemoteCommand=none", "-oConnectTimeout=10"];
    const takesKeyAlone =
      this.namesKey &&
      own === OWN_CONNECTION &&
      runProgramSync("ssh", [...route, KEY_ALONE, "-n", "true"]).status === 0;
    const options = ["-oExitOnForwardFailure=yes", "-oLogLevel=ERROR", "-oServerAliveInterval=5"];
    const args = [
      ...route,
      ...(takesKeyAlone ? [KEY_ALONE] : []),
      ...options,
      "-N",
      "-L",
      `127.0.0.1:${local}:${address}`,
    ];
    return spawn("ssh", args, { env: environment(), stdio });
  }

  async disconnect(force: boolean): Promise<void> {
    const socket = socketOf(this.site);
    if (socket && isLink(socket)) fs.rmSync(socket, { force: true });
    else if (this.isConnected) await runProgram("ssh", [...this.route, "-O", force ? "exit" : "stop"]);
  }
}

// Nobody can dial a joiner, so it is reached through the listener that it has dialled. The site that is stored for it is
// a folder on this machine, its mirror. That says where its own folder is, and answers for its run once it has left.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { stepProgram } from "./kit";
import { unlessGone } from "./paths";
import type { Ending } from "./program";
import { Rsync } from "./rsync";
import { ShellSession, STATUS } from "./shell-session";
import type { Site } from "./site";
import type { Download, DownloadResult, Transport, Upload } from "./transport";

/** The key of a joiner's one worker. */
export const JOINED = "joined";

export function mirrorSite(work: string, name: string): Site {
  const folder = path.relative(homedir(), path.join(work, JOINED, name));
  return { name, id: `${JOINED}-${name}`, folder, here: "*", ssh: [] };
}

export function inMirror({ folder }: Site, ...names: string[]): string {
  return path.join(homedir(), folder, ...names);
}

export function noted(mirror: Site, name: "current" | "folder"): string | undefined {
  return unlessGone(() => fs.readFileSync(inMirror(mirror, name), "utf8").trim());
}

/** Of the joiners in the last run that was started. */
export function mirrorsIn(work: string): Site[] {
  const names = unlessGone(() => fs.readdirSync(path.join(work, JOINED))) ?? [];
  return names.map((name) => mirrorSite(work, name)).filter((mirror) => noted(mirror, "current"));
}

const isMirror = ({ id }: Site): boolean => id.startsWith(`${JOINED}-`);

/** The run after which this joiner has left. Undefined for any other host. */
export function runLeftAfter(site: Site): string | undefined {
  const run = isMirror(site) ? noted(site, "current") : undefined;
  return run && fs.existsSync(inMirror(site, "runs", run, JOINED, "over")) ? run : undefined;
}

/** The joiner itself. */
export function joinerOf(mirror: Site): Site {
  return { ...mirror, folder: noted(mirror, "folder") ?? "", here: "", listener: inMirror(mirror, "../..") };
}

/** Whoever answers for a stored site just now. */
export function located(site: Site): Site {
  return isMirror(site) && site.listener === undefined && !runLeftAfter(site) ? joinerOf(site) : site;
}

export class Joined implements Transport {
  private readonly command: [string, ...string[]];

  constructor(
    private readonly site: Site,
    work: string,
  ) {
    this.command = [...stepProgram("host/joined-shell"), work, site.name];
  }

  async openShell(): Promise<ShellSession | Ending> {
    if (!this.site.folder) return { status: STATUS.unreachable, stdout: "", stderr: "" };
    const shell = new ShellSession(spawn(this.command[0], this.command.slice(1)));
    const ending = await shell.run({ line: ":", seconds: 60 });
    return ending.status === 0 ? shell : ending;
  }

  upload(job: Upload): Promise<Ending> {
    return new Rsync(this.command, process.env).upload(job);
  }

  download(job: Download): Promise<DownloadResult> {
    return new Rsync(this.command, process.env).download(job);
  }

  /** Each shell has a connection of its own. */
  disconnect(): Promise<void> {
    return Promise.resolve();
  }
}

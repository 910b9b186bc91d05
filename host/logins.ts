// Hosts that want a password or a second factor. Such a host is reached through a connection that a person has opened: the
// user's own, or one that a command has asked for at the terminal. muster closes neither.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { digest } from "../plan/names";
import { dataFolder } from "./folders";
import { runProgram } from "./program";
import type { Site } from "./site";

// It outlasts a working day, and a link that is gone for some minutes.
const LASTING = ["-oControlMaster=yes", "-oControlPersist=12h", "-oServerAliveInterval=30", "-oServerAliveCountMax=10"];

/** It serves every stack that logs in there. */
const loginSocket = (site: Site, sockets: string): string => `${sockets}/login-${digest(site.ssh, 12)}`;
const markOf = (site: Site): string => path.join(dataFolder(), "logins", digest(site.ssh, 12));

/** The host has last been reached through a connection that a person had opened. */
export function wantsPerson(site: Site): boolean {
  return fs.existsSync(markOf(site));
}

export function noteLogin(site: Site, isByPerson: boolean): void {
  if (isByPerson === wantsPerson(site)) return;
  if (!isByPerson) return fs.rmSync(markOf(site), { force: true });
  fs.mkdirSync(path.dirname(markOf(site)), { recursive: true, mode: 0o700 });
  fs.writeFileSync(markOf(site), "");
}

/** The socket of such a connection, if one is open. */
export async function openedByPerson(site: Site, sockets: string): Promise<string | undefined> {
  const configured = /^controlpath (.*)$/m.exec((await runProgram("ssh", ["-G", ...site.ssh])).stdout)?.[1];
  for (const socket of [configured, loginSocket(site, sockets)]) {
    const stats = socket === undefined ? undefined : fs.statSync(socket, { throwIfNoEntry: false });
    if (!socket || !stats?.isSocket() || stats.uid !== process.getuid?.()) continue;
    if ((await runProgram("ssh", ["-S", socket.replaceAll("%", "%%"), "-O", "check", ...site.ssh])).status === 0)
      return path.resolve(socket);
  }
  return undefined;
}

/** Lets ssh ask at the terminal. The connection has a session of its own once it is made, so it outlasts this command. */
export async function askPerson(site: Site, sockets: string, env: NodeJS.ProcessEnv): Promise<void> {
  const socket = loginSocket(site, sockets);
  fs.rmSync(socket, { force: true });
  const plain = ["-T", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oStrictHostKeyChecking=accept-new"];
  // ssh asks on the terminal itself, and writes a second factor's instructions to stderr.
  await once(
    spawn("ssh", [...LASTING, "-S", socket, ...site.ssh, ...plain, "true"], {
      env,
      stdio: ["ignore", "ignore", "inherit"],
    }),
    "exit",
  );
}

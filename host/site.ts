import { randomBytes } from "node:crypto";
import { homedir, hostname, networkInterfaces, userInfo } from "node:os";
import * as path from "node:path";
import type { Login } from "../config/model";
import { digest, slug } from "../plan/names";
import { quote, words } from "./shell";

/** A stack, and the random id that tells it from any other of the same name. */
export interface StackIdentity {
  readonly name: string;
  readonly id: string;
}

export function newIdentity(name: string, id = randomBytes(6).toString("hex")): StackIdentity {
  return { name, id };
}

/** A stack's foothold on one host: how to get there, and the folder that is ours. */
export interface Site {
  readonly name: string;
  /** Changes with the folder or the route, and names the shared ssh connection. */
  readonly id: string;
  /** Absolute, or relative to the home folder. */
  readonly folder: string;
  /** The name of the machine on which this host needs no ssh: `*` for any, or empty for none. */
  readonly here: string;
  readonly ssh: readonly string[];
  /** What each `path` with a variable has come to on this host. It is asked once, so that the stack's folder stays found. */
  readonly roots?: Readonly<Record<string, string>>;
  /** For a joiner, the work folder of the stack whose listener it has dialled. It is never stored. */
  readonly listener?: string;
}

/** The only folder under `root` that the stack writes to. */
export function baseFolder(root: string, stack: StackIdentity, host: string): string {
  const folder = path.posix.join(root.replace(/^~(\/|$)/, "./"), ".muster", slug(stack.name), host, stack.id);
  return folder.startsWith("-") ? `./${folder}` : folder;
}

/** A site that has moved has an id of its own at the end of its folder. */
export function identityAt(stack: StackIdentity, site: Site): StackIdentity {
  return { name: stack.name, id: path.posix.basename(site.folder) };
}

export function rootOn({ roots }: Pick<Site, "roots">, root: string): string {
  return roots?.[root] ?? root;
}

/** The folder of a worker on this site whose `path` is `root`. */
export function baseAt(stack: StackIdentity, site: Site, root: string): string {
  return baseFolder(rootOn(site, root), identityAt(stack, site), slug(site.name));
}

export function siteOf(stack: StackIdentity, name: string, login: Login, root: string): Site {
  return siteIn(baseFolder(root, stack, slug(name)), name, login);
}

export function siteIn(folder: string, name: string, login: Login): Site {
  const ssh = [...sshOptions(login), login.target];
  return { name, id: digest([folder, ssh], 12), folder, here: machineOf(login), ssh };
}

/** Options come before muster's defaults on ssh's command line, and so win over them. */
export function sshOptions({ user, port, identityFile, options, forwardAgent, via }: Omit<Login, "target">): string[] {
  return [
    ...(user ? ["-l", user] : []),
    ...(port ? ["-p", String(port)] : []),
    ...(identityFile ? keyOption(identityFile) : []),
    ...options.map((option) => `-o${option}`),
    ...(forwardAgent ? ["-oForwardAgent=yes"] : []),
    ...(via ? [`-oProxyCommand=${jumpThrough(via)}`] : []),
  ];
}

/** ProxyJump would not pass on the key, nor BatchMode. */
function jumpThrough(via: Login): string {
  const ssh = ["ssh", ...sshOptions(via), "-oBatchMode=yes", "-oStrictHostKeyChecking=accept-new"];
  return `${words(ssh).replaceAll("%", "%%")} -W '[%h]:%p' ${quote(via.target)}`;
}

/** ssh expands `%` in a key's path, and looks for what follows -i before it has done so. */
function keyOption(file: string): string[] {
  if (!file.includes("%")) return ["-i", file];
  return [`-oIdentityFile="${file.replaceAll("%", "%%").replace(/["\\]/g, "\\$&")}"`];
}

// No host's slug starts with a dot.
export const CONTROLLER = ".controller";

/** The controller's own site, which holds the published tree and the build gate. */
export function controllerSite(stack: StackIdentity): Site {
  return { name: "the controller", id: "controller", folder: baseFolder("~", stack, CONTROLLER), here: "*", ssh: [] };
}

export function workFolder(stack: StackIdentity): string {
  return path.join(homedir(), controllerSite(stack).folder);
}

/** It is this machine, and is reached without ssh. */
export function isHere({ here }: Site): boolean {
  return here === "*" || here === hostname();
}

/** The line of bash that chooses this site; see reach.sh. */
export function siteCommand({ id, folder, here, ssh }: Site): string {
  return `site ${words([id, folder, here, ...ssh])}`;
}

function machineOf({ target, user, port, options, via }: Login): string {
  if (port !== undefined || options.length > 0 || via || (user !== undefined && user !== userInfo().username))
    return "";
  if (["localhost", "127.0.0.1", "::1"].includes(target)) return "*";
  return ownNames().has(target.toLowerCase()) ? hostname() : "";
}

let names: Set<string> | undefined;

function ownNames(): Set<string> {
  const addresses = (): string[] =>
    Object.values(networkInterfaces()).flatMap((list) => list?.map((link) => link.address) ?? []);
  return (names ??= new Set([hostname().toLowerCase(), hostname().toLowerCase().replace(/\..*/, ""), ...addresses()]));
}

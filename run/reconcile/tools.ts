import which from "which";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { isHere, siteIn, type Site } from "../../host/site";
import { mountsIn, windowOf, type Plan } from "../../plan/plan";
import { mountOptions } from "./mounts";

/** The programs that this machine needs beside Node and bash, and what for. */
export type Needs = Partial<Record<"ssh" | "rsync" | "git", string>>;

const INSTALLERS = [
  { program: "apt-get", command: "sudo apt-get install", ssh: "openssh-client" },
  { program: "dnf", command: "sudo dnf install", ssh: "openssh-clients" },
  { program: "yum", command: "sudo yum install", ssh: "openssh-clients" },
  { program: "zypper", command: "sudo zypper install", ssh: "openssh-clients" },
  { program: "pacman", command: "sudo pacman -S", ssh: "openssh" },
  { program: "apk", command: "sudo apk add", ssh: "openssh-client" },
  { program: "brew", command: "brew install", ssh: "openssh" },
] as const;

export function needsOfFile(model: ClusterModel, plan: Plan): Needs {
  const remote = plan.hosts
    .filter(({ name, login }) => model.machines.has(name) || !isHere(siteIn("", name, login)))
    .map(({ name }) => name);
  const [far] = remote;
  const farRank = model.publish && plan.rankWorkers.find(({ host }) => remote.includes(host))?.host;
  const mounts = mountsIn(model, plan).length > 0;
  const source = model.publish?.source.kind;
  return {
    ...(source === "git" && { git: "to fetch publish.source" }),
    ...(source === "rsync" && { ssh: "to fetch publish.source", rsync: "to fetch publish.source" }),
    ...(windowOf(model)?.discovery && { rsync: "to copy to and from joiners" }),
    ...(mounts && mountOptions(model).length > 0 && { rsync: "for rsync_exclude and rsync_filter" }),
    ...(mounts && far && { rsync: `to copy file_mounts to ${far}` }),
    ...(farRank && { rsync: `to copy the source to ${farRank}` }),
    ...(far && { ssh: `to reach ${far}` }),
  };
}

/** For a stack that is up. `copies` if results are to be fetched from it. */
export function needsOfSites(sites: readonly Site[], copies: boolean): Needs {
  const far = sites.find((site) => !isHere(site))?.name;
  return far ? { ssh: `to reach ${far}`, ...(copies && { rsync: `to copy results from ${far}` }) } : {};
}

export function installCommand(tools: readonly string[]): string {
  const usual = process.platform === "darwin" ? INSTALLERS[6] : INSTALLERS[0];
  const { command, ssh } = INSTALLERS.find(({ program }) => which.sync(program, { nothrow: true })) ?? usual;
  return [command, ...tools.map((tool) => (tool === "ssh" ? ssh : tool))].join(" ");
}

export function assertInstalled(needs: Needs): void {
  const absent = Object.entries(needs).filter(([tool]) => !which.sync(tool, { nothrow: true }));
  if (absent.length === 0) return;
  const lines = absent.map(([tool, why]) => `This machine needs ${tool} ${why}, and it is not installed.`);
  throw new UserError(`${lines.join("\n")}\n  fix: ${installCommand(absent.map(([tool]) => tool))}`);
}

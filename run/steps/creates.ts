// The creates and updates that act on one host. Each result is the step's output.
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { callStored } from "../../host/call";
import { monotonic } from "../../host/clock";
import { disconnect, logIn } from "../../host/connections";
import { unlessGone } from "../../host/paths";
import { succeeded, type Ending } from "../../host/program";
import type { Verb } from "../../host/protocol";
import { assignments } from "../../host/shell";
import type { Site } from "../../host/site";
import { markHome } from "../../sources/cloud/marks";
import { runFolder } from "../../store/results/results";
import { MANIFEST_FILE } from "../../store/source/manifest-file";
import { publishedTree } from "../../store/source/published";
import { cleanMark } from "../../store/work-folder";
import { setUpNode } from "../hosts/node";
import { callWithProgress, StepProgress } from "../hosts/progress";
import { buildOn } from "../publish/send";
import { Step } from "./step";

export async function claim(step: Step, progress: StepProgress): Promise<string> {
  const { site, operation } = step;
  progress.phase("login");
  const failure = await logIn(site);
  if (failure) throw new UserError(failure.stderr);
  progress.phase("claim");
  // Only from here on can the host hold something of ours.
  fs.rmSync(cleanMark(operation.stack, site), { force: true });
  const strays = unlessGone(() => fs.readFileSync(path.join(operation.work, `strays.${site.id}`), "utf8"));
  return succeeded(await callStored(site, "claim", `${step.settings}\n${assignments({ strays })}`)).stdout;
}

export async function probe({ site, settings }: Step, progress: StepProgress): Promise<string> {
  progress.phase("probe");
  return succeeded(await callStored(site, "probe", settings)).stdout;
}

export async function openHub({ site, settings }: Step, progress: StepProgress): Promise<string> {
  progress.phase("tunnel hub");
  return succeeded(await callStored(site, "open_hub", settings)).stdout;
}

export async function build(step: Step, progress: StepProgress): Promise<string> {
  const { site, settings, operation } = step;
  const tree = publishedTree(operation.stack);
  const manifest = unlessGone(() => fs.readFileSync(path.join(tree, MANIFEST_FILE), "utf8").trimEnd());
  if (!manifest) throw new UserError("No run is published on this machine. Run up again.");
  const results = step.text("results") ? runFolder(step.text("results"), step.text("nonce")) : undefined;
  const job = { tree, results, work: operation.work, settings: `${settings}\n${assignments({ manifest })}` };
  return succeeded(await buildOn(site, job, progress)).stdout;
}

export function bringUpNode(step: Step, progress: StepProgress): Promise<string> {
  const { mountSources, rayAuth } = step.operation.up;
  const job = {
    work: step.operation.work,
    key: step.text("key"),
    settings: `${step.settings}\n${assignments({ ...rayAuth })}`,
    hasInit: step.text("has_init") !== "",
    mounts: step.list("mounts").map((to, index) => ({ from: mountSources[index] ?? "", to })),
    mountOptions: step.list("mount_options"),
  };
  return setUpNode(step.site, job, progress);
}

/**
 * Any failure may pass: a VM refuses its own key until its first boot has installed it. From OpenSSH 9.8 on, each refusal
 * adds 5 s to a penalty that shuts this machine out at 15 s, so those are tried again more slowly. The result is the last.
 */
export async function awaitLogin(site: Site, seconds: number): Promise<Ending | undefined> {
  for (const end = monotonic() + seconds * 1000; ;) {
    const failure = await logIn(site);
    if (!failure || monotonic() >= end) return failure;
    await sleep(failure.stderr.includes("Permission denied") ? 12_000 : 2000);
  }
}

/** The claim of a rented VM, which first waits for it and sets it up. */
export async function claimMachine(step: Step, progress: StepProgress): Promise<string> {
  const { site, operation } = step;
  try {
    await setUpMachine(step, progress);
    const said = await claim(step, progress);
    // One that no rank has been on can be ended even if it falls silent.
    const { status } = await callStored(site, "check_stores", operation.verdictsFor(site));
    if (status === 0) markHome(operation.work, site.name, true);
    return said;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `${error.message}\n${site.name} is running, and is billed until the stack is destroyed. The next up takes it from here.`,
    );
  }
}

async function setUpMachine(step: Step, progress: StepProgress): Promise<void> {
  const { site } = step;
  const sshSeconds = Number(step.text("ssh_seconds"));
  progress.phase("waiting for ssh");
  const failure = await awaitLogin(site, sshSeconds);
  if (failure)
    throw new UserError(
      [
        `${site.name} did not let ssh in within its ssh_timeout of ${sshSeconds} s. The last attempt said:`,
        failure.stderr.replace(/\n.*$/, ""),
        "Check ssh_user and ssh_private_key, and that ssh_allow has this machine's address.",
      ].join("\n"),
    );

  const setupSeconds = Number(step.text("setup_seconds"));
  const end = monotonic() + setupSeconds * 1000;
  for (const stage of step.list("stages") as Verb[]) {
    const left = Math.ceil((end - monotonic()) / 1000);
    const settings = `${step.settings}\nseconds_left=${left}`;
    progress.phase("VM setup");
    const ending = await callWithProgress(site, stage, { settings, tells: "hooks", progress, seconds: left + 90 });
    const late = monotonic() >= end - 1000 ? `\nIts setup_timeout is ${setupSeconds} s.` : "";
    if (ending.status !== 0) throw new UserError(ending.stderr + late);
    // A new group, such as docker, reaches only a new connection.
    if (ending.stdout) await disconnect(site, false);
  }
}

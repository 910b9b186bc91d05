import which from "which";
import { describeFix } from "../../config/advice";
import { plural } from "../../config/amounts";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import type { SlurmNodes } from "../../config/slurm";
import { messageOf } from "../../config/user-error";
import { inParallel, type Reply } from "../../host/call";
import { logInAtTerminal } from "../../host/connections";
import { words } from "../../host/shell";
import { siteOf, type Site } from "../../host/site";
import { moneyWarnings } from "../../plan/money";
import { HEAD_KEY } from "../../plan/placement";
import { mountsIn, type Plan } from "../../plan/plan";
import { Records } from "../../plan/records";
import { assertSourceExists } from "../../run/publish/source";
import { assertMountsExist } from "../../run/reconcile/mounts";
import { installCommand, needsOfFile } from "../../run/reconcile/tools";
import { assertCanLogIn } from "../../sources/cloud/access";
import { rootsOn } from "../../sources/owned/roots";
import { jobRequestOf, sizeJob } from "../../sources/slurm/request";
import { capabilitiesOf } from "../../sources/table";
import { assertResultsWritable } from "../../store/results/results";
import { findToolchain } from "../../toolchain/settings";
import { sitesOf, type Recalled } from "../stack/target";
import {
  examine,
  finding,
  judgeDevices,
  judgeEnvironments,
  judgeHost,
  judgePorts,
  rayVersionOf,
  type Check,
} from "./hosts";

export const HERE = "this machine";

export async function checkTools(): Promise<Check[]> {
  const programs = ["bash", "rsync", "ssh", "git"].map((name) => {
    const found = which.sync(name, { nothrow: true });
    return finding(name, found ?? "not on PATH", !found && installCommand([name]), name === "bash" ? "fail" : "warn");
  });
  const pulumi = await findToolchain().then(
    ({ engine, provider }) =>
      finding("pulumi", `${engine}, with ${provider ? "muster's own" : "the official"} command plugin`),
    (error: unknown) => finding("pulumi", messageOf(error).replace(/\s*\n\s*/g, " "), "put a recent pulumi on PATH"),
  );
  return [finding("node", process.version), ...programs, pulumi].map((each) => ({ where: HERE, ...each }));
}

export function checkNeeds(model: ClusterModel, plan: Plan): Check[] {
  return Object.entries(needsOfFile(model, plan))
    .filter(([tool]) => !which.sync(tool, { nothrow: true }))
    .map(([tool, why]) => ({
      where: HERE,
      ...finding(tool, `not on PATH, and needed ${why}`, installCommand([tool])),
    }));
}

export function checkFile({ memory }: Recalled, model: ClusterModel, plan: Plan): Check[] {
  const refusals = [
    () => assertSourceExists(model),
    () => assertMountsExist(mountsIn(model, plan)),
    () => assertResultsWritable(model),
    () => assertCanLogIn(model, memory, { preview: false }),
  ].flatMap((assertion) => {
    try {
      assertion();
      return [];
    } catch (error) {
      if (error instanceof InputError) return error.problems;
      throw error;
    }
  });
  const warnings = [...model.warnings, ...moneyWarnings(model, [...model.machines.values()])];
  const problems = [...refusals, ...model.unsupported, ...model.unsetInEnv, ...warnings].map((problem) => {
    const { file, line, message, fix } = problem;
    return finding(
      "file",
      `${file}:${line}: ${message}`,
      describeFix(fix),
      warnings.includes(problem) ? "warn" : "fail",
    );
  });
  const sound = finding("file", `${plural(plan.workers.length, "worker")} on ${plural(plan.hosts.length, "host")}`);
  return (problems.length > 0 ? problems : [sound]).map((each) => ({ where: HERE, ...each }));
}

export async function checkHosts(recalled: Recalled, model: ClusterModel, plan: Plan): Promise<Check[]> {
  const stack = recalled.memory.ledger?.stack ?? { name: recalled.stack, id: "doctor" };
  const known = new Map(sitesOf(recalled).map((site) => [site.name, site]));
  const owned = plan.hosts.filter(({ name }) => capabilitiesOf(model, name).keepsFiles);
  await logInAtTerminal(owned.map(({ name, login }) => siteOf(stack, name, login, "~")));
  const answers = await inParallel(plan.hosts, async (host) => {
    const subject = { model, plan, host };
    const old = known.get(host.name);
    // The login is the file's, which may be what the user has just corrected.
    const fresh = siteOf(stack, host.name, host.login, "~");
    const site = !capabilitiesOf(model, host.name).keepsFiles
      ? old
      : {
          ...fresh,
          folder: old?.folder ?? fresh.folder,
          roots: await rootsOn(stack, host, old).catch(() => undefined),
        };
    return { subject, site, reply: site && (await examine(subject, site)) };
  });
  const isWhole = ({ status, records }: Reply<"examine">): boolean =>
    status === 0 && records.all("hijacked").length === 0;
  const replies = new Map(
    answers.flatMap(({ subject, reply }) => (reply && isWhole(reply) ? [[subject.host.name, reply.stdout]] : [])),
  );
  const headVersion = rayVersionOf(new Records(replies.get(model.head?.host ?? "") ?? ""), HEAD_KEY);
  const checks = answers.flatMap(({ subject, site, reply }) => {
    const findings = site && reply ? judgeHost(subject, site, reply) : [finding("reach", "not checked: up rents it")];
    if (reply && isWhole(reply)) findings.push(...judgeEnvironments(subject, reply.records, headVersion));
    return findings.map((each) => ({ where: subject.host.name, ...each }));
  });
  const sites = new Map(answers.flatMap(({ site }) => (site ? [[site.name, site]] : [])));
  if (model.slurm)
    return [
      ...checks,
      ...(await checkJob(model, model.slurm, replies.size > 0 ? sites.get(model.slurm.host) : undefined)),
    ];
  return [...checks, ...judgeDevices(plan, replies), ...(await judgePorts({ model, plan }, replies, sites))];
}

async function checkJob(model: ClusterModel, slurm: SlurmNodes, site: Site | undefined): Promise<Check[]> {
  if (!site) return [];
  const found = await sizeJob({ site, request: jobRequestOf(model, slurm) }).then(
    (options) => finding("job", `Slurm would take ${words(options)}`),
    (error: unknown) =>
      finding("job", messageOf(error).replace(/\s*\n\s*/g, " "), "mend slurm_nodes; muster gpus shows the partitions"),
  );
  return [{ where: site.name, ...found }];
}

import { existsSync } from "node:fs";
import which from "which";
import { plural } from "../../config/amounts";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import {
  examine,
  finding,
  judgeDevices,
  judgeEnvironments,
  judgeHost,
  judgePorts,
  rayVersionOf,
  type Check,
} from "../../controller/checks/hosts";
import { installCommand, needsOfFile } from "../../controller/checks/tools";
import { assertSourceExists } from "../../controller/publish/source";
import { assertCanLogIn } from "../../controller/cloud/access";
import { assertMountsExist } from "../../controller/reconcile/mounts";
import { assertResultsWritable } from "../../controller/run/results";
import { inParallel, type Reply } from "../../host/call";
import { siteOf } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { moneyWarnings } from "../../plan/money";
import { HEAD_KEY } from "../../plan/placement";
import type { Plan } from "../../plan/plan";
import { Records } from "../../plan/records";
import { findToolchain } from "../../toolchain/settings";
import { checkCredentials } from "../credentials";
import { EXIT } from "../exit";
import { atFirstPoint } from "../first-point";
import { fileOfFolder } from "../pulumi/stacks";
import { printJson, table } from "../render/table";
import { planOf, recallOwn, sitesOf, variablesOf, type Recalled, type StackOptions } from "../target";
import { valuesOf, type Variations } from "../variations";

const HERE = "this machine";

export function hasFile(typed: string | undefined, { stack }: StackOptions): boolean {
  return (typed ?? stack ?? fileOfFolder(process.cwd(), undefined)) !== undefined || existsSync("cluster.yaml");
}

/** Looks for what would make `up` fail, and changes nothing on any host. With no file, it checks this machine alone. */
export async function doctor(
  file: string | undefined,
  options: StackOptions & Variations & { json?: boolean },
): Promise<number> {
  const checks = await checkTools();
  if (file !== undefined && checks.every(({ state }) => state !== "fail")) {
    const recalled = await recallOwn(file, options);
    const { set } = atFirstPoint(file, options, variablesOf(recalled.stack, options.set && {}));
    const { model, plan } = planOf(recalled, set && valuesOf(recalled.file, { set }));
    const lacking = checkNeeds(model, plan);
    checks.push(
      ...lacking,
      ...checkFile(recalled, model, plan),
      ...(await checkCredentials(recalled.workspace, model)),
    );
    if (lacking.every(({ check }) => check !== "ssh")) checks.push(...(await checkHosts(recalled, model, plan)));
  }
  // A tool that the file needs has failed, and need not be warned of as well.
  const telling = checks.filter(
    ({ where, check, state }) =>
      where !== HERE ||
      state !== "warn" ||
      check === "file" ||
      !checks.some((other) => other.check === check && other.state === "fail"),
  );
  return showChecks(telling, options);
}

/** The result is the exit status. */
export function showChecks(checks: readonly Check[], options: { json?: boolean }): number {
  const ordered = [...groupBy(checks, ({ where }) => where).values()].flat();
  const failed = checks.filter(({ state }) => state === "fail").length;
  if (options.json) printJson(ordered);
  else {
    const rows = ordered.flatMap(({ where, check, state, detail, fix }) => [
      [where, check, state === "ok" ? state : state.toUpperCase(), detail],
      ...(fix ? [["", "", "", `fix: ${fix}`]] : []),
    ]);
    console.log(table(["WHERE", "CHECK", "STATE", "DETAIL"], rows));
    console.log(failed > 0 ? `\n${plural(failed, "check")} failed.` : "\nNothing was found that would stop muster up.");
  }
  return failed > 0 ? EXIT.failed : EXIT.done;
}

async function checkTools(): Promise<Check[]> {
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

function checkNeeds(model: ClusterModel, plan: Plan): Check[] {
  return Object.entries(needsOfFile(model, plan))
    .filter(([tool]) => !which.sync(tool, { nothrow: true }))
    .map(([tool, why]) => ({
      where: HERE,
      ...finding(tool, `not on PATH, and needed ${why}`, installCommand([tool])),
    }));
}

function checkFile({ memory }: Recalled, model: ClusterModel, plan: Plan): Check[] {
  const refusals = [
    () => assertSourceExists(model),
    () => assertMountsExist(plan.nodes[0]?.setup.mounts ?? []),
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
    return finding("file", `${file}:${line}: ${message}`, fix, warnings.includes(problem) ? "warn" : "fail");
  });
  const sound = finding("file", `${plural(plan.workers.length, "worker")} on ${plural(plan.hosts.length, "host")}`);
  return (problems.length > 0 ? problems : [sound]).map((each) => ({ where: HERE, ...each }));
}

async function checkHosts(recalled: Recalled, model: ClusterModel, plan: Plan): Promise<Check[]> {
  const stack = recalled.memory.ledger?.stack ?? { name: recalled.stack, id: "doctor" };
  const known = new Map(sitesOf(recalled).map((site) => [site.name, site]));
  const answers = await inParallel(plan.hosts, async (host) => {
    const [subject, old] = [{ model, plan, host }, known.get(host.name)];
    // The login is the file's, which may be what the user has just corrected.
    const fresh = siteOf(stack, host.name, host.login, "~");
    const site = model.machines.has(host.name) ? old : { ...fresh, folder: old?.folder ?? fresh.folder };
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
  return [...checks, ...judgeDevices(plan, replies), ...(await judgePorts({ model, plan }, replies, sites))];
}

import { existsSync } from "node:fs";
import { plural } from "../../config/amounts";
import { EXIT } from "../../config/user-error";
import { checkCredentials } from "../../operations/doctor/credentials";
import { checkFile, checkHosts, checkNeeds, checkTools, HERE } from "../../operations/doctor/examine";
import type { Check } from "../../operations/doctor/hosts";
import { atFirstPoint } from "../../operations/stack/first-point";
import { planOf, recallOwn, variablesOf, type StackOptions } from "../../operations/stack/target";
import { valuesOf, type Variations } from "../../operations/stack/variations";
import { groupBy } from "../../plan/collections";
import { fileOfFolder } from "../../store/stack-config";
import { printJson, table } from "../render/table";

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

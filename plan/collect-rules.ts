import * as path from "node:path";
import type { ClusterModel } from "../config/model";

/** The patterns of `run.collect`, or `all` where it is not set. */
export type Rule = readonly string[] | "all";

export const DEFAULT_LIMIT = 10 * 1024 ** 3;

/** `run.collect` and its limit, as hosts and joiners are told them.  */
export interface CollectRules {
  readonly collect: readonly string[];
  readonly logsOnly?: boolean;
  readonly collectLimit?: number;
}

export function normalised(pattern: string): string {
  return path.posix.normalize(pattern).replace(/\/$/, "").replace(/^\.$/, "*");
}

export function collectRulesOf({ run }: Pick<ClusterModel, "run">): CollectRules {
  const collect = run.collect?.map(normalised) ?? [];
  return { collect, ...(run.collect?.length === 0 && { logsOnly: true }), collectLimit: run.collect_limit };
}

export function ruleOf({ collect, logsOnly }: CollectRules): Rule {
  return collect.length > 0 || logsOnly ? collect : "all";
}

export function ruleSettings({ collect, logsOnly, collectLimit }: CollectRules): {
  collect: readonly string[];
  logs_only?: boolean;
  collect_limit?: number;
} {
  return { collect, logs_only: logsOnly, collect_limit: collectLimit };
}

/** As read_rule in results.sh writes them. */
export function readRules(text: string): Rule[] {
  const rules: string[][] = [[]];
  for (const line of text.split("\n")) {
    if (line === "/") rules.push([]);
    else rules.at(-1)?.push(line);
  }
  return rules.slice(0, -1).map((lines) => (lines.includes("/all") ? "all" : lines));
}

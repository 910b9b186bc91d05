import { commandFor } from "../../config/advice";
import { narrationIn } from "../../host/narration";
import { groupBy, inOrder } from "../../plan/collections";
import { capitalised, listed } from "../../plan/host-list";
import type { EngineStep, Events } from "../../toolchain/internals/event-log";
import { phaseOf, removes, subjectOf } from "./steps";

// An error is its host, its cause, the last lines and what to type.

const MOST_TOLD = 5;
const LOGS: Readonly<Record<string, string>> = { build: "build", head: "setup", worker: "setup", setup: "setup" };

interface Failure {
  readonly step?: EngineStep;
  readonly host?: string;
  readonly text: string;
}

function withoutNarration(text: string): string {
  return text
    .split("\n")
    .filter((line) => narrationIn(line) === undefined)
    .join("\n")
    .trim();
}

function whatToType({ step, host, text }: Failure): string[] {
  if (!step || removes(step)) return [];
  const kind = subjectOf(step)?.kind ?? "";
  if (kind === "publish" && text.includes("build"))
    return [`For the whole log: ${commandFor("logs", "--step build --host controller")}`];
  const log = LOGS[kind];
  if (kind === "claim" || text.includes(" could not be reached.")) return [`To find out why: ${commandFor("doctor")}`];
  return log && host ? [`For the whole log: ${commandFor("logs", `--step ${log} --host ${host}`)}`] : [];
}

function describe(same: readonly Failure[], advises: boolean): string {
  const [first] = same as [Failure];
  const phase = first.step && phaseOf(first.step);
  const hosts = same.flatMap(({ host }) => host ?? []);
  if (phase === undefined) return `error: ${first.text}`;
  const heading = `error: ${hosts.length > 0 ? `On ${listed(hosts)}, ${phase}` : capitalised(phase)} failed.`;
  return [heading, first.text, ...(advises ? whatToType(first) : [])].filter(Boolean).join("\n");
}

/** Hosts that have failed in the same words share one account. Empty if the engine has told of no error. */
export function describeFailures({ steps, errors }: Events, advises = true): string {
  const byUrn = new Map(steps.filter(({ op }) => op !== "replace").map((step) => [step.urn, step]));
  const failures = [...groupBy(errors, ({ urn }) => urn)]
    .map(([urn, own]): Failure => {
      const step = byUrn.get(urn ?? "");
      const texts = new Set(own.map(({ text }) => withoutNarration(text)));
      return { step, host: step && subjectOf(step)?.host, text: [...texts].join("\n") };
    })
    .sort((a, b) => inOrder(a.host ?? "", b.host ?? ""));
  const essence = ({ host, text }: Failure): string =>
    host === undefined ? text : text.replaceAll(host, "").replace(/\S+[ -]\d+ on |\S*\.muster\/\S+/g, "");
  const groups = [...groupBy(failures, essence).values()];
  const untold = groups.slice(MOST_TOLD).flatMap((same) => same.map(({ host }) => host ?? "the cloud"));
  const rest = untold.length > 0 ? [`It has failed on ${listed(untold)} too. --verbose shows every error.`] : [];
  return [...groups.slice(0, MOST_TOLD).map((same) => describe(same, advises)), ...rest].join("\n\n");
}

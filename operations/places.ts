import { formatProblems, InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import type { ExecSettings } from "../host/exec";
import { pairs } from "../host/shell";
import { baseAt, type Site } from "../host/site";
import { describeWorker, HEAD_KEY, nodeOf } from "../plan/placement";
import { groupOf } from "../plan/plan";
import { deviceVariables } from "../plan/rank-environment";
import { isInJob } from "../plan/slurm";
import { hookWords, isAsAtTerminal } from "../run/hosts/environment";
import { setting } from "../store/stack-config";
import { ledgerOf, planWithoutArgs, sitesOf, type Recalled, type StackOptions } from "./stack/target";

export interface EnterOptions extends StackOptions {
  readonly run?: string;
  readonly on?: string;
  readonly all?: boolean;
  readonly bare?: boolean;
}

export interface ExecPlace {
  /** The first is its own. The others stand for several places. */
  readonly names: readonly string[];
  readonly site: Site;
  readonly settings: ExecSettings;
}

function placesOf(recalled: Recalled, bare = false): ExecPlace[] {
  const { stack } = ledgerOf(recalled);
  const sites = new Map(sitesOf(recalled).map((site) => [site.name, site]));
  if (bare) return [...sites].map(([name, site]) => ({ names: [name], site, settings: { key: "host" } }));
  const { memory } = recalled;
  const { model, plan } = planWithoutArgs(recalled);
  const { variables } = model;
  // Those of `muster run -e` are kept nowhere but in the state.
  const isRun = setting(recalled.stack, "folder") !== undefined && Object.keys(model.env).length > 0;
  const launched = isRun ? recalled.workspace.revealed().launchWorkers : undefined;
  if (model.unsetInEnv.length > 0 && !launched) console.error(formatProblems(model.unsetInEnv));
  const nodes = new Map(plan.nodes.map((node) => [node.worker, node]));
  return [...(model.head ? [undefined] : []), ...plan.workers].flatMap((worker) => {
    const node = nodes.get(worker);
    const host = worker?.host ?? node?.host ?? "";
    const key = worker?.key ?? HEAD_KEY;
    const site = sites.get(host);
    const group = worker?.group ?? (node && groupOf(node, plan));
    if (!site) return [];
    const member =
      model.run.launcher === "ray"
        ? undefined
        : memory.run?.members.find((each) => each.host === host && each.key === key);
    const given = launched?.find((each) => each.member.host === host && each.member.key === key)?.settings.env;
    const settings = {
      key,
      name: worker ? describeWorker(worker) : node?.title,
      container: memory.containerOf({ key, host }) ?? node?.container,
      shell: node?.setup.shell,
      apptainer: worker?.group.setup.apptainer,
      activate: hookWords((worker?.group ?? node)?.setup.activate ?? [], variables),
      env: pairs({
        ...(member && deviceVariables(member)),
        ...(given ?? variables.expandEach(worker?.group.env ?? model.env)),
      }),
      as_terminal: isAsAtTerminal(model),
      base: group?.devices && memory.run && baseAt(stack, site, group.path),
      nonce: memory.run?.id,
    };
    const isTyped = worker?.group.listedAt === undefined;
    const own = worker ? (isTyped ? [`${worker.type}:${worker.index}`, worker.type] : []) : [HEAD_KEY];
    return [{ names: [...own, (worker && nodeOf(worker)) ?? [], host].flat(), site, settings }];
  });
}

export function choosePlaces(recalled: Recalled, { on, all, bare }: EnterOptions): ExecPlace[] {
  const places = placesOf(recalled, bare);
  const matching = places.filter(({ names }) => on === undefined || names.includes(on));
  if (matching.length > 0) return all ? matching : matching.slice(0, 1);
  if (on === undefined) throw new UserError(`Stack ${recalled.stack} has no host yet.`);
  const known = [...new Set(places.flatMap(({ names }) => names))];
  throw new InputError(
    `Stack ${recalled.stack} has no ${JSON.stringify(on)}. It has ${known.slice(0, 60).join(", ")}.`,
  );
}

/** Where a port is. A host's own name needs no file, unless it stands for the nodes of a Slurm job. */
export function placeAt(recalled: Recalled, on: string | undefined): ExecPlace {
  const { run } = recalled.memory;
  const bare = !(run && isInJob(run)) && sitesOf(recalled).some(({ name }) => name === on);
  const [place] = choosePlaces(recalled, { on, bare }) as [ExecPlace];
  return place;
}

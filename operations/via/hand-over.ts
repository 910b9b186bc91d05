import { assertDeployable, withMoreArgs } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { EXIT } from "../../config/user-error";
import { download } from "../../host/connections";
import { say } from "../../host/narration";
import { bytesOf } from "../../host/paths";
import { mountsIn, planCluster } from "../../plan/plan";
import { assertSourceExists } from "../../run/publish/source";
import { assertMountsExist } from "../../run/reconcile/mounts";
import { resultsOf, runFolder } from "../../store/results/results";
import { claimResults } from "../../store/results/results-name";
import { DEFAULT_KEY, markLatest, type StackOwner } from "../../store/stack-config";
import { claimStack, resultsOwnerOf } from "../stack/ownership";
import { plainValues } from "../stack/preflight";
import { modelOf, variablesOf, type StackOptions } from "../stack/target";
import { valuesOf, type Variations } from "../stack/variations";
import { bringHome } from "./home-copy";
import type { Remote } from "./remote";

/** Checks the file here, where its lines are, and brings it there with all that it names. */
export async function handOver(
  remote: Remote,
  file: string,
  options: StackOptions & Variations,
  isLook: boolean,
  ofRun: { config?: Readonly<Record<string, string>>; claimant?: StackOwner } = {},
): Promise<void> {
  const { stack } = remote;
  const values = valuesOf(file, options);
  const model = modelOf(file, stack, values);
  assertDeployable(withMoreArgs(model, options.args), { preview: isLook });
  if (model.run.from?.length)
    throw new InputError(
      `A run whose controller is ${remote.host} cannot start from this machine's runs. Bring their outputs into the project with muster pull --to first.`,
    );
  const plan = planCluster(model);
  assertMountsExist(mountsIn(model, plan));
  assertSourceExists(model);
  remote.useValues(file, variablesOf(stack, values));
  await remote.standing();
  if (!isLook) {
    const set = options.set && JSON.stringify(plainValues(model, plan, values));
    const asDefault = options.stack === undefined ? { [DEFAULT_KEY]: "true" } : {};
    const config = {
      ...ofRun.config,
      ...asDefault,
      "muster:via": remote.host,
      "muster:viaId": remote.id,
      "muster:set": set,
    };
    await claimStack(stack, file, { config, claimant: ofRun.claimant });
    markLatest(stack, true);
  }
  await remote.bring(file, model, true);
}

/** The other commands also work once the file is broken or gone. */
export function soundModel(remote: Remote, file: string): ClusterModel | undefined {
  try {
    remote.useValues(file, variablesOf(remote.stack));
    return modelOf(file, remote.stack);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

export async function pullOn(
  remote: Remote,
  file: string,
  model: ClusterModel | undefined,
  send: () => Promise<number>,
): Promise<{ status: number; here?: string }> {
  const { stack, site } = remote;
  const { hasRun, results } = await remote.standing();
  const status = hasRun ? await send() : EXIT.done;
  if (status === EXIT.badInput) return { status };
  const here = runFolder(resultsOf(stack, model, claimResults(resultsOwnerOf(stack, file), model)), "");
  await bringHome(here, {
    list: () => remote.listResults(),
    fetch: (files, into) => download(site, { from: bytesOf(results), files, into }),
    tell: say,
  });
  return { status, here };
}

import type { Publish } from "../config/job";
import { JOINED } from "../host/joined";
import { pairs } from "../host/shell";
import { digest } from "../plan/names";
import { needsNode, templatesOf } from "../plan/nodes";
import { mountOptions, mountSource } from "../run/reconcile/mounts";
import { recipeOf } from "../run/reconcile/needed-variables";
import { environmentOf } from "../run/reconcile/node-changes";
import type { JoinerJob } from "../store/jobs";
import { claimSettings } from "./controller";
import { containerSettings, nodeSettings } from "./node";
import type { Prepared } from "./shared/prepare";
import { buildSettings, pythonPlaceOf } from "./worker-settings";

/** Which machines will join is not known in time to give them resources, so the launch sets them up. */
export function joinerJobOf(prepared: Prepared, publish: Publish, secrets: readonly string[]): JoinerJob | undefined {
  const { model, chosen, mounts, mounted } = prepared;
  if (!model.joiner) return undefined;
  const { setup, gpuRamShare } = model.joiner;
  const env = model.variables.expandEach(model.joiner.env);
  const node = { host: "", key: JOINED, title: "", setup, container: setup.container?.name };
  const token = digest([
    environmentOf(setup, chosen),
    setup.init.map(({ typed }) => typed),
    chosen.inHooks(templatesOf(setup)),
  ]);
  return {
    settings: { env, gpuRamShare },
    claim: { ...claimSettings(prepared, ""), strays: needsNode(setup) ? "" : JOINED },
    node: needsNode(setup)
      ? { ...nodeSettings(prepared, node), ...containerSettings(prepared, node), token }
      : undefined,
    mounts: mounts.map((mount) => ({ from: mountSource(mount), to: mount.to })),
    mountOptions: [...mountOptions(model), ...(mounted.small ? ["--checksum"] : [])],
    build: { ...buildSettings(prepared, publish, [], secrets), recipe: recipeOf(prepared) },
    worker: { env: pairs(env), runs_here: true, python_for: pythonPlaceOf(prepared, model.joiner) },
  };
}

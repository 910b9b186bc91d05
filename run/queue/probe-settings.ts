import type { ClusterModel } from "../../config/model";
import type { SettingsOf } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { DRIVER_SECONDS, usesGpus } from "../../plan/devices";
import { containerName } from "../../plan/nodes";
import type { PlacedWorker } from "../../plan/placement";
import { hookWords, isAsAtTerminal } from "../hosts/environment";

/** What to ask the host of these workers. Only once it `isSetUp` are there containers to look into. One that `isAhead` of the queue heeds no ticket. */
export function probeSettings(
  model: ClusterModel,
  workers: readonly PlacedWorker[],
  isSetUp: boolean,
  isAhead?: boolean,
): SettingsOf<"probe"> {
  const onGpus = workers.filter(({ group: { devices, nodes } }) => devices && !nodes && usesGpus(devices));
  const as_terminal = isAsAtTerminal(model);
  const withOwnView = onGpus.filter(({ group: { setup } }) =>
    setup.container ? isSetUp : as_terminal || setup.activate.length > 0,
  );
  return {
    gpus: onGpus.length > 0,
    data_paths: workers.flatMap(({ group }) => group.dataPath ?? []),
    patience: DRIVER_SECONDS,
    is_ahead: isAhead,
    share: model.run.share_devices,
    workers: withOwnView.map((worker) => {
      const activate = hookWords(worker.group.setup.activate, model.variables);
      return assignments({ key: worker.key, container: containerName(worker), activate, as_terminal });
    }),
  };
}

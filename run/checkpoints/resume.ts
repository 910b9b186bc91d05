import { commandFor } from "../../config/advice";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { CheckpointStore } from "../../store/results/checkpoints";
import { listRuns } from "../../store/results/kept-runs";
import { resultsOf } from "../../store/results/results";

/** `--resume` with no run, as stack config has it. */
const LATEST = "true";

/** The runs that `typed` stands for, from the first choice. The stack's `present` one may yet give a checkpoint as it is stopped. */
export function runToResume(model: ClusterModel, stack: string, typed: string, present: string | undefined): string[] {
  if (!model.run.checkpoint)
    throw new InputError(
      "There is no checkpoint to resume from without run.checkpoint. Name the program's folder for them there.",
    );
  const runs = listRuns(resultsOf(stack, model));
  const named = typed === LATEST ? runs : runs.filter(({ id }) => typed && id.startsWith(typed));
  if (typed !== LATEST && named.length !== 1)
    throw new InputError(
      `${JSON.stringify(typed)} is not one publish of stack ${stack}. ${commandFor("runs")} lists them.`,
    );
  const found = [
    named.find(({ id }) => id === present),
    named.find(({ folder }) => new CheckpointStore(folder).latest),
  ];
  const ids = [...new Set(found.flatMap((run) => run?.id ?? []))];
  if (ids.length > 0) return ids;
  const [damaged] = named.flatMap(({ folder }) => new CheckpointStore(folder).damaged);
  throw new InputError(
    `${typed === LATEST ? `No run of stack ${stack} has a` : `Run ${typed} has no`} whole checkpoint to resume from${damaged ? `, as ${damaged} is damaged` : ""}. Leave out --resume to start from nothing.`,
  );
}

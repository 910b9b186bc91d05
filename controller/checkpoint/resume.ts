import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { listRuns } from "../run/kept-runs";
import { resultsOf } from "../run/results";
import { Shelf } from "./shelf";

/** `--resume` with no run, as stack config has it. */
const LATEST = "true";

/** The runs that `wish` stands for, from the first choice. The stack's `present` one may yet give a checkpoint as it is stopped. */
export function runToResume(model: ClusterModel, stack: string, wish: string, present: string | undefined): string[] {
  if (!model.run.checkpoint)
    throw new InputError(
      "There is no checkpoint to resume from without run.checkpoint. Name the program's folder for them there.",
    );
  const runs = listRuns(resultsOf(stack, model));
  const named = wish === LATEST ? runs : runs.filter(({ id }) => wish && id.startsWith(wish));
  if (wish !== LATEST && named.length !== 1)
    throw new InputError(`${JSON.stringify(wish)} is not one publish of stack ${stack}. muster runs lists them.`);
  const found = [named.find(({ id }) => id === present), named.find(({ folder }) => new Shelf(folder).latest)];
  const ids = [...new Set(found.flatMap((run) => run?.id ?? []))];
  if (ids.length > 0) return ids;
  const [damaged] = named.flatMap(({ folder }) => new Shelf(folder).damaged);
  throw new InputError(
    `${wish === LATEST ? `No run of stack ${stack} has a` : `Run ${wish} has no`} whole checkpoint to resume from${damaged ? `, as ${damaged} is damaged` : ""}. Leave out --resume to start from nothing.`,
  );
}

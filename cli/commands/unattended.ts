import { resultsOf, runFolder } from "../../controller/run/results";
import { Workspace } from "../pulumi/workspace";
import { assertNotAnothers, type Standing } from "../via/brought";

// The commands that only muster itself gives.

/** The daemon's `up`. The program finds what it needs in its summons and in the stack's state. */
export async function recover({ stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  await workspace.operateQuietly("up", new AbortController().signal);
}

/** For the machine that has named this one with `--via`. */
export async function standing(file: string, { stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  assertNotAnothers(file, workspace);
  const { ledger, run } = workspace.recall();
  const results = runFolder(ledger?.results ?? resultsOf(stack), "");
  console.log(JSON.stringify({ isUp: ledger !== undefined, hasRun: run !== undefined, results } satisfies Standing));
}

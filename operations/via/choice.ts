import { SSH_TARGET } from "../../config/host-names";
import { InputError } from "../../config/problems";
import { logInAtTerminal } from "../../host/connections";
import { isHere, siteIn } from "../../host/site";
import { assertInstalled } from "../../run/reconcile/tools";
import { configure, setting } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import { Remote } from "./remote";

/** The stack's controller, unless that is this machine: the one that is `typed`, or else the one that it remembers. */
export function controllerOf(stack: string | undefined, typed?: string): string | undefined {
  if (typed !== undefined && !SSH_TARGET.test(typed))
    throw new InputError(
      `--via cannot be ${JSON.stringify(typed)}: write a host name, an address or an alias from ~/.ssh/config.`,
    );
  const isLocal = (target: string): boolean => isHere(siteIn("", target, { target, options: [] }));
  if (typed !== undefined) return isLocal(typed) ? undefined : typed;
  return stack === undefined ? undefined : setting(stack, "via");
}

/** A command that `isUp` may change the controller, while the stack is down. `project` is that of a stack that is new. */
export async function remoteOf(
  stack: string,
  typed?: string,
  isUp = false,
  project?: string,
): Promise<Remote | undefined> {
  const remembered = setting(stack, "via");
  const host = controllerOf(stack, typed);
  if (host !== undefined)
    assertInstalled({ ssh: `to reach ${host}`, rsync: `to copy the file and the source to ${host}` });
  if (host !== remembered && isUp) {
    if (await isUpOn(remembered, stack))
      throw new InputError(
        `Stack ${stack} is up with ${remembered ?? "this machine"} as its controller. Take it down first, or name another with --stack.`,
      );
    if (remembered !== undefined) configure(stack, { "muster:via": undefined });
  }
  const remote = host === undefined ? undefined : new Remote(host, stack, project);
  if (remote) await logInAtTerminal([remote.site]);
  return remote;
}

async function isUpOn(host: string | undefined, stack: string): Promise<boolean> {
  if (host !== undefined) return (await new Remote(host, stack).standing()).isUp;
  return setting(stack, "file") !== undefined && (await Workspace.open(stack)).recall().ledger !== undefined;
}

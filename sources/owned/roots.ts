import { UserError } from "../../config/user-error";
import { hasHostVariable, HOST_VARIABLE } from "../../config/values";
import { call } from "../../host/call";
import { succeeded } from "../../host/program";
import { siteOf, type Site, type StackIdentity } from "../../host/site";
import type { PlannedHost } from "../../plan/plan";

/**
 * What the host's variables make of its workers' paths. It is undefined where they have none.
 * @throws UserError unless the host answers, or has done so before.
 */
export async function rootsOn(stack: StackIdentity, host: PlannedHost, old?: Site): Promise<Site["roots"]> {
  const typed = [...new Set(host.groups.map(({ path }) => path).filter(hasHostVariable))];
  if (typed.length === 0) return undefined;
  const home = siteOf(stack, host.name, host.login, "~");
  const known = old?.ssh.at(-1) === home.ssh.at(-1) ? old?.roots : undefined;
  const unknown = typed.filter((root) => known?.[root] === undefined);
  const names = unknown.flatMap((root) =>
    [...root.matchAll(HOST_VARIABLE)].map(([, braced, bare]) => braced ?? bare ?? ""),
  );
  const reply = names.length > 0 ? succeeded(await call(home, "tell_variables", { variables: names })) : undefined;
  const filledIn = (root: string): string => {
    return root.replace(HOST_VARIABLE, (_: string, braced: string | undefined, bare: string | undefined) => {
      const name = String(braced ?? bare);
      const value = reply?.records
        .all("value")
        .find((line) => line.startsWith(`${name}=`))
        ?.slice(name.length + 1);
      const filled = value || host.groups.find(({ path }) => path === root)?.pathIfUnset;
      if (filled) return filled;
      throw new UserError(
        `The path ${root} has $${name}, which a login on ${host.name} does not set. Write the folder out.`,
      );
    });
  };
  return Object.fromEntries(typed.map((root) => [root, known?.[root] ?? filledIn(root)]));
}

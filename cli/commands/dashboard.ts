import { isHere } from "../../host/site";
import { findDashboard } from "../../operations/dashboard";
import { freePort, holdForwards } from "../../operations/ports";
import { recallStack, type StackOptions } from "../../operations/stack/target";

/** Forwards it until it is interrupted. */
export async function dashboard(file: string, options: StackOptions & { port?: number }): Promise<void> {
  const { site, address, port, tokenFile } = await findDashboard(await recallStack(file, options));
  if (tokenFile) console.log(`If Ray asks for a token, it is in ${tokenFile}`);
  if (isHere(site)) {
    console.log(`The dashboard is at http://${address}`);
    return;
  }

  await holdForwards([{ site, address, local: await freePort(options.port, port), what: "The dashboard" }]);
}

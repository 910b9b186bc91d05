import { existsSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { InputError } from "../../config/problems";
import { EXIT } from "../../config/user-error";
import { withListener } from "../../host/listener-client";
import { workFolder } from "../../host/site";
import { devicesOf } from "../../operations/devices";
import { folderOfBox, Joiner } from "../../operations/join/joiner";
import { ledgerOf, recallStack, type StackOptions } from "../../operations/stack/target";
import { DEFAULT_CONTROLLER_PORT } from "../../plan/envelope";
import { NAME } from "../../sources/joiners/protocol";

export interface JoinOptions {
  readonly persist?: boolean;
  readonly name?: string;
  readonly devices: string;
  readonly path: string;
  readonly dataPath?: string;
  readonly interface?: string;
  readonly tokenFile?: string;
}

/** The token is never an argument, which every user of the box could read. Nor do the ranks get it. */
function takeToken(file: string | undefined): string {
  if (file !== undefined && !existsSync(file))
    throw new InputError(`--token-file names ${file}, which does not exist.`);
  const token = (file === undefined ? process.env.MUSTER_TOKEN : readFileSync(file, "utf8"))?.trim();
  delete process.env.MUSTER_TOKEN;
  if (token !== undefined && /^[\da-f]{32}$/i.test(token)) return token;
  throw new InputError(
    "Give the stack's token, 32 hex digits, in --token-file or MUSTER_TOKEN. On the controller, muster status says where it is.",
  );
}

export async function join(controller: string, options: JoinOptions): Promise<number> {
  const [, host, port = DEFAULT_CONTROLLER_PORT] = /^(\w[\w.-]*)(?::(\d{1,5}))?$/.exec(controller) ?? [];
  if (!host || !(Number(port) >= 1 && Number(port) <= 65535))
    throw new InputError(`The controller cannot be ${JSON.stringify(controller)}: write HOST or HOST:PORT`);
  const { name = hostname(), path, dataPath, persist = false } = options;
  if (!NAME.test(name))
    throw new InputError(`--name cannot be ${JSON.stringify(name)}: use up to 63 letters, digits, ".", "-" and "_"`);
  const address = { host, port: Number(port), identity: "joiner", key: takeToken(options.tokenFile) } as const;
  const folder = folderOfBox(path, `${host}:${port}`, name);
  const box = { name, devices: devicesOf(options.devices), path, dataPath, interfaceName: options.interface, folder };
  const joiner = new Joiner(box, address, persist);
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => joiner.interrupt());
  return (await joiner.serve()) ? EXIT.done : EXIT.failed;
}

/** Closes a window whose `start` is manual or hybrid. */
export async function closeWindow(file: string, options: StackOptions): Promise<void> {
  await withListener(workFolder(ledgerOf(await recallStack(file, options)).stack), (client) => client.ask("/start"));
  console.log("The window has closed, and up is starting the ranks.");
}

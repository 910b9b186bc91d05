import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect, createServer, type AddressInfo } from "node:net";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { attach, call, succeeded } from "../../host/call";
import { quote } from "../../host/shell";
import { isHere, workFolder, type StackIdentity } from "../../host/site";
import { HEAD_KEY } from "../../plan/placement";
import { ledgerOf, recallStack, sitesOf, type StackOptions } from "../target";

/** The port, or with 0 the one that was chosen. Undefined if it cannot be had. */
async function ifFree(port: number): Promise<number | undefined> {
  const server = createServer();
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  } catch {
    return undefined;
  } finally {
    server.close();
  }
}

/** The one that is `wanted`, or else the `usual` one or any. */
export async function freePort(wanted: number | undefined, usual: number): Promise<number> {
  const port = wanted === undefined ? ((await ifFree(usual)) ?? (await ifFree(0))) : await ifFree(wanted);
  if (!port) throw new InputError(`Port ${String(wanted)} cannot be used here. Choose another, or leave --port out.`);
  return port;
}

function accepts(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** A file, since a terminal's output may be kept. `ray job submit` takes it as RAY_AUTH_TOKEN_PATH. */
function keepToken(stack: StackIdentity, token: string): string {
  const file = path.join(workFolder(stack), "ray-token");
  mkdirSync(workFolder(stack), { recursive: true, mode: 0o700 });
  writeFileSync(file, token, { mode: 0o600 });
  return file;
}

/** Forwards the dashboard of the stack's own Ray, wherever that turned out to listen, until it is interrupted. */
export async function dashboard(file: string, options: StackOptions & { port?: number }): Promise<void> {
  const recalled = await recallStack(file, options);
  const host = ledgerOf(recalled).seats.find(({ node }) => node === HEAD_KEY)?.host;
  const site = sitesOf(recalled).find(({ name }) => name === host);
  if (!site) throw new UserError(`Stack ${recalled.stack} has no head, and so no Ray dashboard.`);
  const settings = { key: HEAD_KEY, container: recalled.memory.containerOf({ key: HEAD_KEY, host: site.name }) };
  const { records } = succeeded(await call(site, "find_dashboard", settings));
  const flags = records.all("dashboard").join(" ");
  const [bound, port] = ["host", "port"].map((flag) => new RegExp(` --${flag}=([\\w.]+)`).exec(flags)?.[1]);
  if (!bound || !port || flags.includes("--disable-frontend"))
    throw new UserError(
      `The head on ${site.name} runs no dashboard. That needs a head that is up, ray[default], and no --include-dashboard=false.`,
    );
  const address = `${bound === "0.0.0.0" ? "127.0.0.1" : bound}:${port}`;
  const token = records.one("token");
  if (token) console.log(`If Ray asks for a token, it is in ${keepToken(ledgerOf(recalled).stack, token)}`);
  if (isHere(site)) {
    console.log(`The dashboard is at http://${address}`);
    return;
  }

  const local = await freePort(options.port, Number(port));
  const child = attach(site, `forward ${quote(`${local}:${address}`)}`);
  const closed = once(child, "close");
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill());
  const isOpen = (): boolean => child.exitCode === null && !child.killed;
  while (isOpen() && !(await accepts(local))) await sleep(100);
  if (isOpen()) console.log(`The dashboard is at http://127.0.0.1:${local} until you press Ctrl-C.`);
  await closed;
  if (!child.killed) throw new UserError(`The connection to ${site.name} has ended.`);
}

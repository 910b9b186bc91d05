import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { attach, call, succeeded } from "../../host/call";
import { quote } from "../../host/shell";
import { isHere } from "../../host/site";
import { HEAD_KEY } from "../../plan/nodes";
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

function accepts(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** Forwards the dashboard of the stack's own Ray, wherever that turned out to listen, until it is interrupted. */
export async function dashboard(file: string, options: StackOptions & { port?: number }): Promise<void> {
  const recalled = await recallStack(file, options);
  const host = ledgerOf(recalled).seats.find(({ node }) => node === HEAD_KEY)?.host;
  const site = sitesOf(recalled).find(({ name }) => name === host);
  if (!site) throw new UserError(`Stack ${recalled.stack} has no head, and so no Ray dashboard.`);
  const settings = { key: HEAD_KEY, container: recalled.memory.containerOf({ key: HEAD_KEY, host: site.name }) };
  const flags = succeeded(await call(site, "find_dashboard", settings)).stdout;
  const [bound, port] = ["host", "port"].map((flag) => new RegExp(` --${flag}=([\\w.]+)`).exec(flags)?.[1]);
  if (!bound || !port || flags.includes("--disable-frontend"))
    throw new UserError(
      `The head on ${site.name} runs no dashboard. That needs a head that is up, ray[default], and no --include-dashboard=false.`,
    );
  const address = `${bound === "0.0.0.0" ? "127.0.0.1" : bound}:${port}`;
  if (isHere(site)) {
    console.log(`The dashboard is at http://${address}`);
    return;
  }

  const local =
    options.port === undefined ? ((await ifFree(Number(port))) ?? (await ifFree(0))) : await ifFree(options.port);
  if (!local)
    throw new InputError(`Port ${String(options.port)} cannot be used here. Choose another, or leave --port out.`);
  const child = attach(site, `forward ${quote(`${local}:${address}`)}`);
  const closed = once(child, "close");
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill());
  const isOpen = (): boolean => child.exitCode === null && !child.killed;
  while (isOpen() && !(await accepts(local))) await sleep(100);
  if (isOpen()) console.log(`The dashboard is at http://127.0.0.1:${local} until you press Ctrl-C.`);
  await closed;
  if (!child.killed) throw new UserError(`The connection to ${site.name} has ended.`);
}

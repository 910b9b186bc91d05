import { mkdirSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { UserError } from "../config/user-error";
import { call } from "../host/call";
import { succeeded } from "../host/program";
import { workFolder, type Site, type StackIdentity } from "../host/site";
import { HEAD_KEY } from "../plan/placement";
import { ledgerOf, sitesOf, type Recalled } from "./stack/target";

/** A file, since a terminal's output may be kept. `ray job submit` takes it as RAY_AUTH_TOKEN_PATH. */
function keepToken(stack: StackIdentity, token: string): string {
  const file = path.join(workFolder(stack), "ray-token");
  mkdirSync(workFolder(stack), { recursive: true, mode: 0o700 });
  writeFileSync(file, token, { mode: 0o600 });
  return file;
}

/** Of the stack's own Ray, wherever that turned out to listen. */
export async function findDashboard(
  recalled: Recalled,
): Promise<{ site: Site; address: string; port: number; tokenFile?: string }> {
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
  return { site, address, port: Number(port), tokenFile: token && keepToken(ledgerOf(recalled).stack, token) };
}

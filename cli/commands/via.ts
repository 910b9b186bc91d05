import * as path from "node:path";
import { commandFor } from "../../config/advice";
import { InputError } from "../../config/problems";
import { EXIT, messageOf, UserError } from "../../config/user-error";
import { Ssh } from "../../host/ssh";
import { finding, type Check } from "../../operations/doctor/hosts";
import { freePort, portsFor } from "../../operations/ports";
import type { StackOptions } from "../../operations/stack/target";
import type { Variations } from "../../operations/stack/variations";
import { handOver, pullOn, soundModel } from "../../operations/via/hand-over";
import type { Remote } from "../../operations/via/remote";
import { markLatest, setting } from "../../store/stack-config";
import { showChecks } from "./doctor";

// A command for a stack whose controller is another machine is run there, with what it needs from here.

export interface Typed {
  readonly verb: string;
  readonly file: string;
  readonly options: StackOptions &
    Variations & { json?: boolean; dryRun?: boolean; output?: string; port?: number | readonly number[] };
  /** Its options as words, less those that this machine sees to. */
  readonly flags: readonly string[];
  /** What follows the file. */
  readonly words?: readonly string[];
}

/** The result is the exit status. */
export async function forward(remote: Remote, typed: Typed): Promise<number> {
  const { verb, file, options, flags, words = [] } = typed;
  const line = [verb, remote.file, `--stack=${remote.stack}`, ...flags];
  const send = (...more: string[]): Promise<number> => remote.muster([...line, ...more, ...words]);
  if (["up", "preview", "doctor"].includes(verb)) {
    const isLook = verb !== "up" || options.dryRun === true;
    const isKnown = setting(remote.stack, "via") === remote.host;
    if (verb === "doctor")
      return examine(remote, typed, line).finally(() => isKnown || remote.forget().catch(() => undefined));
    await handOver(remote, file, options, isLook);
    return send().finally(() => isLook && !isKnown && remote.forget());
  }
  const model = soundModel(remote, file);
  // These two heed an edit of run.collect.
  if (model && ["down", "pull"].includes(verb)) await remote.bring(file, model, false);
  if (verb === "pull") {
    const { status, here } = await pullOn(remote, file, model, send);
    if (here) console.log(`The stack's results have been copied from ${remote.host} to ${here}`);
    return status;
  }
  if (verb === "report") return report(remote, options.output ?? `${remote.stack}-report.html`, line);
  const port = [options.port ?? []].flat();
  if (verb === "dashboard") return withPorts(remote, [await freePort(port[0], 0)], send);
  if (verb === "forward") {
    // One that is free here may be in use there, where the host's own port is likely to be.
    const spare = await Promise.all(words.slice(port.length).map(() => freePort(undefined, 0)));
    const ports = await portsFor(words, { port: [...port, ...spare] });
    return withPorts(
      remote,
      ports.map(({ local }) => local),
      send,
    );
  }
  const status = await send();
  if (verb === "down" && status === EXIT.done) {
    markLatest(remote.stack, false);
    remote.dropCopy();
    console.log(`Those are on ${remote.host}. ${commandFor("pull")} brings them to this machine.`);
  }
  return status;
}

/** The checks are made there, so the logins that they try are that machine's own. */
async function examine(remote: Remote, { file, options }: Typed, line: readonly string[]): Promise<number> {
  const at = (check: Omit<Check, "where">): Check => ({ where: remote.host, ...check });
  try {
    await handOver(remote, file, options, true);
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof InputError) throw error;
    const [check, fix] =
      error.message === remote.lacksMuster
        ? ["muster", "install this release of muster there, and put it on the login's PATH"]
        : ["reach", `make ssh ${remote.host} log in with no prompt`];
    return showChecks([at(finding(check, messageOf(error).replace(/\s*\n\s*/g, " "), fix))], options);
  }
  const { stdout, stderr } = await remote.capture(["muster", ...line.filter((word) => word !== "--json"), "--json"]);
  if (!/^\[$/m.test(stdout)) throw new UserError(stderr);
  const checks = (JSON.parse(stdout.slice(stdout.search(/^\[$/m))) as Check[]).map((check) => ({
    ...check,
    where: check.where === "this machine" ? remote.host : check.where,
    fix: check.fix && check.check === "reach" ? `on ${remote.host}, with a key of its own: ${check.fix}` : check.fix,
  }));
  return showChecks([at(finding("muster", "is installed, and would be the controller")), ...checks], options);
}

async function report(remote: Remote, output: string, line: readonly string[]): Promise<number> {
  const there = `${remote.site.folder}/report.html`;
  const { status, stderr } = await remote.capture(["muster", ...line, `--output=${there}`]);
  if (stderr) console.error(stderr);
  if (status !== EXIT.done) return status;
  await remote.fetch("report.html", path.resolve(output));
  console.log(`Wrote ${output}`);
  return status;
}

/** Each has one number on both machines, so the address that is printed there holds here too. */
function withPorts(
  remote: Remote,
  ports: readonly number[],
  send: (...flags: string[]) => Promise<number>,
): Promise<number> {
  const tunnels = ports.map((port) => new Ssh(remote.site).forward(port, `127.0.0.1:${port}`, "ignore"));
  return send(...ports.map((port) => `--port=${port}`)).finally(() => {
    for (const tunnel of tunnels) tunnel.kill();
  });
}

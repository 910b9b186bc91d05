import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { Writable } from "node:stream";
import pLimit from "p-limit";
import { UserError } from "../config/user-error";
import { slug } from "../plan/names";
import { Records } from "../plan/records";
import { controllerSteps, OPENING, reaching, SEALED_BASH, SSH, workerKit } from "./kit";
import { rowOf, type SettingsOf, type TagOf, type Verb } from "./protocol";
import { assignments, quote, script, type Settings } from "./shell";
import { isHere, siteCommand, socketOf, type Site } from "./site";

export interface Ending {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Reply<V extends Verb = Verb> extends Ending {
  readonly records: Records<TagOf<V>>;
}

export interface CallOptions {
  /** Takes the output as it comes, in place of the reply. */
  readonly sink?: Writable;
  /** Bash that sets further variables, as a controller has sent it to a joiner. */
  readonly more?: string;
}

/** As in reach.sh. */
export const STATUS = { lacksKit: 96, neverBegan: 97, outOfTime: 124, unreachable: 255 } as const;

const BEGINS = "\nmuster-begins\n";
// Where no shell is above it, bash takes Node's socket on its input for a remote login, and would read ~/.bashrc.
const BASH_FLAGS = ["--norc", "-p", "-c"];

/** Asks a host one verb. It never throws: a host that does not answer is a status like any other. */
export async function call<V extends Verb>(
  site: Site,
  verb: V,
  settings: SettingsOf<V>,
  options: CallOptions = {},
): Promise<Reply<V>> {
  const { seconds, isFirstContact } = rowOf(verb);
  const { text, version } = workerKit();
  const variables = `${assignments({ name: site.name, ...(settings as Settings) })}\n${options.more ?? ""}`;
  const line = `folder=${quote(site.folder)} settings=${quote(variables)}; eval "$settings"; printf '%s' ${quote(BEGINS)}; cd && ${verb}`;
  const withKit = `muster_script=$(cat); eval "$muster_script"\n${text}\n{ ${line}; } </dev/null`;
  const lacking = `[[ $muster_script == ${version}* ]] || exit ${STATUS.lacksKit}`;
  const withoutKit = `{ cd; { muster_script=$(<${quote(`${site.folder}/kit.sh`)}); } 2>/dev/null; ${lacking}; eval "$muster_script"; ${line}; } </dev/null`;

  let ending = await logIn(site);
  if (!ending && !isFirstContact && !isHere(site)) ending = await send(site, withoutKit, seconds, options.sink);
  if (!ending || ending.status === STATUS.lacksKit) ending = await send(site, withKit, seconds, options.sink);
  options.sink?.end();
  return replyOf(ending);
}

export function replyOf<V extends Verb>(ending: Ending): Reply<V> {
  return { ...ending, records: new Records(ending.stdout) };
}

/** Opens the shared connection, unless it is open. The result is the failure. */
export async function logIn(site: Site): Promise<Ending | undefined> {
  // As in connect, in undo.sh.
  if (process.env.muster_silent?.split(" ").some((word) => word === slug(site.name) || word === site.id))
    return { status: STATUS.unreachable, stdout: "", stderr: `${site.name} has been given up.` };
  const socket = socketOf(site);
  if (isHere(site) || (socket && statSync(socket, { throwIfNoEntry: false })?.isSocket())) return undefined;
  const ending = await runScript(reaching(), site, "log_in", {});
  return ending.status === 0 ? undefined : ending;
}

/** As reach does in reach.sh, with no shell in between. */
function startShell(site: Site): ChildProcess {
  const ours = isHere(site) ? /^(PULUMI_|muster_|SSH_CONNECTION$)/ : /^muster_/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !ours.test(name)));
  if (isHere(site)) return spawn(SEALED_BASH[0], SEALED_BASH.slice(1), { env: { ...env, MUSTER_PATH: env.PATH } });
  const socket = socketOf(site) ?? "none";
  return spawn("ssh", [...SSH.shared, "-S", socket, ...site.ssh, ...SSH.call, "exec", ...SEALED_BASH], { env });
}

async function send(site: Site, text: string, seconds: number, sink?: Writable): Promise<Ending> {
  const child = startShell(site);
  const chunks: Buffer[] = [];
  // Whatever the login prints comes first.
  let banner: Buffer | undefined = Buffer.alloc(0);
  const output = new Writable({
    write(chunk: Buffer, _encoding, done) {
      if (banner) {
        const seen: Buffer = Buffer.concat([banner.subarray(-BEGINS.length), chunk]);
        const at = seen.indexOf(BEGINS);
        [chunk, banner] = at < 0 ? [Buffer.alloc(0), seen] : [seen.subarray(at + BEGINS.length), undefined];
      }
      if (sink) sink.write(chunk, done);
      else {
        chunks.push(chunk);
        done();
      }
    },
  });
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    child.kill("SIGKILL");
    // A shared connection holds these for as long as the host's side runs.
    for (const stream of [child.stdout, child.stderr]) stream?.destroy();
    output.end();
  }, seconds * 1000);
  child.stdout?.pipe(output);
  const [{ status, stderr }] = await Promise.all([endingOf(child, `${OPENING}\n${text}\n`), once(output, "finish")]);
  clearTimeout(timer);
  const explained = (code: number, why: string): Ending => ({
    status: code,
    stdout: "",
    stderr: `${stderr}\n${why}`.trim(),
  });
  if (isLate as boolean) return explained(STATUS.outOfTime, `${site.name} did not answer within ${seconds} s.`);
  if (status === STATUS.unreachable)
    return explained(
      status,
      `${site.name} could not be reached. Check that ssh logs in there with no prompt, or ask muster doctor.`,
    );
  if ((banner as Buffer | undefined) && status !== STATUS.lacksKit)
    return explained(
      STATUS.neverBegan,
      `The login on ${site.name} did not run muster's script. Does ~/.bashrc there run exec, exit or read?`,
    );
  return { status, stdout: Buffer.concat(chunks).toString(), stderr };
}

async function endingOf(child: ChildProcess, input: string): Promise<Omit<Ending, "stdout">> {
  const stderr: Buffer[] = [];
  child.stderr?.on("data", (chunk: Buffer) => stderr.push(chunk));
  // A shell that is killed before it has read its input says so by its status.
  child.stdin?.on("error", () => undefined).end(input);
  const [status] = (await once(child, "close").catch((error: unknown) => {
    stderr.push(Buffer.from(String(error)));
    return [STATUS.unreachable];
  })) as [number | null];
  return { status: status ?? 1, stderr: Buffer.concat(stderr).toString().trim() };
}

async function runScript(scripts: string, site: Site, line: string, variables: Settings): Promise<Ending> {
  const child = spawn("bash", [...BASH_FLAGS, 'eval "$(cat)"']);
  const stdout: Buffer[] = [];
  child.stdout.on("data", (chunk: Buffer) => stdout.push(chunk));
  const own = assignments({ ...variables, caller_pid: process.pid, name: site.name });
  const ending = await endingOf(child, `${scripts}\n${siteCommand(site)}\n${own}\n{ ${line}; } </dev/null`);
  return { ...ending, stdout: Buffer.concat(stdout).toString() };
}

/** Runs a line of the controller's scripts against a site, for what takes rsync. */
export function runStep(site: Site, line: string, variables: Settings): Promise<Ending> {
  return runScript(controllerSteps(), site, line, variables);
}

/** Runs a line of attach.sh against a site, on the user's terminal unless its output is `piped`. */
export function attach(site: Site, line: string, piped = false): ChildProcess {
  const text = `${reaching()}\n${script("controller/attach")}\n${siteCommand(site)}\n${line}`;
  return spawn("bash", [...BASH_FLAGS, text], { stdio: piped ? ["ignore", "pipe", "pipe"] : "inherit" });
}

/** @throws UserError with what the host said, unless it is a success. */
export function succeeded<E extends Ending>(ending: E): E {
  if (ending.status !== 0)
    throw new UserError(ending.stderr || `a step on a host failed with exit status ${ending.status}`);
  return ending;
}

const AT_ONCE = 32;

export function inParallel<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const limit = pLimit(AT_ONCE);
  return Promise.all(items.map((item) => limit(work, item)));
}

import type { Writable } from "node:stream";
import pLimit from "p-limit";
import { Records } from "../plan/records";
import { monotonic } from "./clock";
import { explained, openShell, putBack, takeIdleShell } from "./connections";
import { located } from "./joined";
import { workerKit } from "./kit";
import type { Ending } from "./program";
import { rowOf, type SettingsOf, type TagOf, type Verb } from "./protocol";
import { assignments, quote, type Settings } from "./shell";
import { ShellSession, STATUS, type Command } from "./shell-session";
import type { Site } from "./site";

export interface Reply<V extends Verb = Verb> extends Ending {
  readonly records: Records<TagOf<V>>;
}

export interface CallOptions {
  /** Takes the output as it comes, in place of the reply. */
  readonly sink?: Writable;
  /** Bash that sets further variables, as a step has stored it. */
  readonly more?: string;
  /** In place of the verb's own deadline. */
  readonly seconds?: number;
}

/** Asks a host one verb. It never throws: a host that does not answer is a status like any other. */
export async function call<V extends Verb>(
  stored: Site,
  verb: V,
  settings: SettingsOf<V>,
  { sink, more = "", seconds = rowOf(verb).seconds }: CallOptions = {},
): Promise<Reply<V>> {
  const site = located(stored);
  const variables = `${assignments({ name: site.name, ...(settings as Settings) })}\n${more}`;
  const line = `(folder=${quote(site.folder)} settings=${quote(variables)}; perform ${verb}) </dev/null`;
  const read = sink && ((bytes: Buffer) => new Promise((done) => sink.write(bytes, done)));
  const ending = await send(site, { line, seconds, read });
  sink?.end();
  return replyOf(ending);
}

/** As `call`, with all of the verb's settings in the bash that a step has stored. */
export function callStored(site: Site, verb: Verb, settings: string, options?: CallOptions): Promise<Reply> {
  return call(site, verb, {}, { ...options, more: settings });
}

export function replyOf<V extends Verb>(ending: Ending): Reply<V> {
  return { ...ending, records: new Records(ending.stdout) };
}

async function send(site: Site, command: Command): Promise<Ending> {
  const used = takeIdleShell(site);
  const shell = used ?? (await openShell(site));
  if (!(shell instanceof ShellSession)) return shell;
  const ending = (await checkAlive(shell, command)) ?? (await loadKit(site, shell)) ?? (await shell.run(command));
  const wasDead = used && !shell.isOpen && !shell.hasBegun && ending.status !== STATUS.outOfTime;
  putBack(site, shell);
  return wasDead ? send(site, command) : explained(site, ending, command.seconds);
}

const FRESH_FOR = 1000;

/** What is sent to a host that has been cut off arrives once it is back, however late. So only a no-op goes unasked. */
async function checkAlive(shell: ShellSession, { seconds }: Command): Promise<Ending | undefined> {
  if (monotonic() - shell.answeredAt < FRESH_FOR) return undefined;
  const ending = await shell.run({ line: ":", seconds: Math.min(seconds, 60) });
  return ending.status === 0 ? undefined : ending;
}

/** It is sent only if the host has no copy of this version. The result is the failure. */
async function loadKit({ folder }: Site, shell: ShellSession): Promise<Ending | undefined> {
  if (shell.hasKit) return undefined;
  const { text, version } = workerKit();
  const stored = `cd; { muster_script=$(<${quote(`${folder}/kit.sh`)}); } 2>/dev/null; [[ $muster_script == ${version}* ]]`;
  const evaluate = 'eval "$muster_script"';
  let ending = await shell.run({ line: `${stored} && ${evaluate}`, seconds: 60 });
  // bash reads a pipe byte by byte, which would take longer than most calls do.
  const sent = `muster_script=$(head -c ${Buffer.byteLength(text)}) && ${evaluate}`;
  if (ending.status !== 0 && shell.isOpen) ending = await shell.run({ line: sent, data: text, seconds: 600 });
  shell.hasKit = ending.status === 0;
  if (shell.hasKit) return undefined;
  shell.close();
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

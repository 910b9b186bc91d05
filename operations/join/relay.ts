import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UserError } from "../../config/user-error";
import { notesIn } from "../../store/results/notes";
import { matchedIn } from "../../run/outputs/copy-plan";
import { endOf, exitsIn, outcomeOf } from "../../plan/outcome";
import { pack } from "../../sources/joiners/archive";
import {
  JOINED,
  LOG,
  RECORD,
  Refused,
  type Client,
  type Pull,
  type Receipt,
  type Report,
} from "../../sources/joiners/protocol";
import type { Box } from "./own-worker";

// A joiner's part once its ranks have started. They do not need it, nor does it need the controller to be there.

const LOG_BYTES_AT_ONCE = 1 << 20;
// While the controller answers. Destroy waits for these, so they must come to an end.
const UPLOADS = 3;

/** A run that was started here and that the controller has not had all of, as after a restart of `muster join`. */
export function unsentRun(box: Box): string | undefined {
  const current = path.join(box.folder, "current");
  const run = fs.existsSync(current) ? fs.readFileSync(current, "utf8").trim() : "";
  const has = (name: string): boolean => fs.existsSync(path.join(box.runFolder(run), name));
  return run && has("ready") && !has("delivered") && !has("refused") ? run : undefined;
}

/** Sends the run's records, logs and results until all have arrived. True if this box's ranks all exited 0. */
export async function relay(
  box: Box,
  client: Client,
  run: string,
  leaving: AbortSignal,
  say: (line: string) => void,
): Promise<boolean> {
  const folder = box.runFolder(run);
  const { name } = box.options;
  say(`Running ${run}. The logs are in ${folder}.`);
  let sizes: Receipt["sizes"] = {};
  let failures = 0;
  let pull: Pull | undefined;
  let stopping: Promise<unknown> | undefined;
  const stop = (): Promise<unknown> => (stopping ??= box.do("stop_runs", {}).catch(() => undefined));
  const report = async (last: boolean): Promise<boolean> => {
    const records = readRecords(folder, last);
    const logs = readLogs(folder, sizes);
    const kept = last ? notesIn(path.join(box.folder, "outbox", run), /^KEPT-ON-/).join("\n") : undefined;
    const matched = last ? matchedIn(box.folder, run) : undefined;
    const receipt = await client.ask<Receipt>("/report", { name, run, records, logs, kept, matched } satisfies Report);
    ({ sizes, pull } = receipt);
    box.collectRules = receipt;
    if (receipt.stop) void stop();
    return Object.keys(logs).length === 0;
  };
  for (;;) {
    if (leaving.aborted) void stop();
    let isOver = false;
    try {
      isOver = !(await box.do("report", {})).records.all("supervised").includes(JOINED);
      for (let batch = 0; batch < 50 && !(await report(false));) batch++;
      if (pull && !isOver) await answerPull(box, client, run, pull, () => report(false));
      if (isOver && (await report(false))) {
        const failure = await sendResults(box, client, run, () => report(false));
        if (failure && ++failures < UPLOADS) throw failure;
        if (failure) fs.writeFileSync(path.join(folder, "unsent"), "");
        await report(true);
        if (failure) throw new Refused(410, failure.message);
        break;
      }
    } catch (error) {
      const isForgotten = error instanceof Refused && error.status === 410;
      if (isForgotten || (isOver && leaving.aborted)) {
        await stop();
        if (isForgotten) fs.writeFileSync(path.join(folder, "refused"), "");
        throw new UserError(`The results of run ${run} were NOT sent: ${messageOf(error)}. They are in ${box.folder}.`);
      }
      if (!leaving.aborted) say(`Sending to the controller failed, and is tried again: ${messageOf(error)}`);
    }
    await sleep(1000);
  }
  fs.writeFileSync(path.join(folder, "delivered"), "");
  box.confirmDelivery();
  fs.rmSync(path.join(box.folder, "outbox", run), { recursive: true, force: true });
  const exits = Object.entries(readRecords(folder, false)).filter(([file]) => file.endsWith(".exit"));
  const ends = exitsIn(exits.map(([, text]) => text)).map(endOf);
  const state = ends.length > 0 ? outcomeOf(ends) : "failed";
  say(`Run ${run} ${state === "stopped" ? "was" : "has"} ${state} here. Its logs and results are with the controller.`);
  return state === "succeeded";
}

/** `over` is held back until all else has arrived, since the controller then takes the run's results as whole. */
function readRecords(folder: string, last: boolean): Report["records"] {
  const names = fs
    .readdirSync(folder)
    .filter((name) => RECORD.test(name) && name !== "over")
    .sort();
  const records = names.map((name) => [name, fs.readFileSync(path.join(folder, name), "utf8")] as const);
  return { ...Object.fromEntries(records), ...(last && { over: "" }) };
}

function readLogs(folder: string, sizes: Receipt["sizes"]): Report["logs"] {
  const behind = fs
    .readdirSync(folder)
    .filter((name) => LOG.test(name) && fs.statSync(path.join(folder, name)).size > (sizes[name] ?? -1));
  return Object.fromEntries(
    behind.map((name) => {
      const offset = sizes[name] ?? 0;
      const buffer = Buffer.alloc(Math.floor(LOG_BYTES_AT_ONCE / behind.length));
      const file = fs.openSync(path.join(folder, name), "r");
      const length = fs.readSync(file, buffer, { position: offset });
      fs.closeSync(file);
      return [name, { offset, bytes: buffer.toString("base64", 0, length) }];
    }),
  );
}

async function answerPull(
  box: Box,
  client: Client,
  run: string,
  { id, paths }: Pull,
  heartbeat: () => Promise<unknown>,
): Promise<void> {
  const record = path.join(box.runFolder(run), "pulled");
  if (fs.existsSync(record) && fs.readFileSync(record, "utf8").startsWith(id)) return;
  fs.writeFileSync(record, "sending");
  const failure = await sendResults(box, client, run, heartbeat, paths);
  fs.writeFileSync(record, failure ? `${id} failed` : id);
}

async function sendResults(
  box: Box,
  client: Client,
  run: string,
  heartbeat: () => Promise<unknown>,
  paths?: readonly string[],
): Promise<Error | undefined> {
  const beating = setInterval(() => void heartbeat().catch(() => undefined), 3000);
  try {
    const results = path.join(await box.gather(run, paths), JOINED);
    const query = new URLSearchParams({ name: box.options.name, run });
    if (fs.existsSync(results)) await client.ask(`/results?${query.toString()}`, pack(results));
    return undefined;
  } catch (error) {
    return new Error(messageOf(error));
  } finally {
    clearInterval(beating);
  }
}

import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer, type AddressInfo, type Socket } from "node:net";
import * as path from "node:path";
import { inspect } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { messageOf, UserError } from "../../config/user-error";
import { keepShells, logInEarly } from "../../host/connections";
import { listening, say } from "../../host/narration";
import { exitWithProcess } from "../../host/parent";
import type { Site } from "../../host/site";
import { sizeJob } from "../../sources/slurm/request";
import type { WaitJob } from "../../store/jobs";
import { needsMigration, updateRunState } from "../../store/state-file";
import { StepProgress } from "../hosts/progress";
import { instruct, startListener } from "../launch/daemon-process";
import { launch } from "../launch/launch";
import { wait } from "../launch/wait";
import { checkJoined } from "../network/ray-check";
import { link, linkNeighbour } from "../network/tunnels";
import { publish } from "../publish/publish";
import { bringUpNode, build, claim, claimMachine, openHub, probe } from "./creates";
import { dismissDaemon, endRun, releaseClaim, stopListener, takeNodeDown, undoPart, withdrawPublish } from "./deletes";
import { emptyMachineOfStep } from "./machines";
import { Step } from "./step";

// One process does all of an operation's work with the hosts, and keeps a shell open on each. A Command only hands it
// its variables: see steps.sh. It ends with the operation.

type Handler = (step: Step, progress: StepProgress) => Promise<unknown>;

/** For a step that speaks to every host at once. Its job and its result are JSON. */
function withJob(perform: (job: never, operation: string) => Promise<unknown>): Handler {
  return async (step, progress) => {
    progress.mark(step.name);
    const result = await perform(JSON.parse(step.text("muster_record")) as never, step.operation.id);
    return result === undefined ? undefined : JSON.stringify(result);
  };
}

// Stacks have these names stored.
const CREATES = {
  claim,
  claim_machine: claimMachine,
  hub: openHub,
  link: withJob(link),
  neighbour: withJob(linkNeighbour),
  bring_up: bringUpNode,
  joined: withJob(checkJoined),
  probe,
  size_job: withJob(sizeJob),
  publish: withJob(publish),
  listen: withJob(startListener),
  build,
  launch: withJob(launch),
  instruct: withJob(instruct),
  wait: withJob((job: WaitJob) => wait(job)),
} satisfies Record<string, Handler>;

const DELETES = {
  release_claim: releaseClaim,
  empty_machine: emptyMachineOfStep,
  undo_part: undoPart,
  take_node_down: takeNodeDown,
  withdraw_publish: withdrawPublish,
  stop_listener: stopListener,
  end_run: endRun,
  dismiss_daemon: dismissDaemon,
} satisfies Record<string, (step: Step) => Promise<void>>;

export type CreateName = keyof typeof CREATES;
export type DeleteName = keyof typeof DELETES;

async function perform(step: Step): Promise<unknown> {
  const { name, operation } = step;
  // So that what an earlier release has left running is stopped before any step acts.
  if (needsMigration(operation.stack)) updateRunState(operation.stack, (state) => ({ state }));
  if (name === "empty_machine") return DELETES[name](step);
  if (name in DELETES) return DELETES[name as DeleteName](step).catch((error: unknown) => say(messageOf(error)));
  if (!(name in CREATES)) throw new UserError("This step was stored by a newer release of muster. Upgrade muster.");
  const progress = new StepProgress(step.operation.up.timeline, step.text("muster_record") ? "" : step.site.id);
  try {
    const result = await CREATES[name as CreateName](step, progress);
    progress.end(false);
    return result;
  } catch (error) {
    progress.end(true);
    throw error;
  }
}

/** Each record is a stream's number or `x` for the exit status, then its text, and NUL. */
async function answer(socket: Socket, step: Step): Promise<void> {
  const send = (kind: string, text: string): void => void socket.write(`${kind}${text.replaceAll("\0", "")}\0`);
  // Pulumi kills its Commands only all at once, when it is cancelled.
  const cancel = (): never => process.exit(1);
  socket.on("close", cancel);
  let status = 0;
  const result = await listening(
    (line) => send("2", line),
    () => perform(step),
  ).catch((error: unknown) => {
    status = 1;
    return error instanceof UserError ? error.message : inspect(error);
  });
  if (typeof result === "string" && result) send("1", result.replace(/\n$/, ""));
  socket.off("close", cancel);
  send("x", String(status));
  socket.end();
}

// What steps.sh ends with.
const END = "\0muster-ends\0\0";

export interface EarlyStart {
  /** Where the steps look for its address. */
  readonly file: string;
  /** It logs in to these while Pulumi starts. */
  readonly sites: readonly Site[];
}

/** Until the process `pid` has ended. */
export async function serveSteps(pid: number, early?: EarlyStart): Promise<void> {
  const theirs = randomBytes(16).toString("hex");
  const ours = randomBytes(16).toString("hex");
  keepShells();
  const server = createServer({ noDelay: true }, (socket) => {
    let received = "";
    socket.setEncoding("utf8").on("error", () => undefined);
    socket.on("data", (chunk: string) => {
      const wasGreeted = received.length >= theirs.length;
      received += chunk;
      if (received.length < theirs.length) return;
      if (!timingSafeEqual(Buffer.from(received.slice(0, theirs.length), "latin1"), Buffer.from(theirs)))
        socket.destroy();
      else if (!wasGreeted) socket.write(`${ours}\n`);
      else if (received.endsWith(END)) void answer(socket, new Step(received.slice(theirs.length).split("\0")));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  exitWithProcess(pid);
  const address = `${(server.address() as AddressInfo).port} ${theirs} ${ours}`;
  if (!early) return void process.stdout.write(`${address}\n`);
  process.on("exit", () => fs.rmSync(path.dirname(early.file), { recursive: true, force: true }));
  writeFileAtomic.sync(early.file, `${address}\n`, { fsync: false });
  logInEarly(early.sites);
}

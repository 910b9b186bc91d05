// Takes one order of `muster run` to a stack, and starts or queues its run there.
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { addressing, type Audience } from "../../config/advice";
import { InputError } from "../../config/problems";
import { clusterNameOf } from "../../config/slurm";
import { UserError } from "../../config/user-error";
import { exclusively } from "../../host/lock";
import { say } from "../../host/narration";
import { newRunId } from "../../plan/names";
import type { GpusByHost } from "../../plan/spread";
import { History, type RunEntry } from "../../store/history/history";
import { ownerIn } from "../../store/project/owner";
import type { Submission } from "../../store/request";
import { unreserve } from "../../store/reservation";
import { runFileAt, runOrigin, runStacksOf, savedOrigin, setting } from "../../store/stack-config";
import type { Onlooker } from "../pulumi/operation";
import { saveRunFile, submit, type Submitted } from "../run";
import { hostsOf, runFileOf } from "../run-file";
import { emptiesOutput, namedStack, SAVED, stackForRun } from "../run-stack";
import { handOver } from "../via/hand-over";
import { Remote } from "../via/remote";
import { GpuChoice } from "./gpu-choice";
import { stacksOfInputs } from "./host-queue";
import type { RunOrder } from "./order";

const MOST_RACES = 8;

export interface Start {
  readonly history: History;
  readonly order: RunOrder;
  readonly entry: RunEntry;
  /** Set with `--gpus`, for a run of this machine's. */
  readonly choice?: GpuChoice;
  /** The GPUs that it has claimed already. */
  readonly chosen?: GpusByHost;
  readonly queue?: boolean;
  readonly submission?: Submission;
  readonly onlooker: Onlooker & { interrupt: AbortSignal };
}

export interface Begun {
  readonly stack: string;
  /** For the messages about it. */
  readonly audience: Audience;
  /** For a run whose controller is another machine, which has been sent all that it needs. */
  readonly remote?: { readonly remote: Remote; readonly before?: string; readonly mark?: string };
  readonly submitted?: Submitted;
}

/** A run that loses its GPUs to another as it starts chooses again. */
export async function begin(start: Start): Promise<Begun> {
  const { history, order, choice, queue } = start;
  const replaced = namedStack(order.folder, order.options);
  let { entry, chosen } = start;
  for (let races = 0; ; races++) {
    chosen ??= await choice?.claim(entry, replaced);
    if (choice && !chosen && !queue) throw choice.refusal();
    const gpus = chosen;
    const work = (): Promise<Begun> => beginOn({ ...start, entry, chosen: gpus }, gpus ?? choice?.placesToWait);
    try {
      // The folder's stacks have only one saved file between them.
      return await (order.options.save ? exclusively(runFileAt(order.folder), work) : work());
    } catch (error) {
      const mayHaveLost = error instanceof UserError && !(error instanceof InputError) && races < MOST_RACES;
      if (
        !mayHaveLost ||
        !chosen ||
        !(error.message.includes("has just been taken") || (await choice?.hasLost(chosen, replaced)))
      )
        throw error;
    }
    entry = renewed(history, entry);
    chosen = undefined;
  }
}

/** For another try under the same number. Nothing is kept of one whose ranks never began. */
export function renewed(history: History, entry: RunEntry, more: Partial<RunEntry> = {}): RunEntry {
  const { folder } = history.entry(entry.number) ?? {};
  if (folder) fs.rmSync(folder, { recursive: true, force: true });
  const anew = { id: newRunId(), folder: undefined, claims: undefined, ...more };
  return history.amend([entry.number], () => anew)[0] ?? entry;
}

async function beginOn(start: Start, places: GpusByHost | undefined): Promise<Begun> {
  const { history, order, entry, chosen, onlooker } = start;
  const { folder, command, options, values } = order;
  const counts = places && new Map([...places].map(([host, { length }]) => [host, options.gpus === 0 ? 0 : length]));
  const settled =
    options.slurm === undefined
      ? places && [...places.keys()]
      : options.hosts
        ? undefined
        : [clusterNameOf(options.slurm)];
  const hosts = settled ?? ((options.gpus ?? options.slurm) === undefined ? hostsOf(options) : undefined);
  const { stack, own, remote, before } = await stackForRun(folder, options, {
    hosts,
    isStrict: settled !== undefined,
    spared: stacksOfInputs(history, entry),
  });
  try {
    history.amend([entry.number], () => ({ stack, via: remote?.host }));
    const isElsewhere = remote !== undefined;
    const described = runFileOf(folder, command, { ...options, counts, isElsewhere });
    const beside = runStacksOf(folder).flatMap((each) => (each.stack === stack ? [] : each.stack));
    const saved = options.save ? path.resolve(SAVED) : undefined;
    // A file is for other days too, on which another host may have the GPUs.
    const lasting = counts?.size === 1 ? runFileOf(folder, command, { ...options, isElsewhere }) : described;
    if (saved) saveRunFile(saved, lasting.textWith("."), stack, beside);
    fs.mkdirSync(path.dirname(own), { recursive: true, mode: 0o700 });
    writeFileAtomic.sync(own, (saved ? lasting : described).textWith(folder), { fsync: false });
    described.notes.forEach(say);

    const file = saved ?? own;
    const config = { ...runOrigin(folder, own), ...(saved && savedOrigin(saved)) };
    const claimant = ownerIn(folder, saved);
    const audience = {
      stackFlags: ` --stack ${stack}`,
      optionsFile: own,
      neighbours: beside,
      run: { id: entry.id, number: entry.number },
    };
    if (remote) {
      const mark = setting(stack, "lastUp");
      const set = Object.entries(values).map((pair) => pair.join("="));
      await handOver(remote, file, { set }, false, { config, claimant });
      return { stack, audience, remote: { remote, before, mark } };
    }
    const submission = {
      ...start.submission,
      id: entry.id,
      gpus: chosen && Object.fromEntries(chosen),
      isInteractive: options.interactive,
      emptiesOutput: emptiesOutput(options),
      epoch: entry.typed?.epoch,
    };
    const setup = {
      config,
      claimant,
      values,
      submission,
      resume: options.resume,
      queue: start.queue && !chosen ? true : undefined,
    };
    return { stack, audience, submitted: await addressing(audience, () => submit(file, stack, setup, onlooker)) };
  } catch (error) {
    unreserve(stack);
    throw error;
  }
}

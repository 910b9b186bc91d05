// What to do about a failure is data, or a command by its verb. It is put in words here, for whoever is to read it.

import { AsyncLocalStorage } from "node:async_hooks";

export interface Audience {
  /** What a muster command needs in order to mean the stack, such as ` --stack a`. */
  readonly stackFlags?: string;
  /** Set for a stack that only `pulumi` changes. */
  readonly pulumiFlags?: string;
  /** The file that stands for the options of `muster run`. The user has never seen it. */
  readonly optionsFile?: string;
  /** The run that the command is about, and its number in the project. */
  readonly run?: { readonly id: string; readonly number: number };
  /** The folder's other stacks. */
  readonly neighbours?: readonly string[];
}

let audienceOf = (): Audience => ({});

/** For all that this process says from now on. It is asked each time, since the stack that a bare command means may change. */
export function addressTo(audience: () => Audience): void {
  audienceOf = audience;
}

const ofWork = new AsyncLocalStorage<Audience>();

/** For a process that sees to several runs at once. */
export function addressing<T>(those: Audience, work: () => T): T {
  return ofWork.run(those, work);
}

export function audience(): Audience {
  return ofWork.getStore() ?? audienceOf();
}

/** What a message calls the run with this id. */
export function runName(id: string): string {
  const { run } = audience();
  return run?.id === id ? String(run.number) : id;
}

type Verb = "up" | "down" | "status" | "logs" | "wait" | "stop" | "pull" | "doctor" | "runs" | "gpus" | "start";

/** The command that does this to the stack in question, as it can be typed. */
export function commandFor(verb: Verb, options?: string): string {
  const { stackFlags = "", pulumiFlags, run } = audience();
  const rest = options ? ` ${options}` : "";
  const takesRun = ["status", "logs", "wait", "stop", "pull"].includes(verb) && !rest.includes("--step");
  if (run && takesRun) return `muster ${verb}${rest} --run ${run.number}`;
  if (pulumiFlags === undefined) return `muster ${verb}${stackFlags}${rest}`;
  // These go by the folder's file.
  if (verb === "doctor" || verb === "gpus") return `muster ${verb}${rest}`;
  if (verb === "down") return `pulumi destroy${pulumiFlags}`;
  if (verb !== "up") return `muster ${verb}${stackFlags}${rest}`;
  const config = { "--rerun": `muster:rerun=${Date.now()}`, "--queue": "muster:queue=true" }[options ?? ""];
  return `pulumi up${pulumiFlags}${config ? ` --config ${config}` : ""}`;
}

/** A fix that is an option for some users and a key for others. */
export type Remedy =
  | { readonly kind: "no GPUs" }
  /** `holders` are the stacks that have them. */
  | {
      readonly kind: "GPUs held";
      readonly instead: "fewer" | "another host" | "free ones";
      readonly holders: readonly string[];
    };

const INSTEAD = {
  fewer: { file: "ask for fewer", options: "ask for fewer" },
  "another host": { file: "list another host in compatible_ips", options: "name another host with -H" },
  "free ones": { file: "ask for free ones with {gpu: N}", options: "take free ones with --devices gpu:N" },
};

export function describeFix(fix: string | Remedy): string {
  if (typeof fix === "string") return fix;
  const { optionsFile, neighbours = [] } = audience();
  if (fix.kind === "no GPUs")
    return `check the driver, or ${optionsFile ? "pass --devices cpu:N" : "write local_devices: {cpu: N}"} for ranks without a GPU`;
  const instead = INSTEAD[fix.instead];
  const waiting = optionsFile
    ? `wait your turn with --queue, or ${instead.options}`
    : `wait your turn with --queue or run.queue, ${instead.file}, or set run.share_devices: true`;
  const own = neighbours.find((stack) => fix.holders.includes(stack));
  if (own === undefined) return waiting;
  return `${waiting}\nStack ${own} is this folder's. To end its run and take its place, pass --replace --stack ${own}. To start after it, pass --queue.`;
}

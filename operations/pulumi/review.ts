import { whyRestarts } from "../../run/reconcile/restarts";
import { HEAD_KEY } from "../../plan/placement";
import type { EngineStep as Step, Events } from "../../toolchain/internals/event-log";
import { labelOf, removes, roleIn, subjectOf } from "./steps";

// Puts Pulumi's preview in the user's terms.

export interface Change {
  readonly topic: "Run" | "Workers" | "VMs" | "Hosts and tunnels";
  /** The user's own name for it, which may hold any text. */
  readonly subject?: string;
  readonly host?: string;
  readonly what: string;
  /** The program's own warnings tell of it too. */
  readonly isAnnounced?: boolean;
}

export interface Review {
  readonly changes: readonly Change[];
  readonly warnings: readonly string[];
  /** The size of each VM that the stack has afterwards. */
  readonly billed: readonly string[];
}

const OPERATIONS = ["create", "update", "replace", "delete"] as const;
type Phrases = Partial<Record<(typeof OPERATIONS)[number], string>>;

/** `isRerun` if the user has asked for a new run whatever has changed. */
export function reviewOf({ steps, warnings }: Events, isRerun = false): Review {
  const acting = new Map(
    steps.filter(({ op }) => OPERATIONS.some((each) => each === op)).map((step) => [roleIn(step), step]),
  );
  const changes = [
    ...runChanges(acting, isRerun),
    ...[...acting].flatMap(([role, step]) => changeOf(role, step, acting)),
  ];
  const rest: Change = { topic: "Hosts and tunnels", what: "Settings change, and nothing restarts" };
  const staying = steps.filter((step) => subjectOf(step)?.kind === "vm" && !removes(step));
  return {
    changes: changes.length === 0 && acting.size > 0 ? [rest] : changes,
    warnings,
    billed: [...new Map(staying.map((step) => [step.urn, sizeIn(step)])).values()],
  };
}

function sizeIn(step: Step): string {
  const { instanceType, machineType } = (step.new ?? step.old)?.inputs ?? {};
  return String(instanceType ?? machineType).replace(/[^\w.-]/g, "");
}

function differs(step: Step, name: string): boolean {
  return labelOf(step.old, name) !== labelOf(step.new, name);
}

const OF_HOSTS: Readonly<Record<string, Phrases>> = {
  claim: { create: "is added", delete: "is cleaned and leaves", replace: "moves to another machine or folder" },
  tunnel: {
    create: "gets a tunnel",
    delete: "loses its tunnel",
    replace: "gets a new tunnel",
    update: "has its tunnel renewed",
  },
  setup: { update: "is set up again" },
};

/** The ledger, the probes and the like only follow from other changes. */
function changeOf(role: string, step: Step, acting: ReadonlyMap<string, Step>): Change[] {
  const { kind = "", host } = subjectOf(step) ?? {};
  const say = (phrases: Phrases, change: Omit<Change, "what">): Change[] => {
    const what = phrases[step.op as keyof Phrases];
    return what ? [{ ...change, what }] : [];
  };
  if (kind === "vm") {
    const phrases = {
      create: "is rented",
      replace: "is ended and rented anew",
      delete: "is ended",
      update: "changes in place",
    };
    return say(phrases, { topic: "VMs", subject: host, isAnnounced: step.op !== "update" }).map((change) => ({
      ...change,
      what: `${change.what} (${sizeIn(step)})`,
    }));
  }
  if (kind === "cloud") {
    const phrases = { create: "is created", update: "changes", replace: "is replaced", delete: "is deleted" };
    return say(phrases, { topic: "VMs", subject: role });
  }
  if (kind !== "head" && kind !== "worker")
    return say(OF_HOSTS[kind] ?? {}, { topic: "Hosts and tunnels", subject: host });
  const followsHead = kind === "worker" && acting.get(HEAD_KEY)?.op === "replace";
  const before = labelOf(step.old, "made_of");
  const after = labelOf(step.new, "made_of");
  const replace = `restarts: ${whyRestarts({ dead: differs(step, "generation"), followsHead, before, after })}`;
  const update = `${differs(step, "files") ? "has its files synced" : "is updated"}, and keeps running`;
  return say(
    { create: "starts", delete: "stops", replace, update },
    { topic: "Workers", subject: role.replace(/@.*/, ""), host, isAnnounced: step.op === "replace" },
  );
}

function runChanges(acting: ReadonlyMap<string, Step>, isRerun: boolean): Change[] {
  const publish = acting.get("publish");
  const launch = acting.get("launch");
  const names = { source: "source", commit: "commit", build: "build command", command: "command", args: "arguments" };
  const changed = Object.entries(names).flatMap(([key, name]) =>
    publish?.op === "update" && differs(publish, key) ? name : [],
  );
  if (launch?.old && launch.new && differs(launch, "env")) changed.push("env");
  const why =
    changed.length > 0
      ? `its ${new Intl.ListFormat("en-GB").format(changed)} changed`
      : isRerun
        ? "you have asked for a new one"
        : "its workers or settings changed, or it was stopped";
  const phrases: Phrases = {
    create: "A run starts",
    delete: "The run is stopped and removed",
    replace: `The run restarts: ${why}`,
  };
  const what = launch
    ? phrases[launch.op as keyof Phrases]
    : publish && `A new run is published, and waits for the one that is going: ${why}`;
  return what ? [{ topic: "Run", what }] : [];
}

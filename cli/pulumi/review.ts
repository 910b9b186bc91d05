import { stripVTControlCharacters } from "node:util";
import { UserError } from "../../config/user-error";
import { whyRestarts } from "../../controller/reconcile/restarts";
import { COMMAND_TYPE } from "../../controller/state/record";
import { INSTANCE_TYPES } from "../../controller/state/stored-machine";
import { HEAD_KEY } from "../../plan/placement";
import { nameIn } from "../../toolchain/internals/deployment";

// Puts Pulumi's preview in the user's terms. It reads only names and labels, which hold no secret.

export interface Change {
  readonly topic: "Run" | "Workers" | "VMs" | "Hosts and tunnels";
  /** The user's own name for it, which may hold any text. */
  readonly subject?: string;
  readonly host?: string;
  readonly what: string;
}

export interface Review {
  readonly changes: readonly Change[];
  readonly warnings: readonly string[];
}

interface State {
  readonly type: string;
  readonly inputs?: { environment?: Record<string, unknown>; instanceType?: unknown; machineType?: unknown };
}

interface Step {
  readonly op: string;
  readonly urn: string;
  readonly oldState?: State;
  readonly newState?: State;
}

const OPERATIONS = ["create", "update", "replace", "delete"] as const;
type Phrases = Partial<Record<(typeof OPERATIONS)[number], string>>;

/** @throws UserError if the preview has failed. */
export function reviewOf(json: string): Review {
  const { steps = [], diagnostics = [] } = JSON.parse(json) as {
    steps?: Step[];
    diagnostics?: { severity: string; message: string }[];
  };
  const said = (level: string): string[] =>
    diagnostics
      .filter(({ severity }) => severity === level)
      .map(({ message }) => stripVTControlCharacters(message).trim());
  if (said("error").length > 0) throw new UserError(said("error").join("\n"));
  const acting = new Map(
    steps.filter(({ op }) => OPERATIONS.some((each) => each === op)).map((step) => [roleIn(step), step]),
  );
  const changes = [...runChanges(acting), ...[...acting].flatMap(([role, step]) => changeOf(role, step, acting))];
  const rest: Change = { topic: "Hosts and tunnels", what: "Settings change, and nothing restarts" };
  return {
    changes: changes.length === 0 && acting.size > 0 ? [rest] : changes,
    warnings: said("warning"),
  };
}

function roleIn({ urn }: Step): string {
  return nameIn(urn).replace(/^cluster-/, "");
}

function label(state: State | undefined, name: string): string | undefined {
  const value = state?.inputs?.environment?.[`muster_${name}`];
  return typeof value === "string" ? value : undefined;
}

function differs({ oldState, newState }: Step, name: string): boolean {
  return label(oldState, name) !== label(newState, name);
}

/** The ledger, the probes and the like only follow from other changes. */
function changeOf(role: string, step: Step, acting: ReadonlyMap<string, Step>): Change[] {
  const state = step.newState ?? step.oldState;
  const say = (topic: Change["topic"], subject: string, phrases: Phrases, host?: string): Change[] => {
    const what = phrases[step.op as keyof Phrases];
    return what ? [{ topic, subject, host, what }] : [];
  };
  const asHost = (slug: string): string => slug.replace(/^(.*)\+(\d+)$/, "@$1:$2");
  if (Object.values(INSTANCE_TYPES).includes(state?.type ?? "")) {
    const size = String(state?.inputs?.instanceType ?? state?.inputs?.machineType).replace(/[^\w.-]/g, "");
    const phrases = {
      create: "is rented",
      replace: "is ended and rented anew",
      delete: "is ended",
      update: "changes in place",
    };
    return say("VMs", asHost(role), phrases).map((change) => ({ ...change, what: `${change.what} (${size})` }));
  }
  if (state?.type !== COMMAND_TYPE) {
    const isCloud = /^(aws|gcp):/.test(state?.type ?? "");
    return isCloud
      ? say("VMs", role, { create: "is created", update: "changes", replace: "is replaced", delete: "is deleted" })
      : [];
  }
  if (label(state, "token") !== undefined) {
    const followsHead = role !== HEAD_KEY && acting.get(HEAD_KEY)?.op === "replace";
    const [before, after] = [label(step.oldState, "made_of"), label(step.newState, "made_of")];
    const replace = `restarts: ${whyRestarts({ dead: differs(step, "generation"), followsHead, before, after })}`;
    const update = `${differs(step, "files") ? "has its files synced" : "is updated"}, and keeps running`;
    return say(
      "Workers",
      role.replace(/@.*/, ""),
      { create: "starts", delete: "stops", replace, update },
      label(state, "host"),
    );
  }
  const [, host = "", kind = ""] = /^(.*)-(claim|tunnel|setup)$/.exec(role) ?? [];
  const byKind: Record<string, Phrases> = {
    claim: { create: "is added", delete: "is cleaned and leaves", replace: "moves to another machine or folder" },
    tunnel: {
      create: "gets a tunnel",
      delete: "loses its tunnel",
      replace: "gets a new tunnel",
      update: "has its tunnel renewed",
    },
    setup: { update: "is set up again" },
  };
  return say("Hosts and tunnels", asHost(host), byKind[kind] ?? {});
}

function runChanges(acting: ReadonlyMap<string, Step>): Change[] {
  const [publish, launch] = [acting.get("publish"), acting.get("launch")];
  const names = { source: "source", commit: "commit", build: "build command", command: "command", args: "arguments" };
  const changed = Object.entries(names).flatMap(([key, name]) =>
    publish?.op === "update" && differs(publish, key) ? name : [],
  );
  if (launch?.oldState && launch.newState && differs(launch, "env")) changed.push("env");
  const why =
    changed.length > 0
      ? `its ${new Intl.ListFormat("en-GB").format(changed)} changed`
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

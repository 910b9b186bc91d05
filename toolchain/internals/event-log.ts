import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { typeIn } from "./deployment";
import { throughPipe } from "./event-pipe";

// What an operation does, from the engine's own events. The flag is the one that Pulumi's Automation API uses.
// The SDK's debug messages are among them, with every secret in plain text, so they must reach no file.

const inputs = z.object({
  environment: z.record(z.string(), z.unknown()).optional().catch(undefined),
  instanceType: z.unknown().optional(),
  machineType: z.unknown().optional(),
});
const state = z.object({ inputs: inputs.nullish() }).nullish();
const ofStep = z.object({
  metadata: z.object({ op: z.string(), urn: z.string(), type: z.string(), old: state, new: state }),
});
const logged = z.object({
  diagnosticEvent: z
    .object({
      severity: z.string(),
      message: z.string(),
      urn: z.string().optional(),
      ephemeral: z.boolean().optional(),
    })
    .optional(),
  resourcePreEvent: ofStep.optional(),
  resOutputsEvent: ofStep.optional(),
  resOpFailedEvent: ofStep.optional(),
});

/** What the engine does to one resource. Its secrets are left out. */
export type EngineStep = z.output<typeof ofStep>["metadata"];

export interface Said {
  /** A `status` is a line of a step's stderr. */
  readonly kind: "error" | "warning" | "info" | "status";
  readonly text: string;
  /** Undefined if it is of the program or the engine. */
  readonly urn?: string;
}

export type EngineEvent = Said | { readonly kind: "begun" | "done" | "failed"; readonly step: EngineStep };

export interface Events {
  readonly steps: readonly EngineStep[];
  readonly errors: readonly Said[];
  readonly warnings: readonly string[];
}

const ENGINES_OWN = /using pulumi-\S+ from \$PATH|^(update|preview|destroy|refresh) (failed|canceled)$|^$/;
// How the command plugin begins an error.
const PLUGINS_OWN = /^(exit status \d+|signal: \w+): running "(apply|remove)":\s*/;

function eventIn(line: string): EngineEvent | undefined {
  const { diagnosticEvent: said, resourcePreEvent, resOutputsEvent, resOpFailedEvent } = logged.parse(JSON.parse(line));
  if (resourcePreEvent) return { kind: "begun", step: resourcePreEvent.metadata };
  if (resOutputsEvent) return { kind: "done", step: resOutputsEvent.metadata };
  if (resOpFailedEvent) return { kind: "failed", step: resOpFailedEvent.metadata };
  if (!said || said.severity === "debug") return undefined;
  const text = stripVTControlCharacters(said.message.replace(/<\{%.*?%\}>/g, "")).trimEnd();
  if (ENGINES_OWN.test(text)) return undefined;
  const urn = said.urn && typeIn(said.urn) !== "pulumi:pulumi:Stack" ? said.urn : undefined;
  if (said.severity === "error") return { kind: "error", urn, text: text.replace(PLUGINS_OWN, "") };
  return { kind: said.ephemeral ? "status" : said.severity === "warning" ? "warning" : "info", urn, text };
}

/** `hear` is given each event as it comes. */
export async function withEventLog<T>(
  operate: (flags: string[], env: NodeJS.ProcessEnv) => Promise<T>,
  hear?: (event: EngineEvent) => void,
): Promise<[T, Events]> {
  const events = { steps: [] as EngineStep[], errors: [] as Said[], warnings: [] as string[] };
  const result = await throughPipe(
    (file) => operate(["--event-log", file], { PULUMI_DEBUG_COMMANDS: "true" }),
    (line) => {
      const event = eventIn(line);
      if (event) hear?.(event);
      if (event?.kind === "begun") events.steps.push(event.step);
      else if (event?.kind === "error") events.errors.push(event);
      else if (event?.kind === "warning") events.warnings.push(event.text);
    },
  );
  return [result, events];
}

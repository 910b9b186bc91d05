import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { typeIn } from "./deployment";

// What an operation has done, from the engine's own events. The flag is the one that Pulumi's Automation API uses.

const event = z.object({
  diagnosticEvent: z.object({ severity: z.string(), message: z.string(), urn: z.string().optional() }).optional(),
  summaryEvent: z.object({ resourceChanges: z.record(z.string(), z.number()).nullish() }).optional(),
});

export interface Events {
  readonly errors: readonly string[];
  /** By URN, the errors of each resource but the stack. */
  readonly failures: ReadonlyMap<string, string>;
  readonly hasChanges: boolean;
}

type Said = NonNullable<z.output<typeof event>["diagnosticEvent"]>;

function textOf({ message }: Said): string {
  return stripVTControlCharacters(message.replace(/<\{%.*?%\}>/g, "")).trim();
}

/** With the host that a step is on. Pulumi's own remark on where it has found a plugin is of no use here. */
function newsIn(said: Said): string | undefined {
  const text = textOf(said);
  if (said.severity === "error" || said.severity === "debug" || /using pulumi-\S+ from \$PATH/.test(text))
    return undefined;
  const host = /::cluster-(.+)-(?:claim|probe|build)$/.exec(said.urn ?? "")?.[1];
  return host && text ? `${host}: ${text}` : text;
}

/** `tell` hears of warnings and progress as they come. */
export async function withEventLog<T>(
  operate: (flags: string[], env: NodeJS.ProcessEnv) => Promise<T>,
  tell?: (line: string) => void,
): Promise<[T, Events]> {
  const folder = fs.mkdtempSync(path.join(tmpdir(), "muster-events-"));
  const file = path.join(folder, "log");
  const descriptor = fs.openSync(file, "w+");
  const events: z.output<typeof event>[] = [];
  let rest = Buffer.alloc(0);
  // The last line may be half written.
  const readOn = (): void => {
    const bytes = Buffer.concat([rest, fs.readFileSync(descriptor)]);
    const end = bytes.lastIndexOf("\n") + 1;
    rest = bytes.subarray(end);
    for (const line of bytes.toString("utf8", 0, end).split("\n").slice(0, -1)) {
      const { diagnosticEvent, summaryEvent } = event.parse(JSON.parse(line));
      const news = diagnosticEvent && newsIn(diagnosticEvent);
      if (news) tell?.(news);
      events.push({ diagnosticEvent, summaryEvent });
    }
  };
  const timer = tell && setInterval(readOn, 200);
  try {
    const result = await operate(["--event-log", file], { PULUMI_DEBUG_COMMANDS: "true" });
    readOn();
    const errors = events.flatMap(({ diagnosticEvent: said }) => (said?.severity === "error" ? textOf(said) : []));
    const counts = events.flatMap(({ summaryEvent }) => Object.entries(summaryEvent?.resourceChanges ?? {}));
    const hasChanges = counts.some(
      ([step, count]) => ["create", "update", "replace", "delete"].includes(step) && count > 0,
    );
    const failures = new Map<string, string>();
    for (const { diagnosticEvent: said } of events)
      if (said?.severity === "error" && said.urn && typeIn(said.urn) !== "pulumi:pulumi:Stack")
        failures.set(said.urn, `${failures.get(said.urn) ?? ""}\n${textOf(said)}`);
    return [result, { errors, failures, hasChanges }];
  } finally {
    clearInterval(timer);
    fs.closeSync(descriptor);
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

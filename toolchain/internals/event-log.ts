import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";

// What an operation has done, from the engine's own events. The flag is the one that Pulumi's Automation API uses.

const event = z.object({
  diagnosticEvent: z.object({ severity: z.string(), message: z.string() }).optional(),
  summaryEvent: z.object({ resourceChanges: z.record(z.string(), z.number()).nullish() }).optional(),
});

export interface Events {
  readonly errors: readonly string[];
  readonly hasChanges: boolean;
}

export async function withEventLog<T>(
  operate: (flags: string[], env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<[T, Events]> {
  const folder = fs.mkdtempSync(path.join(tmpdir(), "muster-events-"));
  const file = path.join(folder, "log");
  try {
    const result = await operate(["--event-log", file], { PULUMI_DEBUG_COMMANDS: "true" });
    // An engine that was killed may have left half a line.
    const lines = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
    const events = lines.map((line) => event.parse(JSON.parse(line)));
    const errors = events.flatMap(({ diagnosticEvent: said }) =>
      said?.severity === "error" ? stripVTControlCharacters(said.message.replace(/<\{%.*?%\}>/g, "")).trim() : [],
    );
    const counts = events.flatMap(({ summaryEvent }) => Object.entries(summaryEvent?.resourceChanges ?? {}));
    const hasChanges = counts.some(
      ([step, count]) => ["create", "update", "replace", "delete"].includes(step) && count > 0,
    );
    return [result, { errors, hasChanges }];
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

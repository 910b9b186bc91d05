// What a joiner, the listener and the launch say to each other.
import { z } from "zod";
import { LIMITS } from "../../config/limits";

export const NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;

const count = z.int().min(1).max(LIMITS.ranksPerWorker);
const line = z
  .string()
  .max(4096)
  .regex(/^[^\n\0]*$/);

/** What is the box's own to say. All else comes from the stack. */
const boxSchema = z.object({
  name: z.string().regex(NAME),
  devices: z.union([
    z.literal(["all", "auto"]),
    z.array(z.int().min(0)).max(LIMITS.ranksPerWorker),
    z.object({ gpu: count }),
    z.object({ cpu: count }),
  ]),
  path: line,
  dataPath: line.optional(),
  interfaceName: line.optional(),
  /** The stack's folder there. */
  folder: line.startsWith("/"),
});
export type Box = Readonly<z.output<typeof boxSchema>>;

/** A joiner says it again as soon as it has been answered. */
export const helloSchema = z.object({
  /** One process of `muster join`. */
  session: z.uuid(),
  box: boxSchema,
  /** It serves one run, and has had it. */
  isSpent: z.boolean(),
  /** It asks to be released. Its ranks have `ended`, or it has been `interrupted`. */
  leaving: z.enum(["ended", "interrupted"]).optional(),
});
export type Hello = Readonly<z.output<typeof helloSchema>>;

export interface Answer {
  /** The shells that it is to open. */
  shells: string[];
  /** For its terminal. */
  lines: string[];
  /** The run in its folder is the stack's last, and the controller lacks some of it. */
  isAwaited?: boolean;
  /** Why it could not be made ready. */
  failure?: string;
  /** The controller has taken what it could, and has no more to ask. */
  mayGo?: boolean;
}

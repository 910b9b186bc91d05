import { z } from "zod";
import { chiaShape } from "./chia";
import { publishSchema, runSchema } from "./job";
import { topologySchema } from "./topology";
import { environment, hinted } from "./values";

const unread = z.unknown().optional();

/** Every top-level key. The dialects share no name, so a file may mix them. */
export const fileSchema = hinted(
  z.object({
    ...chiaShape,
    cluster: topologySchema.optional(),
    env: environment.default({}),
    publish: publishSchema.optional(),
    run: runSchema.prefault({}),
    sweep: unread,
    // The rest of an fdl.yml is for floDl's own command.
    description: unread,
    commands: unread,
    join: unread,
  }),
  { lenient: true },
);

export type FileKeys = z.output<typeof fileSchema>;

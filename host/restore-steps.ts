// A delete runs this, as muster/restore-steps, on a machine that lacks the stack's work folder. It is given the missing file.
import * as path from "node:path";
import { installSteps } from "./kit";

installSteps(path.dirname(process.argv.at(-1) ?? ""));

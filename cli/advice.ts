import { UserError } from "../config/user-error";
import { projectAround } from "../controller/state/owner";
import { quote } from "../host/shell";
import { chooseFile } from "./file-choice";
import { chooseStack } from "./pulumi/stacks";
import type { PlainStack } from "./pulumi/workspace";

// A message advises "muster down". Typed as it stands, that must mean the stack that the message is about.

const ADVISED =
  /\bmuster (up|down|status|logs|wait|stop|pull|doctor|preview|runs|gpus|exec|start)\b(?! (--stack|--via|none)\b)/g;

let subject: { readonly stack: string; readonly plain?: PlainStack } | undefined;

export function adviseOn(stack: string, plain?: PlainStack): void {
  subject = { stack, plain };
}

function isMeantHere(stack: string): boolean {
  try {
    return [true, false].every(
      (isAboutFile) => chooseStack(chooseFile(undefined, {}, isAboutFile), undefined) === stack,
    );
  } catch (error) {
    if (error instanceof UserError) return false;
    throw error;
  }
}

const IN_PULUMI: Readonly<Record<string, string>> = { up: "up", down: "destroy", preview: "preview" };

/** Only `pulumi` changes such a stack, and `doctor` and `gpus` go by the folder's file. */
function forPlain(line: string, stack: string, { folder, cluster = "cluster", ...project }: PlainStack): string {
  const where = projectAround(folder) === projectAround(process.cwd()) ? "" : ` --cwd ${quote(folder)}`;
  return line
    .replaceAll("muster up --rerun", `muster up --config muster:rerun=${Date.now()}`)
    .replaceAll("muster up --queue", "muster up --config muster:queue=true")
    .replace(ADVISED, (typed, verb: string) => {
      if (IN_PULUMI[verb]) return `pulumi ${IN_PULUMI[verb]}${where} --stack ${project.stack}`;
      if (verb === "doctor" || verb === "gpus") return typed;
      return `${typed} --stack ${stack}${cluster === "cluster" ? "" : ` --cluster ${quote(cluster)}`}`;
    });
}

/** Lines that are indented are a host's or a rank's, and stay as they are. */
export function addressed(text: string): string {
  if (!subject || text.search(ADVISED) < 0) return text;
  const { stack, plain } = subject;
  if (!plain && isMeantHere(stack)) return text;
  return text.replace(/^\S.*/gm, (line) =>
    plain ? forPlain(line, stack, plain) : line.replace(ADVISED, (typed) => `${typed} --stack ${stack}`),
  );
}

export function advise(text: string): void {
  console.error(addressed(text));
}

/** For stdout. */
export function announce(text: string): void {
  console.log(addressed(text));
}

import { say } from "../../host/narration";
import { setting, stacksNear, stacksOfFolder } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import { usualFile } from "./file-choice";

/** Tells someone who has named no stack of the others that they may have meant. */
export async function tellOfOthers(stack: string, file: string): Promise<void> {
  const folder = setting(stack, "folder") ?? process.cwd();
  const near = [...new Set([...stacksOfFolder(folder, usualFile()), ...stacksNear(file)])].filter(
    (each) => each !== stack,
  );
  if (near.length === 0) return;
  const workspace = await Workspace.open(stack);
  // Only its controller knows for sure.
  const others = near.filter((each) =>
    setting(each, "via") ? setting(each, "lastUp") : workspace.recall(each).ledger,
  );
  if (others.length > 0)
    say(
      `That was stack ${stack}. Still up from this folder: ${others.join(", ")}. Name one with --stack, or take them all down with muster down --all.`,
    );
}

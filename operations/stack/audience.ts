import { addressTo, type Audience } from "../../config/advice";
import { UserError } from "../../config/user-error";
import { quote } from "../../host/shell";
import { projectAround } from "../../store/project/owner";
import { chooseStack } from "../../store/stack-config";
import type { PlainStack } from "../pulumi/workspace";
import { chooseFile } from "./file-choice";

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

/** A message advises `muster down`. Typed as it stands, that must mean this stack. */
export function adviseOn(stack: string, more: Audience = {}): void {
  addressTo(() => ({ ...more, stackFlags: isMeantHere(stack) ? "" : ` --stack ${stack}` }));
}

export function adviseOnPlain(stack: string, { folder, cluster = "cluster", stack: qualified }: PlainStack): void {
  const where = projectAround(folder) === projectAround(process.cwd()) ? "" : ` --cwd ${quote(folder)}`;
  const stackFlags = ` --stack ${stack}${cluster === "cluster" ? "" : ` --cluster ${quote(cluster)}`}`;
  addressTo(() => ({ stackFlags, pulumiFlags: `${where} --stack ${qualified}` }));
}

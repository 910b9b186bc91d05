import { existsSync } from "node:fs";
import * as path from "node:path";
import { InputError } from "../../config/problems";
import { ownerIn, projectAround, USUAL_FILES } from "../../store/project/owner";
import { notedProjects } from "../../store/projects";
import { fileOfStack, nameIsTaken, ownerElsewhere } from "./ownership";
import { chooseStack, fileOfFolder, stacksNear } from "../../store/stack-config";

// Which file a command is about.

export interface StackOptions {
  readonly stack?: string;
  /** Which of the clusters of a Pulumi program. */
  readonly cluster?: string;
}

/** Stands for the file of a stack that only a Pulumi project of the user's can have. */
export const NO_FILE = "";

export function usualFile(folder = "."): string | undefined {
  return USUAL_FILES.find((name) => existsSync(path.join(folder, name)));
}

/**
 * The file that was typed, else the one that the named stack was last given, else this folder's: the usual one, or that
 * of `muster run`. A command that `isAboutFile` takes the usual one wherever there is one.
 */
export function chooseFile(typed: string | undefined, { stack }: StackOptions, isAboutFile = false): string {
  const file =
    typed ??
    (stack === undefined ? undefined : fileOfNamed(chooseStack("", stack), isAboutFile)) ??
    (isAboutFile ? usualFile() : undefined) ??
    fileOfFolder(process.cwd(), usualFile());
  if (file !== undefined) return file;
  if (!isAboutFile && (projectAround(process.cwd()) ?? (stack && notedProjects(stack)[0]))) return NO_FILE;
  throw noFileHere();
}

/** In another project than the stack's, the name means that project's own file, or its own stack of plain `pulumi`. */
function fileOfNamed(stack: string, isAboutFile: boolean): string | undefined {
  const usual = isAboutFile ? usualFile() : undefined;
  const owner = ownerElsewhere(stack, usual);
  if (!owner) return fileOfStack(stack);
  if (usual !== undefined) return usual;
  if (isAboutFile) throw nameIsTaken(`Stack ${stack}`, owner, ownerIn(process.cwd()));
  const here = projectAround(process.cwd());
  const isPlain = here !== undefined && notedProjects(stack).some(({ folder }) => projectAround(folder) === here);
  return isPlain ? NO_FILE : fileOfStack(stack);
}

export function noFileHere(): InputError {
  return new InputError(
    "There is no cluster.yaml here. Name the file or its --stack, use muster run, or start one with muster init.",
  );
}

/** For a word that may as well be a path among a run's outputs. */
export function isClusterFile(word: string): boolean {
  return stacksNear(word).length > 0 || (USUAL_FILES.includes(word) && existsSync(word));
}

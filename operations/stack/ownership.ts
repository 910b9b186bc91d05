import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { BROUGHT } from "../../config/overlay";
import { InputError } from "../../config/problems";
import type { ResultsOwner } from "../../store/results/results-name";
import { exclusively } from "../../host/lock";
import {
  isSameProject,
  ownerIn,
  projectAround,
  projectOf,
  realFolder,
  topAround,
  USUAL_FILES,
  type Owner,
} from "../../store/project/owner";
import { dataFolder } from "../../host/folders";
import { quote } from "../../host/shell";
import { broughtFrom } from "./brought";
import {
  configure,
  DEFAULT_KEY,
  originOf,
  setting,
  stackNames,
  storedOwner,
  type StackOwner,
} from "../../store/stack-config";

// A stack belongs to the project that made it, until muster rm forgets it.

/** The project of a file that is given for this stack. */
export function claimantOf(stack: string, file: string): StackOwner {
  // Nothing but its folder tells one machine's file from another's.
  if (file.endsWith(BROUGHT)) return { folder: realFolder(path.dirname(file)), shownAs: broughtFrom };
  const ranIn = path.resolve(file) === setting(stack, "runFile") ? setting(stack, "folder") : undefined;
  if (ranIn === undefined) return ownerIn(projectOf(file), file);
  return fs.existsSync(ranIn) ? ownerIn(ranIn) : (storedOwner(stack) ?? ownerIn(ranIn));
}

/** The stack's owner, if that is another project. One that has only previewed it has no hold on the name. */
export function rivalOf(stack: string, claimant: Owner): StackOwner | undefined {
  return [storedOwner(stack)].find((owner) => owner && !owner.isPreview && !isSameProject(owner, claimant));
}

export function belongsElsewhere(what: string, { folder, shownAs }: StackOwner): string {
  return `${what} belongs to the project in ${shownAs ?? folder}.`;
}

/** `what` is a stack or a sweep, with its name. */
export function nameIsTaken(what: string, owner: StackOwner, claimant: StackOwner): InputError {
  const ifMoved =
    fs.existsSync(owner.folder) || claimant.shownAs
      ? ""
      : `\nThat folder is gone. If this is the same project, say so with: ln -s ${quote(claimant.folder)} ${quote(owner.folder)}`;
  return new InputError(`${belongsElsewhere(what, owner)} Choose another name with --stack.${ifMoved}`);
}

export function assertMayUse(stack: string, claimant: StackOwner): void {
  const rival = rivalOf(stack, claimant);
  if (rival && claimant.shownAs && !rival.shownAs)
    throw new InputError(
      `The controller has a stack ${stack} of its own, from ${rival.file ?? rival.folder}. Choose another name with --stack.`,
    );
  if (rival) throw nameIsTaken(`Stack ${stack}`, rival, claimant);
}

/** The project that the command is typed in, if any. */
function projectHere(): string | undefined {
  return topAround(
    process.cwd(),
    stackNames().flatMap((stack) => storedOwner(stack)?.folder ?? []),
  );
}

/** Where the owner's file would be if `folder` were its project. */
function fileIn(folder: string, owner: Owner): string | undefined {
  return owner.file && path.join(folder, path.relative(owner.folder, owner.file));
}

/** The stack's file, which may have moved here with its project. */
export function fileOfStack(stack: string): string | undefined {
  const file = setting(stack, "file");
  const owner = storedOwner(stack);
  if (file === undefined || !owner || fs.existsSync(file)) return file;
  const here = projectHere() ?? process.cwd();
  const moved = fileIn(here, owner);
  return moved !== undefined && fs.existsSync(moved) && isSameProject(owner, ownerIn(here, moved)) ? moved : file;
}

/**
 * The stack's owner, if the command is typed in another project than that, or than the one where its `up` was typed.
 * A project with no cluster file speaks for those inside it. Any folder with a `usual` file counts as a project.
 */
export function ownerElsewhere(stack: string, usual?: string): StackOwner | undefined {
  const owner = storedOwner(stack);
  const here = usual === undefined ? projectHere() : process.cwd();
  if (!owner || here === undefined || owner.typedIn === process.cwd() || owner.typedIn === here) return undefined;
  const isAround = owner.folder.startsWith(`${here}/`) && !USUAL_FILES.some((name) => fs.existsSync(`${here}/${name}`));
  return isAround || isSameProject(owner, ownerIn(here, fileIn(here, owner))) ? undefined : owner;
}

export function cannotEndFromHere(stack: string, verb: string, owner: StackOwner): InputError {
  const there = fs.existsSync(owner.folder) ? owner.folder : "/";
  return new InputError(
    `${belongsElsewhere(`Stack ${stack}`, owner)} Nothing was done. If you mean that one: cd ${quote(there)} && muster ${verb} --stack ${stack}`,
  );
}

/** For `stop` on a stack of plain `pulumi`, whose program runs in `folder`. */
export function assertTypedIn(folder: string, stack: string): void {
  const project = realFolder(projectAround(folder) ?? folder);
  const here = projectHere();
  const isWithin = (inner: string, outer: string): boolean => `${inner}/`.startsWith(`${outer}/`);
  if (here === undefined || isWithin(project, here) || projectAround(process.cwd()) === project) return;
  throw cannotEndFromHere(stack, "stop", ownerIn(project));
}

/** The claimant, with what the stack has noted of it before. */
function asOwner(stack: string, claimant: StackOwner): StackOwner {
  const before = [storedOwner(stack)].find((owner) => owner && isSameProject(owner, claimant));
  const { id, isEarlier, shownAs } = before ?? {};
  return { ...claimant, id, isEarlier, shownAs: claimant.shownAs ?? shownAs };
}

export function resultsOwnerOf(stack: string, file: string): ResultsOwner {
  const owner = path.resolve(file) === setting(stack, "file") ? storedOwner(stack) : undefined;
  return { ...(owner ?? asOwner(stack, claimantOf(stack, file))), stack };
}

interface Claim {
  readonly config?: Readonly<Record<string, unknown>>;
  /** By default, the file's project. */
  readonly claimant?: StackOwner;
  readonly isPreview?: boolean;
}

/** Gives the stack this file and config, unless it is another project's. Of two that ask at once, one gets it. */
export function claimStack(stack: string, file: string, { config, claimant, isPreview }: Claim = {}): Promise<void> {
  return exclusively(path.join(dataFolder(), "owners"), () => {
    const now = claimant ?? claimantOf(stack, file);
    const before = storedOwner(stack);
    assertMayUse(stack, now);
    const owner = asOwner(stack, now);
    const isNew = !before || !isSameProject(before, now);
    const noted: StackOwner = {
      ...owner,
      id: owner.id ?? randomUUID(),
      typedIn: isPreview && !isNew ? before.typedIn : (projectHere() ?? process.cwd()),
      isPreview: isPreview && (isNew || before.isPreview),
    };
    const dropped = isNew ? { [DEFAULT_KEY]: undefined } : {};
    configure(stack, { ...dropped, ...config, ...originOf(file), "muster:owner": JSON.stringify(noted) });
    return Promise.resolve();
  });
}

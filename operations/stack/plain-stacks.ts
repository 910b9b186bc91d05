import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { projectAround } from "../../store/project/owner";
import { notedProjects, type NotedProject } from "../../store/projects";
import type { StackOptions } from "./file-choice";
import { shortName, Workspace } from "../pulumi/workspace";

// Finds a stack that plain `pulumi` has brought up.

/** The stack of that name, or else the selected one, in the project that the user is in. */
async function inProjectHere(name: string | undefined): Promise<NotedProject | UserError | undefined> {
  const folder = projectAround(process.cwd());
  if (folder === undefined) return undefined;
  try {
    const listed = (await Workspace.ofProject({ folder, stack: "" })).listed();
    const found = listed.find((each) => (name === undefined ? each.current : shortName(each.name) === name));
    return found && { folder, stack: found.name };
  } catch (error) {
    if (error instanceof UserError)
      return new UserError(`Pulumi cannot list the stacks of ${folder}:\n${error.message}`);
    throw error;
  }
}

function byName(name: string): NotedProject | undefined {
  const noted = notedProjects(name);
  const near = noted.filter(({ folder }) => projectAround(folder) === projectAround(process.cwd()));
  const [first, second] = near.length > 0 ? near : noted;
  if (!second) return first;
  throw new InputError(
    `Several Pulumi projects have a stack ${name} up: ${noted.map(({ folder }) => folder).join(", ")}. Run this in the one that you mean.`,
  );
}

/**
 * Undefined if there is none. `own` is the command's stack that the user may mean instead. If that exists, a stack of the
 * same name in some other folder's project is not meant.
 */
export async function plainStackOf({ stack, cluster }: StackOptions, own?: Workspace): Promise<Workspace | undefined> {
  const here = await inProjectHere(stack);
  const project = here instanceof UserError || !here ? stack !== undefined && !own?.exists() && byName(stack) : here;
  if (!project && here instanceof UserError && !own) throw here;
  if (!project) return undefined;
  const clusters = (await Workspace.ofProject(project)).clusters();
  if (cluster === undefined ? clusters.length > 1 : !clusters.includes(cluster))
    throw new InputError(
      `Stack ${project.stack} has these clusters: ${clusters.join(", ") || "none"}. Name one with --cluster.`,
    );
  return Workspace.ofProject({ ...project, cluster: cluster ?? clusters[0] });
}

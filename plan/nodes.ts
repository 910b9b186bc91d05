import type { Head, Hook, NodeSetup } from "../config/groups";
import { InputError, problemAt } from "../config/problems";
import { groupBy } from "./collections";
import { slug } from "./names";
import { describeWorker, HEAD_KEY, type PlacedWorker } from "./placement";
import { Records } from "./records";

/** The head, or a worker with hooks, mounts or a container. */
export interface PlannedNode {
  readonly host: string;
  /** Names it among the nodes of its host. */
  readonly key: string;
  /** Names it in a message. */
  readonly title: string;
  readonly setup: NodeSetup;
  /** Its container's full name. */
  readonly container?: string;
  /** Left out for the head. */
  readonly worker?: PlacedWorker;
}

export function planNodes(head: Head | undefined, workers: readonly PlacedWorker[]): PlannedNode[] {
  // A Slurm job's nodes have one disk, which is set up once, on the login node.
  const busy = workers.filter(({ group, index }) => needsNode(group.setup) && !(group.nodes && index > 0));
  return [
    ...(head
      ? [
          {
            host: head.host,
            setup: head.setup,
            key: HEAD_KEY,
            title: `the head on ${head.host}`,
            container: head.setup.container?.name,
          },
        ]
      : []),
    ...busy.map((worker) => {
      const { host, key, group } = worker;
      return { host, key, title: describeWorker(worker), setup: group.setup, container: containerName(worker), worker };
    }),
  ];
}

export function needsNode({ container, init, mounts, activate, setup, start }: NodeSetup): boolean {
  return container !== undefined || [init, mounts, activate, setup, start].flat().length > 0;
}

export function containerName({ group: { setup }, index, key }: PlacedWorker): string | undefined {
  const isAlone = setup.shell === "ray" || key === HEAD_KEY;
  return setup.container && (isAlone ? setup.container.name : `${setup.container.name}-${index}`);
}

/**
 * A node's part of its resource's name. No slug has an @, so no two nodes share it. The head's has no host, so
 * that a head which moves is stopped before the new one needs its port.
 */
export function roleOf({ key, host }: { readonly key: string; readonly host: string }): string {
  return key === HEAD_KEY ? key : `${key}@${slug(host)}`;
}

/** The head's host as the file names it, or a VM's private address, and the port that its report gives. */
export function rayAddressOf(host: string, report: string): string | undefined {
  const reported = new Records(report).one("gcs");
  return host.startsWith("@") ? reported : reported?.replace(/^.*:/, () => `${host}:`);
}

export function startsRay({ typed }: Hook): boolean {
  return /\bray\s+start\b/.test(typed);
}

/** Every piece of shell that a node is given, as typed. */
export function templatesOf({ init, container, activate, setup, start, teardown }: NodeSetup): string[] {
  const hooks = [init, container?.setup ?? [], activate, setup, start, teardown].flat();
  return [...hooks.map(({ typed }) => typed), ...(container?.options ?? [])];
}

/** CHIA's naming can give two workers one container. A plan may show that, but it cannot be brought up. */
export function assertDistinctContainers(nodes: readonly PlannedNode[]): void {
  const problems = [...groupBy(nodes, ({ host, container }) => `${String(container)} ${host}`).values()].flatMap(
    ([first, ...others]) =>
      others.flatMap(({ title, container, setup }) => {
        if (!first || !setup.container) return [];
        const message = `${first.title} and ${title} would both be the container ${String(container)}`;
        return [
          problemAt(
            setup.container.place,
            message,
            "give each of these types a docker block with its own container_name",
          ),
        ];
      }),
  );
  if (problems.length > 0) throw new InputError(problems);
}

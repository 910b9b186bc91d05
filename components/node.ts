import * as path from "node:path";
import type { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { NodeSetup } from "../config/groups";
import type { Variables } from "../config/variables";
import type { SettingsOf } from "../host/protocol";
import { pairs } from "../host/shell";
import { baseAt } from "../host/site";
import { lookUp } from "../plan/collections";
import { usesGpus } from "../plan/devices";
import { slug } from "../plan/names";
import { roleOf, startsRay, templatesOf, type PlannedNode } from "../plan/nodes";
import { groupOf } from "../plan/plan";
import { rayWiring, wiringShape, type HubFacts, type RayWiring } from "../plan/wiring";
import { hookWords, type Expander } from "../run/hosts/environment";
import { bindsOf } from "../run/hosts/node";
import { mountOptions } from "../run/reconcile/mounts";
import { containerToken } from "../run/reconcile/node-changes";
import { onSite, secrecyOf, step } from "./shared/command";
import type { Prepared } from "./shared/prepare";

type NodeSettings = SettingsOf<"node_start">;
type OwnSettings = Omit<NodeSettings, "token">;

/** Ray takes these as flags of their own, and refuses them in --resources. */
const RAY_FLAGS = new Map([
  ["CPU", "--num-cpus"],
  ["GPU", "--num-gpus"],
  ["memory", "--memory"],
  ["object_store_memory", "--object-store-memory"],
]);

/** What a node's step takes from earlier ones. */
export interface Upstream {
  readonly head?: local.Command;
  /** Set where the stack has tunnels. */
  readonly facts?: pulumi.Output<HubFacts>;
}

/** The one Command that brings a node up, keeps its files in sync and takes it down. */
export function declareNode(
  cluster: string,
  prepared: Prepared,
  node: PlannedNode,
  { head, facts }: Upstream,
  opts: pulumi.CustomResourceOptions,
): local.Command {
  const { stack, model, plan, sites, nodeIntents, mounted } = prepared;
  const { token: own, generation, synced, madeOf } = lookUp(nodeIntents, node);
  const site = lookUp(sites, node.host);
  const templates = templatesOf(node.setup);
  // Only a trigger that depends on the head has the engine stop the workers before a head that it replaces.
  const token = head && node.setup.start.length > 0 ? pulumi.interpolate`${own} ${head.id}` : pulumi.output(own);
  const { mounts, binds } = mountsOf(prepared, node);
  const group = groupOf(node, plan);
  const base = group?.devices && baseAt(stack, site, group.path);
  const settings = {
    ...nodeSettings(prepared, node),
    ...containerSettings(prepared, node),
    ...(node.container && { binds: [...bindsOf(base, group?.dataPath), ...binds] }),
    name: node.title,
  };
  // A container would keep the old file if rsync replaced it.
  const options = [
    ...mountOptions(model),
    ...(mounted.small ? ["--checksum"] : []),
    ...(binds.length > 0 ? ["--inplace"] : []),
  ];
  const local = {
    name: node.title,
    key: node.key,
    has_init: node.setup.init.length > 0,
    mounts,
    mount_options: mounts.length > 0 ? options : [],
  };
  const { secret, keepVariables } = secrecyOf(prepared, templates);
  const { tunnels } = plan;
  const wiring = tunnels && wiringShape(tunnels, node) && facts?.apply((known) => rayWiring(known, tunnels, node));
  return step<"node">(
    `${cluster}-${roleOf(node)}`,
    {
      stack,
      variables: pulumi
        .all([token, wiring])
        .apply(([value, wired]) =>
          onSite(site, { ...settings, ...tunnelSettings(settings, wired), token: value } satisfies NodeSettings, local),
        ),
      apply: "bring_up",
      remove: "take_node_down",
      facts: {
        token: own,
        generation,
        made_of: madeOf,
        host: node.host,
        files: mounted.digest,
        synced,
        container: node.container,
        // A secret hides all of stdin from a diff.
        ...(secret ? { hooks: JSON.stringify(templates) } : {}),
      },
      replaceOn: token,
      secret,
      keepVariables,
    },
    opts,
  );
}

function tunnelSettings(settings: OwnSettings, wiring: RayWiring | undefined): Partial<NodeSettings> {
  if (!wiring) return {};
  return {
    ray_flags: [...settings.ray_flags, ...wiring.flags],
    head_ip: wiring.headIp,
    tunnel_address: wiring.address,
    tunnel_env: pairs(wiring.env ?? {}),
  };
}

/** The head's host as the file names it. For a VM, that is whichever of its addresses this host can reach. */
function headIp({ model: { head, machines }, locations }: Prepared, host: string): string | undefined {
  const location = head && locations.get(head.host);
  if (!location) return head?.host;
  return machines.get(host)?.network === machines.get(head.host)?.network ? location.privateAddress : location.address;
}

export function nodeSettings(prepared: Prepared, { key, setup, worker, host }: PlannedNode): OwnSettings {
  const { model } = prepared;
  const { head } = model;
  const { variables, fills } = shellVariables(setup, model.variables);
  const amounts = Object.entries(setup.resources);
  const headStartsRay = head?.setup.start.some(startsRay) ?? false;
  return {
    key,
    shell: setup.shell,
    init: hookWords(setup.init, variables),
    apptainer: setup.apptainer,
    activate: hookWords(setup.activate, variables),
    setup: hookWords(setup.setup, variables),
    start: hookWords(setup.start, variables),
    teardown: hookWords(setup.teardown, variables),
    secrets: model.variables.secretsOf(templatesOf(setup)),
    fills,
    auth_mode: model.rayAuthMode,
    head_ip: worker && headIp(prepared, host),
    expects_ray: headStartsRay && setup.start.length > 0,
    resources: JSON.stringify(Object.fromEntries(amounts.filter(([name]) => !RAY_FLAGS.has(name)))),
    ray_flags: amounts.flatMap(([name, amount]) =>
      RAY_FLAGS.has(name) ? [`${lookUp(RAY_FLAGS, name)}=${amount}`] : [],
    ),
  };
}

export function containerSettings({ stack, model, plan, chosen }: Prepared, node: PlannedNode): Partial<NodeSettings> {
  const { container } = node.setup;
  if (!container) return {};
  const group = groupOf(node, plan);
  const { variables } = shellVariables(node.setup, model.variables);

  return {
    container: node.container,
    container_token: containerToken(node, plan, chosen),
    stack_name: slug(stack.name),
    image: container.image,
    pull: container.pull,
    pull_seconds: container.pullSeconds,
    run_options: container.options.map((option) => variables.expand(option).text).join("\n"),
    container_setup: hookWords(container.setup, variables),
    podman: container.podman,
    gpus: group?.devices !== undefined && usesGpus(group.devices),
    detect_runtime: container.detectRuntime,
  };
}

/** In a Ray file the host's own value of a variable wins. So its commands stay as typed, and ours go with them. */
function shellVariables(setup: NodeSetup, variables: Variables): { variables: Expander; fills: string[] } {
  const fills = setup.shell === "ray" ? pairs(Object.fromEntries(variables.usedBy(templatesOf(setup)))) : [];
  return { variables: fills.length > 0 ? { expand: (text) => ({ text, unset: [] }) } : variables, fills };
}

/** CHIA leaves mounts on the host. Ray keeps them aside there, and binds them to their paths in the container. */
function mountsOf({ sites }: Prepared, { host, setup, container }: PlannedNode): { mounts: string[]; binds: string[] } {
  const bound = container !== undefined && setup.shell === "ray";
  const aside = (to: string): string => path.posix.join(lookUp(sites, host).folder, "mounts", slug(to));
  return {
    mounts: setup.mounts.map(({ to }) => (bound ? aside(to) : to)),
    binds: bound ? setup.mounts.flatMap(({ to }) => ["theirs", aside(to), to]) : [],
  };
}

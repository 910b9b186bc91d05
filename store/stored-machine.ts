import { z } from "zod";

/** A VM as the stack's state has it. It is billed for as long as it is there. */
export interface StoredMachine {
  readonly cloud: "aws" | "gcp";
  readonly stackId: string;
  readonly launchKey: string;
  readonly size: string;
  readonly isSpot: boolean;
  /** As of the last time that the cloud was asked. */
  readonly state: MachineState;
  /** Changes when it is started again, or replaced by one like it. */
  readonly renewal?: string;
  readonly location: Location;
  /** On AWS, the image and the name of its root device. */
  readonly image?: string;
  readonly rootDevice?: string;
}

export type MachineState = "running" | "stopped" | "ended";

/** Which VM a host is at present, and where. One that does not run has no address. */
export interface Location {
  readonly id: string;
  readonly address: string;
  readonly privateAddress: string;
}

// A provider leaves out what is empty, and a secret that is not decrypted is not a string.
const text = z.string().catch("");
const marks = z.object({ "muster-id": z.string(), "muster-launch": text, "muster-renewal": text });

const awsInstance = z.object({
  id: text,
  tags: marks,
  ami: text,
  instanceType: text,
  instanceState: text,
  instanceMarketOptions: z.object({ marketType: text }).optional().catch(undefined),
  publicIp: text,
  privateIp: text,
  rootBlockDevice: z.object({ deviceName: text }).optional().catch(undefined),
});

const gcpInterfaces = z.array(
  z.object({ networkIp: text, accessConfigs: z.array(z.object({ natIp: text })).catch([]) }),
);
const gcpInstance = z.object({
  instanceId: text,
  // After an import, `labels` is empty.
  labels: marks.optional().catch(undefined),
  effectiveLabels: marks.optional().catch(undefined),
  tags: z.array(text).catch([]),
  machineType: text,
  currentStatus: text,
  scheduling: z.object({ provisioningModel: text }).optional().catch(undefined),
  networkInterfaces: gcpInterfaces,
});

/** From either cloud's word. GCP's TERMINATED has kept its disk, and EC2's terminated has not. */
function stateIn(word: string | undefined): MachineState {
  if (word === "shutting-down" || word === "terminated") return "ended";
  return /^(stop|STOP|SUSPEND|TERMINATED)/.test(word ?? "") ? "stopped" : "running";
}

/** A VM with no public address is reached by its private one, as over a VPN. */
export function locationOf(id: string, publicIp: string, privateIp: string, state?: string): Location {
  return { id, address: stateIn(state) === "running" ? publicIp || privateIp : "", privateAddress: privateIp };
}

/** The resource's own id is its name, which a new VM takes over. */
export function gcpLocation(instanceId: string, interfaces: unknown, state?: string): Location {
  const [{ networkIp, accessConfigs } = { networkIp: "", accessConfigs: [] }] = gcpInterfaces.parse(interfaces);
  return locationOf(instanceId, accessConfigs[0]?.natIp ?? "", networkIp, state);
}

export const INSTANCE_TYPES = { aws: "aws:ec2/instance:Instance", gcp: "gcp:compute/instance:Instance" };
export const DISK_TYPE = "gcp:compute/disk:Disk";

function marked(own: z.output<typeof marks>): Pick<StoredMachine, "stackId" | "launchKey" | "renewal"> {
  return { stackId: own["muster-id"], launchKey: own["muster-launch"], renewal: own["muster-renewal"] || undefined };
}

export function storedMachine(type: string, outputs: unknown): StoredMachine | undefined {
  const aws = type === INSTANCE_TYPES.aws ? awsInstance.safeParse(outputs).data : undefined;
  if (aws)
    return {
      cloud: "aws",
      ...marked(aws.tags),
      size: aws.instanceType,
      state: stateIn(aws.instanceState),
      isSpot: aws.instanceMarketOptions?.marketType === "spot",
      location: locationOf(aws.id, aws.publicIp, aws.privateIp, aws.instanceState),
      image: aws.ami,
      rootDevice: aws.rootBlockDevice?.deviceName,
    };
  const gcp = type === INSTANCE_TYPES.gcp ? gcpInstance.safeParse(outputs).data : undefined;
  // Pulumi keeps `effectiveLabels` secret, and `muster ls` decrypts nothing.
  const [, id] = /^muster-([\da-f]+)$/m.exec(gcp?.tags.join("\n") ?? "") ?? [];
  const labels = gcp?.labels ?? gcp?.effectiveLabels ?? marks.safeParse({ "muster-id": id }).data;
  if (!gcp || !labels) return undefined;
  return {
    cloud: "gcp",
    ...marked(labels),
    size: gcp.machineType,
    state: stateIn(gcp.currentStatus),
    isSpot: gcp.scheduling?.provisioningModel === "SPOT",
    location: gcpLocation(gcp.instanceId, gcp.networkInterfaces, gcp.currentStatus),
  };
}

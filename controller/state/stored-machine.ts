import { z } from "zod";

/** A VM as the stack's state has it. It is billed for as long as it is there. */
export interface StoredMachine {
  readonly cloud: "aws" | "gcp";
  readonly stackId: string;
  readonly launchKey: string;
  readonly size: string;
  readonly location: Location;
  /** On AWS, the image and the name of its root device. */
  readonly image?: string;
  readonly rootDevice?: string;
}

// A provider leaves out what is empty, and a secret that is not decrypted is not a string.
const text = z.string().catch("");
const marks = z.object({ "muster-id": text, "muster-launch": text });

const awsInstance = z.object({
  id: text,
  tags: marks,
  ami: text,
  instanceType: text,
  publicIp: text,
  privateIp: text,
  rootBlockDevice: z.object({ deviceName: text }).optional().catch(undefined),
});

const gcpInterfaces = z.array(
  z.object({ networkIp: text, accessConfigs: z.array(z.object({ natIp: text })).catch([]) }),
);
const gcpInstance = z.object({ instanceId: text, labels: marks, machineType: text, networkInterfaces: gcpInterfaces });

/** A VM with no public address is reached by its private one, as over a VPN. */
export function awsLocation(id: string, publicIp: string, privateIp: string): Location {
  return { id, address: publicIp || privateIp, privateAddress: privateIp };
}

/** The resource's own id is its name, which a new VM takes over. */
export function gcpLocation(instanceId: string, interfaces: unknown): Location {
  const [{ networkIp, accessConfigs } = { networkIp: "", accessConfigs: [] }] = gcpInterfaces.parse(interfaces);
  return { id: instanceId, address: accessConfigs[0]?.natIp || networkIp, privateAddress: networkIp };
}

export const INSTANCE_TYPES = { aws: "aws:ec2/instance:Instance", gcp: "gcp:compute/instance:Instance" };

export function storedMachine(type: string, outputs: unknown): StoredMachine | undefined {
  const aws = type === INSTANCE_TYPES.aws ? awsInstance.safeParse(outputs).data : undefined;
  const gcp = type === INSTANCE_TYPES.gcp ? gcpInstance.safeParse(outputs).data : undefined;
  const marked = (own: z.output<typeof marks>): { stackId: string; launchKey: string } => ({
    stackId: own["muster-id"],
    launchKey: own["muster-launch"],
  });
  if (aws) {
    const location = awsLocation(aws.id, aws.publicIp, aws.privateIp);
    const image = { image: aws.ami, rootDevice: aws.rootBlockDevice?.deviceName };
    return { cloud: "aws", ...marked(aws.tags), size: aws.instanceType, location, ...image };
  }
  const location = gcp && gcpLocation(gcp.instanceId, gcp.networkInterfaces);
  return location && { cloud: "gcp", ...marked(gcp.labels), size: gcp.machineType, location };
}

/** Which VM a host is at present, and where. */
export interface Location {
  readonly id: string;
  readonly address: string;
  readonly privateAddress: string;
}

/** What EC2 would say of its images, types, keys and subnets. */
export function lookUpInEc2(token, args, release = 1) {
  const name = token.split(":").at(-1);
  if (name === "getInstanceType")
    return { supportedArchitectures: /^\w+\dg/.test(args.instanceType) ? ["arm64"] : ["i386", "x86_64"] };
  if (name === "getSubnet") return { vpcId: `vpc-of-${args.id}` };
  if (name === "getSubnetwork") return { network: `network-of-${args.name}-in-${args.region}` };
  if (name === "getKeyPair") {
    if (args.keyName === "absent") throw new Error("no matching EC2 Key Pair found");
    return {};
  }
  if (name === "getInstanceTypeOfferings") return { locations: ["b", "a"].map((zone) => args.region + zone) };
  if (name === "getLaunchTemplate")
    return { imageId: args.name === "with-image" ? "ami-7e" : "", instanceMarketOptions: [] };
  if (name !== "getAmi") return {};
  const [{ name: by, values }] = args.filters;
  const architecture = values[0].includes("arm64") ? "arm64" : "x86_64";
  const id = by === "image-id" ? values[0] : `ami-${args.region}-${architecture}-${release}`;
  const blockDeviceMappings = [{ deviceName: "/dev/sda1", ebs: { volume_size: "8" } }];
  return { id, name: values[0], architecture, rootDeviceName: "/dev/sda1", blockDeviceMappings };
}

import { createRequire } from "node:module";
import type * as disk from "@pulumi/gcp/compute/disk";
import type * as firewall from "@pulumi/gcp/compute/firewall";
import type * as getSubnetwork from "@pulumi/gcp/compute/getSubnetwork";
import type * as getZones from "@pulumi/gcp/compute/getZones";
import type * as instance from "@pulumi/gcp/compute/instance";
import type * as provider from "@pulumi/gcp/provider";

type Compute = typeof disk & typeof getSubnetwork & typeof getZones & typeof firewall & typeof instance;

/** Loaded on first use, so that a cluster with no GCP nodes never loads it. */
export function gcpSdk(): typeof provider & { compute: Compute } {
  return createRequire(__filename)("@pulumi/gcp") as ReturnType<typeof gcpSdk>;
}

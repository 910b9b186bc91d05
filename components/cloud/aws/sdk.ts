import { createRequire } from "node:module";
import type * as getAmi from "@pulumi/aws/ec2/getAmi";
import type * as getInstances from "@pulumi/aws/ec2/getInstances";
import type * as getInstanceType from "@pulumi/aws/ec2/getInstanceType";
import type * as getInstanceTypeOfferings from "@pulumi/aws/ec2/getInstanceTypeOfferings";
import type * as getLaunchTemplate from "@pulumi/aws/ec2/getLaunchTemplate";
import type * as getKeyPair from "@pulumi/aws/ec2/getKeyPair";
import type * as getSecurityGroups from "@pulumi/aws/ec2/getSecurityGroups";
import type * as getSubnet from "@pulumi/aws/ec2/getSubnet";
import type * as instance from "@pulumi/aws/ec2/instance";
import type * as securityGroup from "@pulumi/aws/ec2/securityGroup";
import type * as instanceState from "@pulumi/aws/ec2transitgateway/instanceState";
import type * as getCallerIdentity from "@pulumi/aws/getCallerIdentity";
import type * as provider from "@pulumi/aws/provider";

type Ec2 = typeof getAmi &
  typeof getInstances &
  typeof getSecurityGroups &
  typeof getInstanceType &
  typeof getInstanceTypeOfferings &
  typeof getLaunchTemplate &
  typeof getKeyPair &
  typeof getSubnet &
  typeof instance &
  typeof securityGroup;

/** Loaded on first use, so that a cluster with no AWS nodes never loads it. */
export function awsSdk(): typeof provider &
  typeof getCallerIdentity & { ec2: Ec2; ec2transitgateway: typeof instanceState } {
  return createRequire(__filename)("@pulumi/aws") as ReturnType<typeof awsSdk>;
}

/** EC2 reports a lack of capacity as a fault of its own, which the provider's 25 tries would repeat for 50 minutes. */
export const MAX_RETRIES = 5;

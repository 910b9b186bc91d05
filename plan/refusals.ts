import { regionOf } from "../config/gcp";
import { describeChoice, type Choice } from "./machines";

// Why a cloud has not launched a VM, told from its provider's error, and what is left to try.

const KINDS = {
  permission:
    /UnauthorizedOperation|AuthFailure|AccessDenied|OptInRequired|PendingVerification|api error Blocked|Required '[\w.]+' permission|PERMISSION_DENIED|iam\.serviceAccountUser/,
  quota:
    /VcpuLimitExceeded|InstanceLimitExceeded|MaxSpotInstanceCountExceeded|VolumeLimitExceeded|QUOTA_EXCEEDED|Quota '\w+' exceeded/,
  capacity:
    /Insufficient\w*Capacity|UnfulfillableCapacity|SpotMaxPriceTooLow|ZONE_RESOURCE_POOL_EXHAUSTED|does not have enough resources|STOCKOUT|is currently unavailable in/,
  offer:
    /\bUnsupported: |not supported in your requested Availability Zone|No default subnet for availability zone|Machine type with name '[^']*' does not exist in zone|acceleratorTypes\/[\w-]+' was not found/,
};

export interface Refusal {
  readonly cloud: "aws" | "gcp";
  /** The file's name for the type of VM. */
  readonly type: string;
  readonly choice: Choice;
  readonly kind: keyof typeof KINDS;
  /** The words that tell. */
  readonly said: string;
}

/** Undefined for any other error. Errors are wrapped to fit a terminal. */
export function reasonIn(error: string): Pick<Refusal, "kind" | "said"> | undefined {
  for (const [kind, pattern] of Object.entries(KINDS)) {
    const [said] = pattern.exec(error.replace(/\s+/g, " ")) ?? [];
    if (said) return { kind: kind as Refusal["kind"], said };
  }
  return undefined;
}

/** A quota holds for a whole region. */
export function isRuledOut(choice: Choice, { cloud, kind, choice: refused }: Refusal): boolean {
  const isSameRegion = cloud === "aws" || regionOf(choice.zone ?? "") === regionOf(refused.zone ?? "");
  const isSamePlace = kind === "quota" ? isSameRegion : choice.zone === refused.zone;
  return choice.size === refused.size && (choice.isSpot === refused.isSpot || kind === "offer") && isSamePlace;
}

const FIXES = {
  aws: {
    quota: "Ask for more in the AWS console, under Service Quotas, Amazon EC2. Spot has quotas of its own.",
    permission:
      "Your AWS identity needs ec2:RunInstances and ec2:CreateTags, iam:PassRole for an instance profile, and for spot the role AWSServiceRoleForEC2Spot. muster doctor says which identity it is.",
  },
  gcp: {
    quota: "Ask for more in the Google Cloud console, under IAM & Admin, Quotas. A GPU also needs GPUS_ALL_REGIONS.",
    permission:
      "Your account needs roles/compute.instanceAdmin.v1 in the project, and roles/iam.serviceAccountUser for a service account.",
  },
};

export function describeRefusal({ cloud, type, choice, kind, said }: Refusal): string {
  const who = `${cloud}_nodes.${type}: ${cloud.toUpperCase()}`;
  const what = describeChoice(choice);
  if (kind === "capacity") return `${who} has no capacity for ${what}.`;
  if (kind === "offer") return `${who} does not offer ${what}.`;
  const cause = kind === "quota" ? "is over your quota" : "is not permitted to you";
  return `${who} says that ${what} ${cause} (${said}). ${FIXES[cloud][kind]}`;
}

import { hasDefaultImage } from "../config/aws";
import { hasGpu, hasPlainImage } from "../config/gcp";
import type { Machine } from "../config/machines";
import type { ClusterModel } from "../config/model";
import { problemAt, type Problem } from "../config/problems";
import { groupBy } from "./collections";
import { lifetimeOf, sizesOf } from "./machines";

// What would be billed for nothing.

/** Once for each type among these machines. */
export function moneyWarnings({ run, publish }: ClusterModel, machines: readonly Machine[]): Problem[] {
  const endsWithRun = publish !== undefined && run.on_end === "down";
  return [...groupBy(machines, ({ type }) => type).values()].flatMap(([machine]) => {
    if (!machine) return [];
    const isPlain = machine.cloud === "aws" ? hasDefaultImage(machine.keys) : hasPlainImage(machine.keys);
    const message = `nothing will ever end the VMs of ${machine.cloud}_nodes.${machine.type}, so they are billed until muster down`;
    const fix = `give the type a max_lifetime, such as 12h${publish ? ", or set run.on_end: down" : ""}`;
    return [
      ...(endsWithRun || endsByItself(machine) ? [] : [problemAt(machine.place, message, fix)]),
      ...(isPlain ? lackOfDriver(machine) : []),
    ];
  });
}

function endsByItself(machine: Machine): boolean {
  const own = machine.cloud === "gcp" ? machine.keys.scheduling : undefined;
  return lifetimeOf(machine) !== undefined || own?.termination_time !== undefined;
}

/** For a machine whose image is known to have none. */
export function lackOfDriver(machine: Machine): Problem[] {
  const isGpu =
    machine.cloud === "gcp" ? hasGpu(machine.keys) : sizesOf(machine).some((size) => /^(p|g|gr)\d(?!ad)/.test(size));
  const scripts = [
    machine.keys.setup_commands,
    machine.cloud === "aws" ? machine.keys.UserData : machine.keys.metadata,
  ];
  if (!isGpu || /nvidia|cuda|driver/i.test(JSON.stringify(scripts))) return [];
  const isArm = sizesOf(machine).some((size) => /^(g5g|p6e-gb|a4x)/.test(size));
  const fix =
    machine.cloud === "aws"
      ? `write ssh_user: ubuntu, and set ImageId to Amazon's Ubuntu with NVIDIA's driver, which this prints: aws ssm get-parameter --region ${machine.section.region} --query Parameter.Value --output text --name /aws/service/deeplearning/ami/${isArm ? "arm64" : "x86_64"}/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id`
      : `write image: projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-${isArm ? "arm64" : "amd64"}-with-nvidia-580`;
  const message = `${machine.cloud}_nodes.${machine.type} has GPUs, and its image has no driver for them`;
  return [problemAt(machine.place, message, fix)];
}

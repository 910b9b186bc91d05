import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { finding, type Check } from "./hosts";
import type { Workspace } from "../pulumi/workspace";

const FIXES = {
  aws: "run aws configure or aws sso login, or set AWS_PROFILE",
  gcp: "run gcloud auth application-default login, and gcloud services enable compute.googleapis.com",
};

/** Asks each cloud of the file, through its provider, as `up` will. */
export function checkCredentials(workspace: Workspace, { machines }: ClusterModel): Promise<Check[]> {
  const places = [...machines.values()].map(
    (machine) => [machine.cloud, machine.cloud === "aws" ? machine.section.region : machine.section.project] as const,
  );
  const checks = [...new Map(places)].map(async ([cloud, place]) => {
    let fix = "install the plugin as it says";
    try {
      workspace.installPlugins([cloud]);
      fix = FIXES[cloud];
      const { warnings } = await workspace.previewAside("components/check-credentials.js", {
        muster_cloud: `${cloud} ${place}`,
      });
      const identity = /identity: (.*)/.exec(warnings.join("\n"))?.[1];
      return { where: cloud, ...finding("credentials", identity ?? "accepted") };
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { where: cloud, ...finding("credentials", error.message.replace(/\s+/g, " ").slice(0, 400), fix) };
    }
  });
  return Promise.all(checks);
}

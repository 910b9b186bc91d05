import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "../../library";
import { scratch } from "./process";

/** The resources that a first preview of this file declares, by URN without its stack and project. */
export async function previewUnderMocks(text, vars = {}) {
  await pulumi.runtime.setMocks(
    { newResource: ({ name, inputs }) => ({ id: name, state: inputs }), call: () => ({}) },
    "muster",
    "dev",
    true,
  );
  const declared = [];
  const record = (args) => void declared.push(args);
  const file = path.join(scratch({ "c.yaml": text, "src/go": "" }), "c.yaml");
  await Cluster.create("cluster", { file, vars }, { transformations: [record] });
  const urns = await Promise.all(declared.map(({ resource }) => resource.urn.promise()));
  return new Map(declared.map((args, index) => [urns[index].split("::").slice(2).join("::"), args]));
}

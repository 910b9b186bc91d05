import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "../../library";
import { lookUpInEc2 } from "./catalogue";
import { scratch } from "./process";

/** The resources that a first preview of this file declares, by URN without its stack and project. */
export async function previewUnderMocks(text, vars = {}, files = {}) {
  const sent = new Map();
  const newResource = ({ type, name, inputs }) => {
    sent.set(`${type} ${name}`, inputs);
    return {
      id: type.startsWith("pulumi:providers") || /SecurityGroup/.test(type) ? name : undefined,
      state: { selfLink: name, ...inputs },
    };
  };
  await pulumi.runtime.setMocks(
    { newResource, call: ({ token, inputs }) => lookUpInEc2(token, inputs) },
    "muster",
    "dev",
    true,
  );
  const declared = [];
  const record = (args) => void declared.push(args);
  const file = path.join(scratch({ "c.yaml": text, "src/go": "", ...files }), "c.yaml");
  await Cluster.create("cluster", { file, vars }, { transformations: [record] });
  const urns = await Promise.all(declared.map(({ resource }) => resource.urn.promise()));
  return new Map(
    declared.map((args, index) => [
      urns[index].split("::").slice(2).join("::"),
      { ...args, inputs: sent.get(`${args.type} ${args.name}`) },
    ]),
  );
}

import { textsIn } from "../../config/document";
import { loadDocument, withMoreArgs } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { documentFrom, documentText } from "../../config/overlay";
import { asText, Variables } from "../../config/variables";
import type { Given } from "../../store/jobs";
import { replaying } from "../../store/results/kept-runs";
import { asPoint } from "./sweep-snapshot";

export function modelFrom(
  { document, folder, values, point, args, moreArgs, replay, resultsName, isFromOptions, emptiesOutput }: Given,
  stack: string,
): ClusterModel {
  const loaded = { ...loadDocument(document, folder, values), resultsName, isFromOptions, emptiesOutput };
  const model = point ? asPoint(loaded, point) : loaded;
  const publish = model.publish && { ...model.publish, args: args?.map(asText) ?? model.publish.args };
  return withMoreArgs(replay === undefined ? { ...model, publish } : replaying(model, stack, replay), moreArgs);
}

/** In JSON, with only the variables that it uses, and with its mounts where they have been copied to. */
export function kept(given: Given, mounts: Readonly<Record<string, string>>): Given<string> {
  const { document, values } = given;
  return {
    ...given,
    document: documentText({ ...document, moved: { ...document.moved, mounts } }),
    values: Object.fromEntries(new Variables(values).usedBy(textsIn(document.root))),
  };
}

export function reopened(given: Given<string>): Given {
  return { ...given, document: documentFrom(given.document) };
}

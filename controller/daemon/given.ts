import { textsIn } from "../../config/document";
import { loadDocument, withMoreArgs } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { documentFrom, documentText, type MergedDocument } from "../../config/overlay";
import { asText, Variables, type Values } from "../../config/variables";
import { replaying } from "../run/kept-runs";
import { asPoint, type Snapshot } from "../sweep/snapshot";

/** A cluster as the user has given it to one `up`. A recovery works from this, and not from what is on disk by then. */
export interface Given<Document = MergedDocument> {
  readonly document: Document;
  /** Where its relative paths start. */
  readonly folder: string;
  readonly values: Values;
  /** For a point of a sweep. */
  readonly point?: Pick<Snapshot, "sources" | "metrics">;
  readonly args?: readonly string[];
  readonly moreArgs?: readonly string[];
  readonly replay?: string;
  readonly resultsName?: string;
}

export function modelFrom(
  { document, folder, values, point, args, moreArgs, replay, resultsName }: Given,
  stack: string,
): ClusterModel {
  const loaded = { ...loadDocument(document, folder, values), resultsName };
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

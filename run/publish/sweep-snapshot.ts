import { readFileSync } from "node:fs";
import * as path from "node:path";
import { loadDocument } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { readMerged, type MergedDocument, type Texts } from "../../config/overlay";
import { UserError } from "../../config/user-error";
import type { Values } from "../../config/variables";
import type { SourceState } from "../../store/source/published";

/** The file, its source and its mounts as they were when a sweep began. It is stored, so later releases must go on reading it. */
export interface Snapshot {
  readonly format: 1;
  readonly file: string;
  readonly overlay?: string;
  readonly texts: Texts;
  /** By origin, since a variable of the grid may choose the source. */
  readonly sources: Readonly<Record<string, SourceState & { readonly folder: string }>>;
  readonly metrics?: string;
  /** A digest of the values that the file takes from the environment. */
  readonly variables?: string;
  /** A digest of each of those but the credentials, which may be rotated. A value may be a secret, so none is kept. */
  readonly values?: Readonly<Record<string, string>>;
  /** For each point that has mounts: their digest, and by destination where each has been copied to. */
  readonly mounts?: readonly ({ readonly digest: string; readonly copies: Readonly<Record<string, string>> } | null)[];
}

export function readSnapshot(file: string): Snapshot {
  const snapshot = JSON.parse(readFileSync(file, "utf8")) as Omit<Snapshot, "format"> & { format: unknown };
  if (snapshot.format !== 1) throw new UserError("This sweep was begun by a newer release of muster. Upgrade muster.");
  return { ...snapshot, format: 1 };
}

export function documentAt({ file, overlay, texts, mounts }: Snapshot, { SWEEP_POINT }: Values): MergedDocument {
  return { ...readMerged(file, overlay, texts), moved: { mounts: mounts?.[Number(SWEEP_POINT)]?.copies } };
}

export function loadPoint(snapshot: Snapshot, variables: Values): ClusterModel {
  return asPoint(loadDocument(documentAt(snapshot, variables), path.dirname(snapshot.file), variables), snapshot);
}

/** One point of a sweep, which itself waits for each run and takes its stack down. */
export function asPoint(
  model: ClusterModel,
  { sources, metrics }: Pick<Snapshot, "sources" | "metrics">,
): ClusterModel {
  const collect = model.run.collect && [
    ...new Set([...model.run.collect, ...(metrics === undefined ? [] : [metrics])]),
  ];
  const run = { ...model.run, wait: false, on_end: "keep", collect } as const;
  const kept = model.publish && sources[model.publish.source.origin];
  if (!kept) return { ...model, run };
  const source = {
    kind: "local",
    origin: model.publish.source.origin,
    path: kept.folder,
    commit: kept.commit,
    kept: true,
  } as const;
  return { ...model, run, publish: { ...model.publish, source } };
}

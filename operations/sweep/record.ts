import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { assertDeployable } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { readMerged } from "../../config/overlay";
import { readSweep, type Sweep } from "../../config/sweep";
import { UserError } from "../../config/user-error";
import { choosesWhatRuns, Variables } from "../../config/variables";
import { dataFolder } from "../../host/folders";
import { holdersOf, tryLock } from "../../host/lock";
import { digest } from "../../plan/names";
import { planCluster } from "../../plan/plan";
import { readSource } from "../../run/publish/source";
import { loadPoint, readSnapshot, type Snapshot } from "../../run/publish/sweep-snapshot";
import { copiesIn, copyMounts, digestMounts, mountOptions } from "../../run/reconcile/mounts";
import { assertInstalled, needsOfFile } from "../../run/reconcile/tools";
import { assertResultsWritable } from "../../store/results/results";
import { namesFor } from "../../store/stack-config";

export interface Point {
  readonly stack: string;
  readonly values: Readonly<Record<string, string>>;
  /** The values, and `SWEEP_POINT`. */
  readonly variables: Readonly<Record<string, string>>;
}

/** How a point has ended. It is stored, so later releases must go on reading it. */
export interface PointOutcome {
  readonly state: "succeeded" | "failed" | "not started";
  readonly results?: string;
  readonly error?: string;
}

export function sweepOf(snapshot: Snapshot): Sweep {
  return readSweep(readMerged(snapshot.file, snapshot.overlay, snapshot.texts).root, process.env);
}

export function pointsOf(name: string, snapshot: Snapshot): Point[] {
  return sweepOf(snapshot).points.map((values, index) => ({
    stack: `${name}-p${index}`,
    values,
    variables: { ...values, SWEEP_POINT: String(index) },
  }));
}

export function modelAt(snapshot: Snapshot, { variables }: Point): ClusterModel {
  return loadPoint(snapshot, { ...process.env, ...variables });
}

/** The file as it is now, with every point checked and no source copied yet. */
export function draftOf(file: string, isDry = false): Snapshot {
  const overlay = process.env.FDL_ENV;
  const { root, texts } = readMerged(file, overlay);
  const { metrics, points } = readSweep(root, process.env);
  const used = [...new Variables(process.env).usedBy(Object.values(texts))];
  const outer = used.filter(([name]) => !(name in (points[0] ?? {})));
  const variables = digest(outer);
  const values = Object.fromEntries(
    outer.filter(([name]) => choosesWhatRuns(name)).map((pair) => [pair[0], digest(pair, 6)]),
  );
  const draft = {
    format: 1,
    file: path.resolve(file),
    overlay,
    texts,
    sources: {},
    metrics,
    variables,
    values,
  } as const;
  for (const point of pointsOf("", draft)) {
    const model = modelAt(draft, point);
    assertDeployable(model, { preview: false });
    const plan = planCluster(model);
    if (!isDry) assertResultsWritable(model);
    if (!isDry) assertInstalled(needsOfFile(model, plan));
    if (!model.publish) throw new UserError(`${file} has no publish block, so its points would run nothing.`);
  }
  return draft;
}

/** The variables of the file, as the sweep has it, whose values are not those that it began with. */
export function changedVariables({ texts, values }: Snapshot, { variables: ofGrid }: Point): string[] {
  if (!values) return [];
  const now = new Variables(process.env).usedBy(Object.values(texts));
  const names = [...new Set([...Object.keys(values), ...now.keys()])];
  return names.filter(
    (name) =>
      choosesWhatRuns(name) &&
      !(name in ofGrid) &&
      values[name] !== (now.has(name) ? digest([name, now.get(name)], 6) : undefined),
  );
}

/** The file's name, unless that is another file's sweep. */
export function sweepNameOf(file: string): string {
  const names = namesFor(file);
  const ownerOf = (name: string): string | undefined => new SweepRecord(name).snapshot?.file;
  return names.find((name) => ownerOf(name) === path.resolve(file)) ?? names.find((name) => !ownerOf(name)) ?? names[2];
}

/** One sweep's folder: its snapshot, and a file for each point that has ended. */
export class SweepRecord {
  private readonly folder: string;
  readonly snapshotFile: string;

  constructor(private readonly name: string) {
    this.folder = path.join(dataFolder(), "sweeps", name);
    this.snapshotFile = path.join(this.folder, "snapshot.json");
  }

  lock(): void {
    const file = path.join(this.folder, "runner");
    const [holder] = holdersOf(file);
    if (!tryLock(file))
      throw new UserError(
        `Sweep ${this.name} is being run by ${holder ? `process ${holder.pid}` : "another process"}.`,
      );
  }

  get snapshot(): Snapshot | undefined {
    return fs.existsSync(this.snapshotFile) ? readSnapshot(this.snapshotFile) : undefined;
  }

  /** The draft with each source that a point names: digested, and under `into` copied too. */
  private withSources(draft: Snapshot, into?: string): Snapshot {
    const sources: Record<string, Snapshot["sources"][string]> = {};
    for (const point of pointsOf(this.name, draft)) {
      const model = modelAt(draft, point);
      const origin = model.publish?.source.origin ?? "";
      if (!model.publish || origin in sources) continue;
      const cache = path.join(this.folder, "fetched", digest(origin));
      const folder = path.join(into ?? "", digest(origin));
      const last = this.snapshot?.sources[origin]?.digest;
      const read = readSource(model, model.publish, cache, into && folder, last);
      sources[origin] = { digest: read.digest, commit: read.commit, folder };
    }
    return { ...draft, sources };
  }

  /** The draft with each point's mounts: digested, and under `into` copied too. Points with the same ones share a copy. */
  private withMounts(draft: Snapshot, into?: string): Snapshot {
    const digests = new Map<string, string>();
    const mounts = pointsOf(this.name, draft).map((point) => {
      const model = modelAt(draft, point);
      const own = (model.head ?? model.groups[0])?.setup.mounts ?? [];
      const options = mountOptions(model);
      if (own.length === 0) return null;
      const name = digest([own.map(({ from, to }) => [from, to]), options]);
      const content = digests.get(name) ?? digestMounts(own, options).digest;
      digests.set(name, content);
      const folder = path.join(into ?? "", name);
      if (into) copyMounts(folder, own, options);
      return { digest: content, copies: copiesIn(folder, own) };
    });
    return { ...draft, mounts };
  }

  /** True if the sweep was begun from the file, its variables, the source and the mounts as they are now. How many points go at once may differ. */
  isOf(draft: Snapshot): boolean {
    const { snapshot } = this;
    if (!snapshot) return false;
    const essence = ({ texts, sources, variables, mounts }: Snapshot): string =>
      digest([
        Object.values(texts).map((text) => text.replace(/concurrency: *\d+/, "")),
        Object.values(sources).map((source) => source.digest),
        variables,
        snapshot.mounts && mounts?.map((each) => each?.digest),
      ]);
    return essence(snapshot) === essence(this.withMounts(this.withSources(draft)));
  }

  begin(draft: Snapshot): Snapshot {
    for (const name of ["snapshot.json", "sources", "mounts", "points"])
      fs.rmSync(path.join(this.folder, name), { recursive: true, force: true });
    const sourced = this.withSources(draft, path.join(this.folder, "sources"));
    const snapshot = this.withMounts(sourced, path.join(this.folder, "mounts"));
    writeFileAtomic.sync(this.snapshotFile, JSON.stringify(snapshot));
    return snapshot;
  }

  outcomeOf({ stack }: Point): PointOutcome | undefined {
    const file = path.join(this.folder, "points", `${stack}.json`);
    return fs.existsSync(file) ? (JSON.parse(fs.readFileSync(file, "utf8")) as PointOutcome) : undefined;
  }

  forget({ stack }: Point): void {
    fs.rmSync(path.join(this.folder, "points", `${stack}.json`), { force: true });
  }

  record({ stack }: Point, outcome: PointOutcome): void {
    fs.mkdirSync(path.join(this.folder, "points"), { recursive: true });
    writeFileAtomic.sync(path.join(this.folder, "points", `${stack}.json`), JSON.stringify(outcome));
  }
}

import * as path from "node:path";
import type * as pulumi from "@pulumi/pulumi";
import { textsIn } from "../../config/document";
import { readMerged, type MergedDocument, type Texts } from "../../config/overlay";
import { InputError } from "../../config/problems";
import { inEveryForm, type Values } from "../../config/variables";
import type { Seat } from "../../plan/placement";
import { documentAt, readSnapshot } from "../../run/publish/sweep-snapshot";
import type { Given } from "../../store/jobs";
import type { ClusterSpec } from "./spec";
import { readSpec } from "./spec-document";

export interface ClusterArgs {
  /**
   * The cluster's YAML file. A change restarts only what differs between the two files.
   * @default none; give this or `spec`
   */
  readonly file?: string;
  /**
   * The file's keys, in code. Text may be an output of your own resources. Each key says what its change restarts.
   * @default none; give this or `file`
   */
  readonly spec?: ClusterSpec;
  /**
   * Where the relative paths of `spec` start. A change restarts the run if the source's contents differ.
   * @default the program's folder
   */
  readonly folder?: string;
  /**
   * Replaces `publish.args`. A change restarts the run.
   * @default the file's
   */
  readonly args?: readonly string[];
  /**
   * Follow `publish.args`, or `args`. A change restarts the run.
   * @default none
   */
  readonly moreArgs?: readonly string[];
  /**
   * Values for `${NAME}`, which come before the environment's. A change restarts what the key that uses it does, and
   * nothing for a credential in a hook or the build.
   * @default none
   */
  readonly vars?: Readonly<Record<string, string>>;
  /**
   * Any new value restarts the run.
   * @default the last value
   */
  readonly rerun?: string;
  /**
   * The nonce of an earlier publish, or the start of it. Its tree, recipe and arguments replace the file's, which
   * restarts the run.
   * @default none
   */
  readonly replay?: string;
  /**
   * Starts each new run from the last whole `run.checkpoint` of this one: a nonce or the start of it, or `true` for the
   * latest that has one. A change restarts nothing.
   * @default none; a new run starts empty
   */
  readonly resume?: string | boolean;
  /**
   * As `run.queue`. A change restarts nothing.
   * @default the file's
   */
  readonly queue?: boolean;
  /**
   * Refuse an operation that would restart or remove anything that is running. A change restarts nothing.
   * @default false
   */
  readonly addOnly?: boolean;
  /**
   * Where the workers go at the first `up`, among their `compatible_ips`, if those hosts answer and have the GPUs free. A change restarts nothing.
   * @default each on the least used host
   */
  readonly seats?: readonly Seat[];
  /**
   * The snapshot of `file` and its source that `muster sweep` has taken. A change restarts what differs.
   * @default none
   */
  readonly snapshot?: string;
}

export async function givenIn(
  name: string,
  args: ClusterArgs,
): Promise<{ given: Given; upstream?: pulumi.Output<unknown> }> {
  const { file, spec, folder = ".", vars, snapshot } = args;
  const values = { ...process.env, ...vars };
  const rest = { values, args: args.args, moreArgs: args.moreArgs, replay: args.replay };
  const valuesFor = ({ root }: Pick<MergedDocument, "root">): Values => ({
    ...inEveryForm(vars ?? {}, textsIn(root)),
    ...values,
  });
  const inFile = (named: string, overlay?: string, texts?: Texts): Given => {
    const document = readMerged(named, overlay, texts);
    return { ...rest, document, values: valuesFor(document), folder: path.resolve(path.dirname(named)) };
  };
  if (snapshot !== undefined) {
    const taken = readSnapshot(snapshot);
    const point = { sources: taken.sources, metrics: taken.metrics };
    return { given: { ...inFile(taken.file, taken.overlay, taken.texts), document: documentAt(taken, values), point } };
  }
  if (file !== undefined && !spec) return { given: inFile(file, values.FDL_ENV) };
  if (file !== undefined || !spec) throw new InputError(`Cluster ${name} needs one of file and spec.`);
  const { root, secrets, upstream } = await readSpec(name, spec);
  return {
    given: {
      ...rest,
      document: { root, texts: {} },
      folder: path.resolve(folder),
      values: { ...valuesFor({ root }), ...secrets },
    },
    upstream,
  };
}

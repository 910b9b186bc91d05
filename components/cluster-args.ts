import * as pulumi from "@pulumi/pulumi";
import { loadDocument, loadFile, withMoreArgs } from "../config/load";
import type { ClusterModel } from "../config/model";
import { InputError } from "../config/problems";
import { asText } from "../config/variables";
import { replaying } from "../controller/run/results";
import { loadPoint, readSnapshot } from "../controller/sweep/snapshot";
import type { Seat } from "../plan/placement";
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
   * nothing if that is a hook.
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
   * Refuse an operation that would restart or remove anything that is running. A change restarts nothing.
   * @default false
   */
  readonly addOnly?: boolean;
  /**
   * Where the workers go at the first `up`, among their `compatible_ips`. A change restarts nothing.
   * @default each on the least used host
   */
  readonly seats?: readonly Seat[];
  /**
   * The snapshot of `file` and its source that `muster sweep` has taken. A change restarts what differs.
   * @default none
   */
  readonly snapshot?: string;
}

interface Described {
  readonly model: ClusterModel;
  readonly upstream?: pulumi.Output<unknown>;
}

export async function modelOf(name: string, args: ClusterArgs): Promise<Described> {
  const { model, upstream } = await load(name, args);
  const publish = model.publish && { ...model.publish, args: args.args?.map(asText) ?? model.publish.args };
  const chosen = args.replay === undefined ? { ...model, publish } : replaying(model, pulumi.getStack(), args.replay);
  return { model: withMoreArgs(chosen, args.moreArgs), upstream };
}

async function load(name: string, { file, spec, folder = ".", vars, snapshot }: ClusterArgs): Promise<Described> {
  const variables = { ...process.env, ...vars };
  if (snapshot !== undefined) return { model: loadPoint(readSnapshot(snapshot), variables) };
  if (file !== undefined && !spec) return { model: loadFile(file, { variables }) };
  if (file !== undefined || !spec) throw new InputError(`Cluster ${name} needs one of file and spec.`);
  const { root, secrets, upstream } = await readSpec(name, spec);
  return { model: loadDocument({ root, texts: {} }, folder, { ...variables, ...secrets }), upstream };
}

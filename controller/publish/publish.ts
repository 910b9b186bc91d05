import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { call, runStep, succeeded } from "../../host/call";
import { assignments } from "../../host/shell";
import { controllerSite, workFolder } from "../../host/site";
import { Records } from "../../plan/records";
import type { PublishJob } from "../jobs";
import { keepPublish } from "../run/results";
import type { Published } from "../state/schema";
import { writeManifest } from "./manifest-file";
import { METADATA_FILE, publishedTree, snapshotFolder } from "./published";

/**
 * Takes the manifest away, then puts a new tree through the gate in a folder of its own. The tree and its manifest
 * appear together, by one rename, so a publish that is killed anywhere leaves no manifest or a whole one.
 */
export async function publish(job: PublishJob): Promise<Published> {
  const { stack, base } = job;
  succeeded(await call(controllerSite(stack), "begin_publish", { base }));
  const tree = path.join(base, "tree");
  if (job.to) serve(job.to, tree);
  fs.rmSync(publishedTree(stack), { force: true });
  fs.symlinkSync(tree, publishedTree(stack));

  const run = randomBytes(16).toString("hex");
  const staged = path.join(base, `staging-${run}`);
  console.error("Copying the source");
  fs.cpSync(snapshotFolder(stack), staged, {
    recursive: true,
    preserveTimestamps: true,
    verbatimSymlinks: true,
    mode: fs.constants.COPYFILE_FICLONE,
  });
  const metadata = { format: 1, run, stack: stack.name, origin: job.manifest.origin, ...job.source };
  fs.writeFileSync(path.join(staged, METADATA_FILE), `${JSON.stringify(metadata, null, 2)}\n`);

  const rustc = job.gate && (await passGate(job.gate, run, staged, workFolder(stack)));
  const published_epoch = Math.floor(Date.now() / 1000);
  const manifest = { ...job.manifest, rustc, published_epoch, run, built: job.gate !== undefined };
  keepPublish(job.results, snapshotFolder(stack), manifest);
  writeManifest(staged, manifest);
  fs.renameSync(staged, tree);
  return { run, rustc };
}

async function passGate(
  { site, settings }: NonNullable<PublishJob["gate"]>,
  nonce: string,
  tree: string,
  work: string,
): Promise<string | undefined> {
  console.error(`Building on ${site.name}`);
  const reply = await runStep(site, "gate", {
    tree,
    work,
    settings: assignments({ name: site.name, ...settings, nonce }),
  });
  if (reply.status !== 0) throw new UserError(`${reply.stderr}\nNothing is published, and no running job was touched.`);
  return new Records(reply.stdout).one("rustc") || undefined;
}

/** `<to>/tree` is a link into our own folder, which also marks it as this stack's. */
function serve(to: string, tree: string): void {
  const link = path.join(to, "tree");
  const target = path.relative(to, tree);
  const there = fs.lstatSync(link, { throwIfNoEntry: false });
  if (!there) fs.symlinkSync(target, link);
  else if (!there.isSymbolicLink() || fs.readlinkSync(link) !== target) {
    throw new UserError(`${link} exists and is not this stack's. Give each stack its own publish.to, or leave it out.`);
  }
}

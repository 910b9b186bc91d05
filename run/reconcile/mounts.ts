import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import type { Mount } from "../../config/groups";
import type { ClusterModel } from "../../config/model";
import { CORRECT_PATH } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { unlessGone } from "../../host/paths";
import { runProgramSync, succeeded } from "../../host/program";
import { workFolder, type StackIdentity } from "../../host/site";
import type { Mounted } from "../../store/jobs";
import { isLinksFolder } from "../../store/project/links-folder";

// Code is judged by its content, so that a fresh clone changes nothing. Data is too slow to read at every up.
const LARGEST_READ = 1 << 20;

const MOST_COMPARED = 256 << 20;
const CORRECT_UNREADABLE = "correct it, or exclude what cannot be read";

export function mountOptions({ mountFilters }: ClusterModel): string[] {
  return [
    ...mountFilters.exclude.map((pattern) => `--exclude=${pattern}`),
    ...mountFilters.files.map((name) => `--filter=:- ${name}`),
  ];
}

/** The source as rsync is given it. */
export function mountSource({ from, contentsOnly }: Mount): string {
  return contentsOnly && fs.statSync(from).isDirectory() ? `${from}/` : from;
}

export function assertMountsExist(mounts: readonly Mount[]): void {
  const absent = mounts.filter(({ from }) => !fs.existsSync(from));
  if (absent.length > 0)
    throw new InputError(
      absent.map(({ from, place }) =>
        problemAt(place, `file_mounts names ${from}, which does not exist`, CORRECT_PATH),
      ),
    );
}

const keptFolder = (stack: StackIdentity): string => path.join(workFolder(stack), "kept-mounts");

/** By destination, where each mount is kept as it is now, for the spare of a recovery. */
export function keptMounts(
  stack: StackIdentity,
  mounts: readonly Mount[],
  { digest }: Mounted,
): Record<string, string> {
  return copiesIn(path.join(keptFolder(stack), digest), mounts);
}

export function copiesIn(folder: string, mounts: readonly Mount[]): Record<string, string> {
  const copyOf = ({ from }: Mount, index: number): string => path.join(folder, String(index), path.basename(from));
  return Object.fromEntries(mounts.map((mount, index) => [mount.to, copyOf(mount, index)]));
}

/** Makes those copies. The ones of `earlier` stay, since the run that is going may yet need them. */
export function keepMounts(
  stack: StackIdentity,
  mounts: readonly Mount[],
  mounted: Mounted,
  options: readonly string[],
  earlier?: Mounted,
): void {
  const folder = keptFolder(stack);
  for (const name of fs.existsSync(folder) ? fs.readdirSync(folder) : [])
    if (name !== mounted.digest && name !== earlier?.digest) fs.rmSync(path.join(folder, name), { recursive: true });
  copyMounts(path.join(folder, mounted.digest), mounts, options);
}

/** Makes the copies of `copiesIn`, unless the folder has them. */
export function copyMounts(folder: string, mounts: readonly Mount[], options: readonly string[]): void {
  const whole = path.join(folder, "whole");
  const copies = copiesIn(folder, mounts);
  if (mounts.length === 0 || fs.existsSync(whole)) return;
  for (const mount of mounts) {
    const copy = copies[mount.to] ?? "";
    const source = mountSource(mount);
    fs.rmSync(copy, { recursive: true, force: true });
    fs.mkdirSync(path.dirname(copy), { recursive: true });
    const to = source.endsWith("/") ? copy : `${path.dirname(copy)}/`;
    if (options.length > 0) succeeded(runProgramSync("rsync", ["-a", ...options, "--", source, to]));
    else succeeded(runProgramSync("cp", ["-pPR", "--", source.replace(/\/$/, "/."), to]));
  }
  fs.writeFileSync(whole, "");
}

/** Changes when a sync would have something new to send. Where there are filters, rsync itself says what they let through. */
export function digestMounts(mounts: readonly Mount[], options: readonly string[]): Mounted {
  assertMountsExist(mounts);
  let bytes = 0;
  const hash = createHash("sha256");
  for (const mount of mounts) {
    const source = mountSource(mount);
    const parent = source.endsWith("/") ? source : path.dirname(source);
    hash.update(JSON.stringify(mount.to));
    for (const name of options.length > 0 ? namesSent(source, options, mount) : everyName(source, mount)) {
      const file = Buffer.concat([Buffer.from(`${parent}/`), name]);
      // Each run adds a link there, which must not count as an edit.
      if (isLinksFolder(file.toString().replace(/(?<=\/muster-runs)\/[^/]*$/, ""))) continue;
      const stats = unlessGone(() => fs.lstatSync(file));
      const content = stats && unlessGone(() => essenceOf(file, stats));
      if (!stats || content === undefined) continue;
      bytes += stats.size;
      hash
        .update(name)
        .update(`\0${stats.mode & 0o170100}\0${stats.isFile() ? `${stats.size} ` : ""}`)
        .update(content);
    }
  }
  return { digest: hash.digest("hex").slice(0, 16), small: bytes <= MOST_COMPARED };
}

function essenceOf(file: Buffer, stats: fs.Stats): string | Buffer {
  if (!stats.isFile()) return stats.isSymbolicLink() ? fs.readlinkSync(file) : "";
  return stats.size > LARGEST_READ ? String(stats.mtimeMs) : fs.readFileSync(file);
}

function everyName(source: string, { place }: Mount): Buffer[] {
  const [parent, first] = source.endsWith("/") ? [source, "."] : [path.dirname(source), path.basename(source)];
  const under = (name: Buffer): Buffer[] => {
    const file = Buffer.concat([Buffer.from(`${parent}/`), name]);
    if (!unlessGone(() => fs.lstatSync(file).isDirectory())) return [name];
    const inside = (unlessGone(() => fs.readdirSync(file, "buffer")) ?? []).sort((a, b) => a.compare(b));
    return [name, ...inside.flatMap((each) => under(Buffer.concat([name, Buffer.from("/"), each])))];
  };
  try {
    return under(Buffer.from(first));
  } catch (error) {
    throw new InputError([problemAt(place, `${source} cannot be read: ${messageOf(error)}`, CORRECT_UNREADABLE)]);
  }
}

function namesSent(source: string, options: readonly string[], { place }: Mount): Buffer[] {
  // rsync leaves out what is there already, so nobody else may have made it.
  const nowhere = fs.mkdtempSync(path.join(tmpdir(), "muster-dry-run-"));
  const args = ["-a", "--dry-run", "--out-format=name %n", ...options, "--", source, `${nowhere}/new/`];
  // In this locale it escapes each byte that is not ASCII.
  const { status, stdout, stderr } = runProgramSync("rsync", args, { env: { ...process.env, LC_ALL: "C" } });
  fs.rmSync(nowhere, { recursive: true });
  if (status !== 0)
    throw new InputError([problemAt(place, `rsync cannot read ${source}: ${stderr}`, CORRECT_UNREADABLE)]);
  const lines = stdout
    .split("\n")
    .filter((line) => line.startsWith("name "))
    .map((line) => line.slice("name ".length));
  return lines.map((line) =>
    Buffer.from(
      line.replace(/\\#(\d{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))),
      "latin1",
    ),
  );
}

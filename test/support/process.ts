import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = path.resolve(__dirname, "../..");
export const FIXTURES = path.join(ROOT, "test/fixtures");

export async function run(program, args, options: { cwd?; env?; input? } = {}) {
  const child = spawn(program, args, options);
  const result = { status: 0, stdout: "", output: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    result.stdout += text;
    result.output += text;
  });
  child.stderr.setEncoding("utf8").on("data", (text) => (result.output += text));
  child.stdin.on("error", () => undefined).end(options.input);
  [result.status] = await once(child, "close");
  return result;
}

/** Awaits a command and checks its exit status. */
export async function exits(status, running) {
  const result = await running;
  assert.equal(result.status, status, result.output);
  return result;
}

export const ok = (running) => exits(0, running);

export async function eventually(check, seconds = 60) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const began = Date.now();
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      // A check that runs a command would otherwise take a core from what it waits for.
      await sleep(Math.min(3000, Math.max(300, Date.now() - began)));
    }
  }
}

const scratchFolders = [];
process.on("exit", () => scratchFolders.forEach((folder) => fs.rmSync(folder, { recursive: true, force: true })));

/** A new folder that holds these files. One that starts with #! is executable. */
export function scratch(files = {}) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "muster-test-")));
  scratchFolders.push(folder);
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder, files: Record<string, string | Buffer>) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content, { mode: content.toString().startsWith("#!") ? 0o755 : 0o644 });
  }
}

/** Every file under a folder, without following links. */
export function filesUnder(folder): string[] {
  if (!fs.existsSync(folder)) return [];
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const full = path.join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(full) : entry.isFile() ? [full] : [];
  });
}

/** The Commands that Pulumi's output shows it acting on, as in "update publish". */
export function changes(output) {
  assert.match(output, /^Resources:$/m, "this is not Pulumi's own display, which --verbose gives");
  const verbs = { created: "create", updated: "update", deleted: "delete", replaced: "replace" };
  const lines = [...output.matchAll(/Command cluster-(\S+) (created|updated|deleted|replaced) \(/g)];
  return [...new Set(lines.map(([, name, verb]) => `${verbs[verb]} ${name}`))].sort();
}

/** Shell that tests for a process which has not ended. A small Linux has no ps. */
export function isAlive(pid) {
  return process.platform === "linux"
    ? `grep -qs '^State:.[^Z]' /proc/${pid}/status`
    : `ps -o stat= -p ${pid} | grep -qv Z`;
}

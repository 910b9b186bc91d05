import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import semver from "semver";
import which from "which";
import { messageOf, UserError } from "../config/user-error";
import { cacheFolder } from "../host/folders";
import { runProgramSync } from "../host/program";
import { digest } from "../plan/names";

const OLDEST_ENGINE = "3.125.0";
const NEWEST_ENGINE = "3.248.0";

/** Each puts `bin/pulumi` under the folder, or throws. */
const ROUTES = {
  official: { title: "the official download", install: download },
  conda: { title: "conda-forge", install: fromConda },
  go: { title: "Go", install: fromGo },
} as const;

export type Route = keyof typeof ROUTES;

/** The `pulumi` on PATH, or else one in the cache folder, installed by the first route that works. */
export async function findEngine(): Promise<string> {
  const onPath = which.sync("pulumi", { nothrow: true });
  if (onPath) return assertSupported(onPath);
  const routes = Object.keys(ROUTES) as Route[];
  const cached = routes.map(installedAt).find((engine) => fs.existsSync(engine));
  if (cached) return cached;

  const failures: string[] = [];
  for (const route of routes) {
    try {
      return await installEngine(route);
    } catch (error) {
      failures.push(`  ${ROUTES[route].title}: ${messageOf(error).trim().split("\n").slice(-2).join(" ")}`);
    }
  }
  throw new UserError(`Pulumi is not on PATH, and no way of installing it worked:\n${failures.join("\n")}`);
}

function installedAt(route: Route): string {
  return path.join(cacheFolder(), "engine", route, "bin", "pulumi");
}

export async function installEngine(route: Route): Promise<string> {
  const engine = installedAt(route);
  if (fs.existsSync(engine)) return engine;
  const final = path.dirname(path.dirname(engine));
  // Installed aside and renamed, so that an interrupted or a concurrent install leaves no half engine.
  fs.mkdirSync(path.dirname(final), { recursive: true });
  const scratch = fs.mkdtempSync(`${final}.`);
  try {
    console.error(`Installing Pulumi: trying ${ROUTES[route].title}`);
    await ROUTES[route].install(path.join(scratch, "root"));
    if (!fs.existsSync(engine)) fs.renameSync(path.join(scratch, "root"), final);
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
  console.error(`Installed Pulumi ${versionOf(engine)} through ${ROUTES[route].title}, in ${final}`);
  return engine;
}

function run(program: string, args: readonly string[], cwd?: string): string {
  const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" };
  const result = runProgramSync(program, args, { cwd, env, timeout: 3600_000 });
  if (result.status !== 0) throw new Error(result.stderr || result.stdout);
  return result.stdout.trim();
}

function versionOf(engine: string): string {
  return run(engine, ["version"]).replace(/^v/, "");
}

/** Each file is asked once, since asking takes as long as some commands do. */
function assertSupported(engine: string): string {
  const { size, mtimeMs } = fs.statSync(engine);
  const passed = path.join(cacheFolder(), "engine", `supported-${digest([engine, size, mtimeMs, OLDEST_ENGINE])}`);
  if (fs.existsSync(passed)) return engine;
  // An engine built from source may report no version.
  const version = semver.valid(versionOf(engine));
  if (version && semver.lt(version, OLDEST_ENGINE)) {
    throw new UserError(
      `${engine} is Pulumi ${version}, and muster needs ${OLDEST_ENGINE} or later. Upgrade it, or take it off PATH.`,
    );
  }
  fs.mkdirSync(path.dirname(passed), { recursive: true });
  fs.writeFileSync(passed, "");
  return engine;
}

async function fetchRelease(name: string): Promise<Buffer> {
  const response = await fetch(`https://get.pulumi.com/releases/sdk/${name}`, {
    signal: AbortSignal.timeout(3600_000),
  });
  if (!response.ok) throw new Error(`${name}: ${response.status} ${response.statusText}`);
  return Buffer.from(await response.arrayBuffer());
}

/** Pulumi's own install script needs curl, which a new machine may lack. */
async function download(root: string): Promise<void> {
  const archive = `pulumi-v${NEWEST_ENGINE}-${process.platform}-${process.arch}.tar.gz`;
  const checksums = (await fetchRelease(`pulumi-${NEWEST_ENGINE}-checksums.txt`)).toString();
  const bytes = await fetchRelease(archive);
  const line = `${createHash("sha256").update(bytes).digest("hex")}  ${archive}`;
  if (!checksums.split("\n").includes(line)) throw new Error(`${archive} does not have its published checksum`);
  const bin = path.join(root, "bin");
  fs.mkdirSync(bin, { recursive: true });
  fs.writeFileSync(path.join(root, archive), bytes);
  run("tar", ["-xzf", path.join(root, archive), "--strip-components=1", "--no-same-owner"], bin);
  fs.rmSync(path.join(root, archive));
}

function fromConda(root: string): void {
  const client = ["micromamba", "mamba", "conda"].find((name) => which.sync(name, { nothrow: true }));
  if (!client) throw new Error("none of micromamba, mamba and conda is on PATH");
  run(client, [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    root,
    "--override-channels",
    "--channel",
    "conda-forge",
    `pulumi-core>=${OLDEST_ENGINE}`,
  ]);
}

function fromGo(root: string): void {
  if (!which.sync("go", { nothrow: true })) throw new Error("go is not on PATH");
  console.error("This compiles Pulumi, which takes several minutes.");
  const engine = "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi";
  const version = `github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=${NEWEST_ENGINE}`;
  fs.mkdirSync(root);
  run("go", ["mod", "init", "engine"], root);
  run("go", ["get", "-tool", `${engine}@v${NEWEST_ENGINE}`], root);
  // The linker drops the debug information, so the compiler need not make it.
  run(
    "go",
    ["build", "-gcflags=all=-dwarf=false", "-ldflags", `-s -w -X ${version}`, "-o", "bin/pulumi", engine],
    root,
  );
}

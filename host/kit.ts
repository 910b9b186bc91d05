import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { digest } from "../plan/names";
import { cacheFolder } from "./folders";
import { VERBS } from "./protocol";
import { assignments, COMPILED, PACKAGE_ROOT, quote, script, SCRIPTS, type Settings } from "./shell";
import { controllerSite, type StackIdentity } from "./site";

// The two bundles of scripts: the kit, which each host keeps, and the steps, which are in the stack's work folder.

export interface Kit {
  /** The first line of `text`. */
  readonly version: string;
  readonly text: string;
}

const LENGTH_WIDTH = 7;

let kit: Kit | undefined;

/** Evaluated from `muster_script`, it seals the shell and leaves itself in `$kit`, to be kept and passed on. */
export function workerKit(): Kit {
  if (kit) return kit;
  const names = readdirSync(path.join(SCRIPTS, "worker")).map((file) => `worker/${path.basename(file, ".sh")}`);
  const python = (name: string): string => readFileSync(path.join(SCRIPTS, "python", `${name}.py`), "utf8");
  const programs = assignments({
    python_sitecustomize: python("sitecustomize"),
    python_list_nodes: python("list_nodes"),
    python_ask_as_stranger: python("ask_as_stranger"),
    python_fetch_uv: python("fetch_uv"),
    python_follow_tree: python("follow_tree"),
  });
  const rest = `${programs}\n${script("deadline", ...names)}`;
  const version = `muster_version=${digest([script("seal"), rest])}`;
  const textWith = (length: string): string =>
    [
      version,
      script("seal"),
      `[[ ! $muster_script ]] || { seal; kit=\${muster_script::${length.padEnd(LENGTH_WIDTH)}}; unset muster_script; }`,
      rest,
    ].join("\n");
  return (kit = { version, text: textWith(String(textWith("").length)) });
}

/** Options of ssh that come before a host's own, and those of a call, which come after and so yield to them. */
export const SSH = {
  shared: ["-oBatchMode=yes", "-oControlMaster=auto", "-oControlPersist=120"],
  call: [
    ...["-T", "-oForwardAgent=no", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oLogLevel=ERROR"],
    ...[
      "-oStrictHostKeyChecking=accept-new",
      "-oConnectTimeout=10",
      "-oServerAliveInterval=5",
      "-oServerAliveCountMax=3",
    ],
  ],
} as const;

export const SEALED_BASH = ["bash", "--norc", "-p", "-s"] as const;

/**
 * Starts whatever is sent to a host. The login's .bashrc may read some lines first, or have put another shell in the
 * place of ours. dash reads ahead, so a bash that followed it would begin in the middle of the script.
 */
export const OPENING = `${"\n".repeat(8)}case $- in *p*) ;; *) [ "$BASH$ZSH_NAME$KSH_VERSION" ] && exec ${SEALED_BASH.join(" ")}; exit ;; esac`;

/** What any script on the controller that reaches a host begins with. */
export function reaching(): string {
  const deadlines = Object.entries(VERBS).map(([verb, { seconds }]) => [`seconds_${verb}`, seconds] as const);
  const variables = { shared_options: SSH.shared, call_options: SSH.call, sealed_bash: SEALED_BASH, opening: OPENING };
  return [
    script("seal"),
    "seal",
    assignments({ ...variables, ...Object.fromEntries(deadlines) }),
    script("deadline", "controller/reach", "controller/undo"),
  ].join("\n");
}

let kitFile: string | undefined;

/** The kit is only passed on, so bash gets its file and not its text. */
export function controllerSteps(): string {
  const { text, version } = workerKit();
  if (!kitFile || !existsSync(kitFile)) {
    kitFile = path.join(cacheFolder(), "kits", version.replace(/.*=/, ""));
    mkdirSync(path.dirname(kitFile), { recursive: true });
    // A full disk may have cut it short.
    if (statSync(kitFile, { throwIfNoEntry: false })?.size !== text.length + 1)
      writeFileAtomic.sync(kitFile, `${text}\n`);
  }
  const paths = {
    worker_kit: kitFile,
    kit_version: version,
    scripts: path.join(SCRIPTS, "controller"),
    node_program: process.execPath,
  };
  const names = ["collect", "release", "deletes", "rented", "progress", "copy", "steps", "machine"];
  return [reaching(), assignments(paths), script(...names.map((name) => `controller/${name}`))].join("\n");
}

/** Plain `pulumi` in a checkout runs the TypeScript itself, and its steps must be the same code. */
export function stepProgram(): string[] {
  if (!__filename.endsWith(".ts")) return [process.execPath, path.join(COMPILED, "controller/step.js")];
  const loader = require.resolve("tsx/cjs", { paths: [PACKAGE_ROOT] });
  return [process.execPath, "--require", loader, path.join(PACKAGE_ROOT, "controller/step.ts")];
}

/** Puts the scripts where the stack's Commands find them, so that no Command holds them or points into this package. */
export function installSteps(work: string): void {
  mkdirSync(work, { recursive: true, mode: 0o700 });
  const files = {
    "steps.sh": `${controllerSteps()}\n${assignments({ work })}\n`,
    "node.sh": assignments({ node: stepProgram() }),
  };
  for (const [name, text] of Object.entries(files)) writeFileAtomic.sync(path.join(work, name), text, { fsync: false });
}

/** With the variables of one `up`, which only creates and updates read. */
export function installForUp(work: string, variables: Settings): void {
  installSteps(work);
  // A step that an earlier release has stored loads only this file.
  const refusal = "This step was stored by an earlier release. Run up with --rerun, or give muster:rerun a new value.";
  const text = `[[ $muster_unseal ]] || ! echo ${quote(refusal)} || exit\n${assignments({ ...variables, node: stepProgram() })}\nbegin_step\n`;
  writeFileAtomic.sync(path.join(work, "controller.sh"), text, { fsync: false });
}

/** The ledger's delete may be all that a destroy has, so it carries what it needs, for this machine and for the hosts. */
export function ledgerScript(stack: StackIdentity): string {
  const forHosts = assignments({
    sealing: script("seal"),
    rescue: script("worker/process", "worker/stores", "worker/elsewhere", "worker/task-files", "worker/release"),
  });
  const own = script("controller/collect", "controller/release", "controller/ledger");
  return [reaching(), own, forHosts, `work=~/${quote(controllerSite(stack).folder)}`].join("\n");
}

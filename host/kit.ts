import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { digest } from "../plan/names";
import { runProgramSync } from "./program";
import { VERBS } from "./protocol";
import { assignments, COMPILED, PACKAGE_ROOT, quote, script, SCRIPTS, stripped } from "./shell";
import { controllerSite, type StackIdentity } from "./site";

// The two bundles of scripts: the kit, which each host keeps, and the steps, which are in the stack's work folder.

export interface Kit {
  /** The first line of `text`. */
  readonly version: string;
  readonly text: string;
}

const LENGTH_WIDTH = 7;

let kit: Kit | undefined;

/** Each of the programs that the scripts run, in a variable named after its folder and its file. */
export function programsInKit(): [variable: string, text: string][] {
  return ["python", "awk", "shim"].flatMap((folder) =>
    readdirSync(path.join(SCRIPTS, folder))
      .filter((file) => /\.(py|awk|sh)$/.test(file))
      .map((file): [string, string] => [
        `${folder}_${path.parse(file).name}`,
        folder === "python" ? readFileSync(path.join(SCRIPTS, folder, file), "utf8") : stripped(`${folder}/${file}`),
      ]),
  );
}

/** Evaluated from `muster_script`, it seals the shell and leaves itself in `$kit`, to be kept and passed on. */
export function workerKit(): Kit {
  if (kit) return kit;
  const names = readdirSync(path.join(SCRIPTS, "worker")).map((file) => `worker/${path.basename(file, ".sh")}`);
  const programs = assignments(Object.fromEntries(programsInKit()));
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
    "-T",
    "-oForwardAgent=no",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oLogLevel=ERROR",
    "-oStrictHostKeyChecking=accept-new",
    "-oConnectTimeout=10",
    "-oServerAliveInterval=5",
    "-oServerAliveCountMax=3",
  ],
} as const;

export const SEALED_BASH = ["bash", "--norc", "-p", "-s"] as const;

/**
 * Starts whatever is sent to a host. The login's .bashrc may read some lines first, or have put another shell in the
 * place of ours. dash reads ahead, so a bash that followed it would begin in the middle of the script.
 */
export const OPENING = `${"\n".repeat(8)}case $- in *p*) ;; *) [ "$BASH$ZSH_NAME$KSH_VERSION" ] && exec ${SEALED_BASH.join(" ")}; exit ;; esac`;

/** How bash reaches a host, for the deletes that have to do without muster. */
function reaching(): string {
  const verbs = ["release", "node_down", "remove_part", "stop_runs"] as const;
  const deadlines = verbs.map((verb) => [`seconds_${verb}`, VERBS[verb].seconds] as const);
  const variables = { shared_options: SSH.shared, call_options: SSH.call, sealed_bash: SEALED_BASH, opening: OPENING };
  return [assignments({ ...variables, ...Object.fromEntries(deadlines) }), script("controller/reach")].join("\n");
}

const sealed = (): string => `${script("seal")}\nseal\n${script("deadline")}`;

/** Plain `pulumi` in a checkout runs the TypeScript itself, and its steps must be the same code. */
export function stepProgram(name = "step"): [string, ...string[]] {
  if (!__filename.endsWith(".ts")) return [process.execPath, path.join(COMPILED, `${name}.js`)];
  const loader = require.resolve("tsx/cjs", { paths: [PACKAGE_ROOT] });
  return [process.execPath, "--require", loader, path.join(PACKAGE_ROOT, `${name}.ts`)];
}

/** Puts the scripts where the stack's Commands find them, so that no Command holds them or points into this package. */
export function installSteps(work: string): void {
  mkdirSync(work, { recursive: true, mode: 0o700 });
  const files = {
    "steps.sh": `${sealed()}\n${script("controller/find-muster", "controller/steps")}\n${assignments({ work })}\n`,
    "alone.sh": `${reaching()}\n${script("controller/alone")}\n`,
    "node.sh": assignments({ node: stepProgram() }),
  };
  for (const [name, text] of Object.entries(files)) writeFileAtomic.sync(path.join(work, name), text, { fsync: false });
}

/** The ledger's delete may be all that a destroy has, so it carries what it needs, for this machine and for the hosts. */
export function ledgerScript(stack: StackIdentity): string {
  const forHosts = assignments({
    sealing: script("seal"),
    rescue: script(
      "deadline",
      "worker/process",
      "worker/stores",
      "worker/checkpoint-place",
      "worker/elsewhere",
      "worker/task-files",
      "worker/release",
    ),
  });
  const own = script("controller/find-muster", "controller/release", "controller/ledger");
  return [sealed(), reaching(), own, forHosts, `work=~/${quote(controllerSite(stack).folder)}`].join("\n");
}

/** Runs a line of process.sh on this machine, about the processes that have `marker` set to `folder/`. */
export function onMarked(marker: string, folder: string, line: string): boolean {
  const input = `${script("deadline", "worker/process")}\n${assignments({ marker, folder })}\n{ ${line}; } </dev/null`;
  return runProgramSync(SEALED_BASH[0], SEALED_BASH.slice(1), { input }).status === 0;
}

import { withArguments } from "../../config/job";
import type { ClusterModel } from "../../config/model";
import { formatProblems, problemAt } from "../../config/problems";
import { variablesOfShell, type Reference } from "../../config/shell-variables";
import type { VariableNeeds } from "../../store/jobs";

// The variables that a run leaves for its hosts to fill in. A shell takes one that is unset for empty, so each host is
// asked for them as it builds, while the job before is still running.

const OF_ANY_RUN = /^(MUSTER_(OUTPUT_DIR|RUN_ID)|PYTHON(UNBUFFERED|FAULTHANDLER))$/;
const OF_DEVICES = /^(CUDA_DEVICE_ORDER|(CUDA|HIP)_VISIBLE_DEVICES)$/;
const OF_MASTER = /^MASTER_(ADDR|PORT)$/;
const OF_NETWORK = /^((NCCL|GLOO)_SOCKET_IFNAME|NCCL_NET)$/;
const OF_A_RANK =
  /^((LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|TORCHELASTIC_\w+|TORCH_NCCL_ASYNC_ERROR_HANDLING|OMP_NUM_THREADS|FLODL_(HOST_NAME|INTERNAL_\w+))$/;
const OF_A_WORKER =
  /^(MUSTER_(NODE_(RANK|COUNT|ADDRESSES)|(DEVICE|RESTART)_COUNT|WORLD_SIZE|HOSTFILE)|NODE_RANK|PET_\w+|JAX_COORDINATOR_ADDRESS)$/;
const GIVEN = {
  rank: [OF_ANY_RUN, OF_DEVICES, OF_MASTER, OF_NETWORK, OF_A_RANK],
  worker: [OF_ANY_RUN, OF_DEVICES, OF_MASTER, OF_NETWORK, OF_A_WORKER],
  run: [OF_ANY_RUN, OF_DEVICES, /^MUSTER_RESTART_COUNT$/],
  flodl: [OF_ANY_RUN, OF_NETWORK, /^(FLODL_(HOST_NAME|INTERNAL_\w+)|TORCHELASTIC_RESTART_COUNT)$/],
  ray: [OF_ANY_RUN, /^(RAY_\w+|MUSTER_RESTART_COUNT|(LOCAL_|ROLE_)?RANK)$/],
};

/** Whether muster sets it as it starts this file's ranks, and so after the build. */
export function isGivenAtStart({ run }: Pick<ClusterModel, "run">, name: string): boolean {
  if (name === "MUSTER_CHECKPOINT_DIR") return run.checkpoint !== undefined;
  return GIVEN[run.launcher === "ranks" ? (run.per ?? "rank") : run.launcher].some((names) => names.test(name));
}

type ShellKey = "build" | "command";

function leftToHost(model: ClusterModel, key: ShellKey): ReturnType<typeof variablesOfShell> {
  const shell = variablesOfShell(model.publish?.[key] || "");
  const references = shell.references.filter(
    ({ name, text }) =>
      model.variables.usedBy([text]).size === 0 && !(key === "command" && isGivenAtStart(model, name)),
  );
  return { ...shell, references };
}

/** Within a pipeline or a substitution, the shell's own refusal would end only that part, and the line could succeed. */
function guardOf(name: string): string {
  return `\${${name}?$(echo ${name} is not set >&2; kill $$)}`;
}

/** A run that recovers has been let through before. */
interface Subject {
  readonly model: ClusterModel;
  readonly recovery?: unknown;
}

/** With its variables' values. Where a file or an `eval` may set one, the shell is made to stop if it has not. */
function expanded({ model, recovery }: Subject, key: ShellKey): string {
  const { references, sourced, isOpaque } = leftToHost(model, key);
  const isDoubtful = !recovery && (isOpaque || sourced.length > 0);
  const doubtful = isDoubtful ? references.filter(({ isQuoted }) => !isQuoted) : [];
  const guard = (script: string, { name, text, index }: Reference): string =>
    script.slice(0, index) + guardOf(name) + script.slice(index + text.length);
  return model.variables.expand(doubtful.reduceRight(guard, model.publish?.[key] || "")).text;
}

export function recipeOf(subject: Subject): string | undefined {
  return expanded(subject, "build") || undefined;
}

/** `publish.command` as the line that bash is given, with `publish.args` as its parameters. */
export function lineOf(subject: Subject): string | undefined {
  const { publish } = subject.model;
  return publish?.command && withArguments(expanded(subject, "command"), publish.args);
}

export function needsOf({ model, recovery }: Subject): VariableNeeds {
  const { publish, run } = model;
  if (!publish || recovery) return {};
  const say = (key: keyof NonNullable<typeof publish.places>, what: string, fix: string): string =>
    formatProblems([problemAt(publish.places?.[key] ?? publish.place, what, fix)]);

  const ofShell = (key: ShellKey): string[] => {
    const { references, sourced, isOpaque } = leftToHost(model, key);
    const isWritten = (name: string): boolean => sourced.length > 0 && String(publish[key]).includes(`${name}=`);
    const needed = isOpaque ? [] : references.filter(({ name }) => !isWritten(name));
    return [...new Map(needed.map((each) => [each.name, each])).values()].flatMap(({ name, text, isQuoted }) => {
      const give = `${text === `\${${name}}` ? "" : `write \${${name}} and `}pass --set ${name}=VALUE`;
      const allow = isQuoted ? `$\${${name}} if it is for another program` : `\${${name}-} if it may be empty`;
      const what = `publish.${key} uses ${text}, which is not set`;
      return [name, sourced.join("\n"), say(key, what, `${give}, or set it in env; write ${allow}`)];
    });
  };
  const ofWords = (key: "args" | "interpreter", title: string, words: readonly string[]): string[] => {
    const names = words.flatMap((word) => [...word.matchAll(/\$\{host:(\w+)\}/g)].map(([, name = ""]) => name));
    return [...new Set(names)]
      .filter((name) => !isGivenAtStart(model, name))
      .flatMap((name) => {
        const fix = `set it on the host or in env; write \${host:${name}-} if it may be empty`;
        return [name, "", say(key, `${title} uses \${host:${name}}, which is not set`, fix)];
      });
  };
  const forBuild = ofShell("build");
  const forRun = [
    ...ofShell("command"),
    ...ofWords("args", "publish.args", publish.args),
    ...ofWords("interpreter", "run.interpreter", run.interpreter),
  ];
  return { ...(forBuild.length > 0 && { build_needs: forBuild }), ...(forRun.length > 0 && { run_needs: forRun }) };
}

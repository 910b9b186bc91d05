// sbatch's options, as users write them.

export interface SbatchOption {
  /** The long one, where it has one that muster knows. */
  readonly name: string;
  readonly value?: string;
}

const LONG_NAMES: Readonly<Record<string, string>> = {
  "-A": "--account",
  "-a": "--array",
  "-C": "--constraint",
  "-c": "--cpus-per-task",
  "-D": "--chdir",
  "-e": "--error",
  "-G": "--gpus",
  "-i": "--input",
  "-J": "--job-name",
  "-k": "--no-kill",
  "-M": "--clusters",
  "-N": "--nodes",
  "-n": "--ntasks",
  "-o": "--output",
  "-p": "--partition",
  "-q": "--qos",
  "-t": "--time",
  "-W": "--wait",
};

/** A word that is no option is the value of the one before, as in `-p gpu`. With none before, it is its own name. */
export function optionsIn(words: readonly string[]): SbatchOption[] {
  const options: SbatchOption[] = [];
  for (const word of words.flatMap((each) => each.trim().split(/\s+(?=--?[A-Za-z])/))) {
    const [, name, value] = /^(--[\w-]+)(?:[=\s]\s*(.*))?$/.exec(word) ?? /^(-\w)[=\s]*(.+)?$/.exec(word) ?? [];
    const last = options.at(-1);
    if (name) options.push({ name: LONG_NAMES[name] ?? name, value });
    else if (last && last.value === undefined) options.splice(-1, 1, { ...last, value: word });
    else options.push({ name: word });
  }
  return options;
}

export function optionWords(options: readonly SbatchOption[]): string[] {
  return options.map(({ name, value }) =>
    value === undefined ? name : `${name}${name[1] === "-" ? "=" : ""}${value}`,
  );
}

/** As for sbatch, the last one counts. */
export function valueOf(options: readonly SbatchOption[], name: string): string | undefined {
  return options.findLast((option) => option.name === name)?.value;
}

const REFUSED: readonly (readonly [RegExp, string])[] = [
  [/^[^-]/, "is no option. Begin it with a dash, as in --qos=normal"],
  [
    /^--(ntasks.*|gpus|gpus-per-(task|socket))$/,
    "would place ranks, which muster does. Say how many GPUs the run needs",
  ],
  [/^--(output|error|input|open-mode)$/, "is muster's to set. muster logs has the output"],
  [/^--job-name$/, "is muster's to set, which finds the job again by its name"],
  [/^--(no-)?requeue$|^--(signal|no-kill)$/, "is muster's to set. With a checkpoint, the job goes back in the queue"],
  [/^--array$/, "would run it several times in one folder. Use a grid"],
  [/^--export/, "would have Slurm store variables. Give them to muster, which keeps them secret"],
  [/^--clusters?$/, "names another cluster. Log in to that one"],
  [/^--(wrap|wait|chdir|parsable|test-only|help|usage|version)$/, "cannot be used on a job that muster submits"],
];

/** The rest of a sentence that begins with the option. */
export function whyRefused({ name }: SbatchOption): string | undefined {
  return REFUSED.find(([pattern]) => pattern.test(name))?.[1];
}

/** What a list such as `gpu:a100:4(S:0-1),tmp:1` has of GPUs. */
export function gpusIn(gres: string): { model?: string; count: number }[] {
  return gres
    .replace(/\([^)]*\)/g, "")
    .split(",")
    .flatMap((each) => {
      const [kind, ...rest] = each.replace(/^gres[:/]/, "").split(":");
      const count = /^\d+$/.test(rest.at(-1) ?? "") ? Number(rest.pop()) : 1;
      return kind === "gpu" ? { model: rest[0] || undefined, count } : [];
    });
}

/** The GPUs for each node, where the options name them. */
export function gpusAskedIn(options: readonly SbatchOption[]): { model?: string; count: number } | undefined {
  const perNode = valueOf(options, "--gpus-per-node");
  const asked = gpusIn(perNode?.replace(/^|,/g, "$&gpu:") ?? valueOf(options, "--gres") ?? "");
  return asked[0] && { model: asked[0].model, count: asked.reduce((sum, { count }) => sum + count, 0) };
}

/** MINUTES[:SECONDS], HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]] */
export const SLURM_TIME = /^(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?$/;

/** Undefined where there is no limit. */
export function secondsIn(time: string): number | undefined {
  const [, days, ...parts] = SLURM_TIME.exec(time) ?? [];
  const [hours = 0, minutes = 0, seconds = 0] = [...(days === undefined && !parts[2] ? ["0"] : []), ...parts].map(
    (part: string | undefined) => Number(part ?? 0),
  );
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes) * 60 + seconds || undefined;
}

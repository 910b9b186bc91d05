/** Past these, input is refused. docs/limits.md lists them for users. */
export const LIMITS = {
  fileBytes: 2 * 1024 * 1024,
  nesting: 64,
  /** Values in a file, counting each alias as all that it stands for. */
  values: 200_000,
  /** Words and punctuation in a file. They are counted first, since parsing costs far more memory than the text. */
  tokens: 600_000,
  inheritedFiles: 16,
  workers: 20_000,
  machines: 1000,
  /** In one job. */
  slurmNodes: 1000,
  /** In one list of instance types or of zones. */
  choices: 32,
  /** Each takes an address of one /24. */
  tunnels: 250,
  ranksPerWorker: 256,
  sweepPoints: 10_000,
  /** What one pattern of `run.collect` stands for, with its braces expanded. */
  patternForms: 10_000,
  /** In the runs that one host holds, and in its output folders. */
  filesOnHost: 2_000_000,
  checkpointFiles: 200_000,
  sourceFiles: 200_000,
  sourceBytes: 64 * 1024 ** 3,
} as const;

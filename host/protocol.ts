// Every verb that a host can be asked: a function of host/scripts/worker, its deadline, the variables that it reads,
// and the tags that start the lines of its reply. The type checker holds callers to this, and shellcheck the scripts.

interface Kinds {
  text: string;
  number: number;
  flag: boolean;
  list: readonly string[];
}

/** With a question mark it may be left out, and is then empty. */
type Kind = keyof Kinds | `${keyof Kinds}?`;
type Fields = Readonly<Record<string, Kind>>;

export type Values<F extends Fields> = {
  readonly [Name in keyof F as F[Name] extends keyof Kinds ? Name : never]: Kinds[F[Name] & keyof Kinds];
} & {
  readonly [
    Name in keyof F as F[Name] extends keyof Kinds ? never : Name
  ]?: F[Name] extends `${infer K extends keyof Kinds}?` ? Kinds[K] : never;
};

interface Row {
  readonly seconds: number;
  readonly settings?: Fields;
  /** Absent where the reply is empty, or is the user's own text. */
  readonly reply?: readonly string[];
}

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
// For a verb that may have to outwait the longest run.stop_timeout.
const STOPPING = HOUR + 90;

/** Who and where a worker is. A verb's `workers` holds one piece of bash for each, which sets these. */
export const WORKER = {
  name: "text?",
  key: "text?",
  base: "text?",
  root: "text?",
  data_path: "text?",
  container: "text?",
  apptainer: "list?",
  activate: "list?",
  arch: "text?",
  gpu_feature: "text?",
  env: "list?",
  shell: "text?",
  as_terminal: "flag?",
  // For a build.
  runs_here: "flag?",
  python_for: "text?",
  gpu_vendor: "text?",
  owner_base: "text?",
  owner_key: "text?",
  owner_results: "text?",
  // For a start.
  position: "number?",
  first_rank: "number?",
  rank_count: "number?",
  vendor: "text?",
  devices: "list?",
  defaults: "list?",
  agent_env: "list?",
  launcher_env: "list?",
} as const;

/** A run that another waits for on its host. `awaited` holds one piece of bash for each, which sets these. */
export const AWAITED = {
  their_folder: "text",
  their_nonce: "text",
  their_title: "text",
  their_ranks: "number",
  rivals: "list",
} as const;

const RULE = { collect: "list?", logs_only: "flag?", collect_limit: "number?" } as const;
const TIMEOUTS = { stop_seconds: "number?", stall_seconds: "number?", recovers: "number?" } as const;
const CLAIM = {
  ...RULE,
  ...TIMEOUTS,
  sudo_for: "text?",
  joins: "flag?",
  strays: "text?",
  silence: "number?",
  hold_seconds: "number?",
} as const;
const VM = { ...CLAIM, setup: "list", setup_token: "text", secrets: "list", seconds_left: "number?" } as const;
const PROBE = {
  gpus: "flag",
  data_paths: "list?",
  patience: "number",
  share: "flag",
  is_ahead: "flag?",
  workers: "list?",
} as const;
const TICKET = { number: "number", stack_name: "text", count: "number", vendor: "text", waited: "number" } as const;
const ENTRY = { cwd: "text", recipe: "text?", bin: "text", command_line: "text?", interpreter: "list" } as const;
const VERDICTS = { verdicts: "text?", keep_rest: "flag?" } as const;
const BOARD = { board_url: "text?", board_password: "text?" } as const;
const POOL = {
  pool_url: "text?",
  pool_user: "text?",
  pool_host_key: "text?",
  pool_key: "text?",
  pool_password: "text?",
  pool_mount: "text?",
} as const;
const CHECKPOINT = {
  nonce: "text",
  workers: "list",
  cwd: "text",
  checkpoint: "text",
  token: "text",
  launch: "text",
  holder: "text",
  known: "list",
  shares: "flag",
  generation: "number",
  workers_in_run: "number",
  ranks_in_run: "number",
} as const;
const PART = { part_name: "text" } as const;
const END = { ...PART, changes: "list", prepare: "list?", prepare_token: "text?", secrets: "list?" } as const;
const IN_NODE = { key: "text", container: "text?", apptainer: "list?" } as const;
const NODE = {
  ...IN_NODE,
  shell: "text",
  token: "text",
  secrets: "list",
  fills: "list?",
  auth_mode: "text?",
  head_ip: "text?",
  expects_ray: "flag",
  init: "list",
  activate: "list",
  setup: "list",
  start: "list",
  teardown: "list",
  resources: "text",
  ray_flags: "list",
  tunnel_address: "text?",
  tunnel_env: "list?",
  container_token: "text?",
  stack_name: "text?",
  image: "text?",
  pull: "flag?",
  pull_seconds: "number?",
  run_options: "text?",
  container_setup: "list?",
  gpus: "flag?",
  detect_runtime: "flag?",
  podman: "flag?",
  binds: "list?",
} as const;

const JOB = ["job", "job-nodes", "job-reason", "job-start", "job-lasts", "job-ending"] as const;
const TURN = ["waits", "served", "unstarted"] as const;
const REPORT = [...JOB, ...TURN, "run", "supervised", "abandoned", "attempt", "lost", "exit", "now"] as const;
const DEVICES = [
  "machine",
  "cpus",
  "unreadable",
  "dialled",
  "loopback",
  "address",
  "route",
  "proc-route",
  "proc-address",
  "amd",
  "amd-gpu",
  "mask",
  "nvidia",
  "nvidia-exit",
  "nvidia-error",
  "held",
  "shared",
  "amd-card",
  "amd-use",
  "nvidia-use",
  "nvidia-mig",
  "nvidia-program",
  "runner",
  "hold",
  "shares",
  "ahead",
  "ticket",
  "issued",
  "clock",
  "stack",
] as const;

export const VERBS = {
  open_site: { seconds: MINUTE },
  claim: { seconds: 10 * MINUTE, settings: CLAIM },
  look: {
    seconds: MINUTE,
    reply: [...REPORT, "claimed", "outdated", "node", "alive", "part", "sound", "reconnecting"],
  },
  release: { seconds: HOUR, settings: VERDICTS, reply: ["muster-kept"] },
  probe: {
    seconds: 3 * MINUTE,
    settings: { ...PROBE, disks: "list?", preferred: "list?", will_wait: "flag?" },
    reply: [...DEVICES, "disk", "preferred", "will-wait"],
  },
  probe_aside: { seconds: 3 * MINUTE, settings: PROBE, reply: DEVICES },
  stand_in_line: {
    seconds: 4 * MINUTE,
    settings: { ...PROBE, ...TICKET, could_use: "text", seen: "text?", resets: "flag?" },
    reply: [...DEVICES, "seen"],
  },
  reserve: { seconds: 2 * MINUTE, settings: { ...TICKET, devices: "list", share: "flag?" } },
  renew_ticket: { seconds: MINUTE },
  withdraw_ticket: { seconds: MINUTE },
  examine: {
    seconds: 10 * MINUTE,
    settings: {
      ...PROBE,
      tools: "list",
      roots: "list",
      ports: "list",
      nodes: "list",
      sudo_for: "flag",
      docker: "text?",
    },
    reply: [
      ...DEVICES,
      "system",
      "lacks",
      "sudo",
      "busy",
      "disk",
      "node",
      "alive",
      "docker",
      "entered",
      "ray",
      "interpreter",
      "terminal",
      "logind",
      "nfs",
      "hijacked",
    ],
  },
  open_trial: { seconds: MINUTE, settings: { address: "text" }, reply: ["port"] },
  try_port: { seconds: MINUTE, settings: { address: "text", port: "number" } },
  close_trial: { seconds: MINUTE },
  public_address: { seconds: MINUTE },
  tell_variables: { seconds: MINUTE, settings: { variables: "list" }, reply: ["value"] },
  check_room: { seconds: 10 * MINUTE, settings: { bytes: "number" }, reply: ["lacks"] },

  list_partitions: { seconds: 6 * MINUTE, reply: ["nodes", "chosen"] },
  bid: { seconds: 6 * MINUTE, settings: { sbatch: "list", only_renews: "flag" }, reply: JOB },
  try_job: { seconds: 3 * MINUTE, settings: { sbatch: "list" } },

  check_lifetime: { seconds: HOUR, settings: VM },
  run_default_setup: { seconds: HOUR, settings: VM },
  run_own_setup: { seconds: HOUR, settings: VM },

  node_init: { seconds: DAY, settings: NODE },
  node_start: {
    seconds: DAY,
    settings: NODE,
    reply: ["vital", "store", "raylet", "id", "gcs", "temp", "python", "has-token", "asks-token"],
  },
  node_down: { seconds: 15 * MINUTE + STOPPING, settings: NODE },
  node_disown: { seconds: 30, settings: { key: "text" } },
  list_nodes: {
    seconds: 3 * MINUTE,
    settings: { ...IN_NODE, raylet: "text?", python: "text?", gcs: "text?", count: "number", ids: "list" },
    reply: ["listed"],
  },
  find_dashboard: { seconds: MINUTE, settings: IN_NODE, reply: ["dashboard", "token"] },
  prepare_exec: {
    seconds: MINUTE,
    settings: {
      ...IN_NODE,
      shell: "text?",
      activate: "list?",
      as_terminal: "flag?",
      env: "list?",
      base: "text?",
      nonce: "text?",
      command: "list",
      terminal: "flag",
      attaches: "flag?",
      relay_port: "number?",
    },
    reply: ["script"],
  },

  open_hub: {
    seconds: 3 * MINUTE,
    settings: { ...PART, target: "text", slot_ports: "list", first_subnet: "number?" },
    reply: ["address", "interface", "slot", "subnet"],
  },
  describe_way_to_hub: { seconds: MINUTE, settings: { hub_address: "text" }, reply: ["address", "interface"] },
  open_empty_part: { seconds: MINUTE, settings: PART },
  make_tunnel_key: { seconds: MINUTE, settings: PART, reply: ["ssh-ed25519"] },
  // These two run pre_tunnel_commands, which have the deadline of hooks.
  open_gate: {
    seconds: 2 * HOUR + 5 * MINUTE,
    settings: { ...END, public_key: "text", permits: "text", device: "text?", sshd_setting: "text?" },
    reply: ["user", "cpus", "port", "host-key"],
  },
  dial_tunnel: {
    seconds: 2 * HOUR + 5 * MINUTE,
    settings: { ...END, route: "text", host_keys: "list", lines: "list" },
  },
  prove_gate: { seconds: MINUTE, settings: { proof: "list" } },
  remove_part: { seconds: MINUTE, settings: PART },

  begin_publish: { seconds: 10 * MINUTE, settings: { base: "text" } },
  withdraw: { seconds: 10 * MINUTE },
  check_tree: { seconds: MINUTE, settings: { ...ENTRY, tree: "text" }, reply: ["builds"] },
  seed_source: { seconds: 6 * HOUR, settings: { project: "text" } },
  expect_inputs: { seconds: 6 * HOUR, settings: { layers: "list" }, reply: ["has"] },
  build: {
    seconds: DAY,
    settings: {
      nonce: "text",
      manifest: "text?",
      project: "text?",
      inputs: "list?",
      lacks_inputs: "flag?",
      ...ENTRY,
      build_needs: "list?",
      run_needs: "list?",
      python_kind: "text?",
      python_folder: "text?",
      python_file: "text?",
      python_version: "text?",
      python_digest: "text?",
      python_requires: "text?",
      python_name: "text?",
      python_options: "list?",
      secrets: "list",
      workers: "list",
    },
    reply: ["rustc", "note", "package", "lock"],
  },
  hello: {
    seconds: 10 * MINUTE,
    settings: { nonce: "text", workers: "list?" },
    reply: ["earlier", "hello", "sharer", "ran-in", "started", "port"],
  },
  settle_trees: { seconds: 6 * HOUR, settings: { nonce: "text", workers: "list", former_trees: "list" } },
  open_board: {
    seconds: STOPPING,
    settings: {
      nonce: "text",
      address: "text?",
      cohort: "number",
      first_attempt: "number?",

      taken_ports: "list?",
    },
    reply: ["url", "password"],
  },
  reach_board: { seconds: 2 * MINUTE, settings: BOARD },
  start: {
    seconds: HOUR + STOPPING,
    settings: {
      ...TIMEOUTS,
      first_attempt: "number?",
      checkpoint: "text?",
      ...BOARD,
      ...POOL,
      ...VERDICTS,
      nonce: "text",
      workers: "list?",
      port: "number",
      cwd: "text",
      command: "list",
      command_line: "text?",
      once: "flag",
      attaches: "flag?",
      empties_output: "flag?",
      hostfile: "list?",
      secrets: "list",
      stack_name: "text",
      share: "flag",
      max_restarts: "number",
      silence: "number",
      cohort: "number?",
      flodl: "list?",
      sbatch: "list?",
      candidates: "list?",
      number: "number?",
      waited: "number?",
      awaited: "list?",
    },
    reply: ["taken", "waits"],
  },
  abort_start: { seconds: STOPPING, settings: { nonce: "text" } },
  report: { seconds: MINUTE, settings: { renews_gpus: "flag?" }, reply: REPORT },
  free_gpus: { seconds: MINUTE },
  stop_through_disk: { seconds: 2 * MINUTE, settings: { nonce: "text", their_folders: "list" } },
  stop_runs: { seconds: STOPPING, settings: { only: "text?", keeps_gpus: "flag?" } },

  hold_checkpoint: {
    seconds: 6 * HOUR,
    settings: { ...CHECKPOINT, ...POOL, labels: "list?", saves: "list?", memories: "list?", failures: "number?" },
    reply: ["place", "real", "guest"],
  },
  join_checkpoint: {
    seconds: HOUR,
    settings: { ...CHECKPOINT, holders_place: "text", holders_folder: "text" },
    reply: ["guest", "no-mount"],
  },
  serve_pool: {
    seconds: 2 * MINUTE,
    settings: {
      nonce: "text",
      workers: "list",
      address: "text",
      cohort: "number",
      taken_ports: "list",
      serves_mounts: "flag",
    },
    reply: ["pool-url", "pool-user", "pool-host-key", "pool-key", "pool-password", "pool-mount", "no-mount"],
  },
  try_pool: { seconds: 2 * MINUTE, settings: { nonce: "text", ...POOL } },
  mount_checkpoint: { seconds: HOUR, settings: { ...CHECKPOINT, ...POOL } },
  share_checkpoint_with: {
    seconds: HOUR,
    settings: { nonce: "text", workers: "list", copies: "list", is_shared: "flag" },
  },
  // Its reply holds listings, which store/results/set-offer.ts reads.
  offer_sets: { seconds: 6 * HOUR, settings: { nonce: "text", known: "list", wants_earlier: "flag" } },
  expect_inheritance: { seconds: HOUR, settings: { nonce: "text?" } },
  inherit: {
    seconds: 6 * HOUR,
    settings: {
      nonce: "text",
      workers: "list",
      generation: "number",
      logs_are_home: "flag",
      ranks_in_run: "number",
    },
  },

  inventory: { seconds: HOUR, settings: { dry: "flag", adopts: "text?" } },
  gather_results: { seconds: HOUR },
  check_stores: { seconds: HOUR, settings: VERDICTS },
  settle_stores: { seconds: HOUR, settings: VERDICTS, reply: ["muster-kept"] },

  list_logs: { seconds: MINUTE, settings: { step: "text", nonce: "text?" }, reply: ["log"] },
  describe_ranks: { seconds: MINUTE, settings: { nonce: "text" }, reply: ["pid", "printed", "now"] },
  print_file: { seconds: DAY, settings: { file: "text", lines: "text" } },
  print_log: { seconds: 30, settings: { nonce: "text", rank: "number", bytes: "number", lines: "number" } },
  read_on: { seconds: 2 * MINUTE, settings: { offsets: "list", lines: "number?", bytes: "number" } },
} as const satisfies Record<string, Row>;

export type Verb = keyof typeof VERBS;

/** Every verb is also told the host's name, for its messages. */
export type SettingsOf<V extends Verb> = V extends Verb
  ? { readonly name?: string } & ((typeof VERBS)[V] extends { settings: infer F extends Fields } ? Values<F> : unknown)
  : never;

export type TagOf<V extends Verb> = V extends Verb
  ? (typeof VERBS)[V] extends { reply: readonly (infer Tag extends string)[] }
    ? Tag
    : never
  : never;

export type WorkerValues = Values<typeof WORKER>;

export function rowOf(verb: Verb): Row {
  return VERBS[verb];
}

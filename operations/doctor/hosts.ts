import { describeFix } from "../../config/advice";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { call, type Reply } from "../../host/call";
import { assignments, pairs } from "../../host/shell";
import { STATUS } from "../../host/shell-session";
import { isHere, rootOn, type Site } from "../../host/site";
import { anyLinks, layOut, type Member } from "../../plan/layout";
import { startsRay } from "../../plan/nodes";
import { HEAD_KEY } from "../../plan/placement";
import type { Plan, PlannedHost } from "../../plan/plan";
import type { Records } from "../../plan/records";
import { hostsNeedingSudo } from "../../plan/tunnels";
import { hookWords, interpreterOf, isAsAtTerminal } from "../../run/hosts/environment";
import { PORTS_FIX, tryPorts } from "../../run/network/reachability";
import { probeSettings } from "../../run/queue/probe-settings";
import { loginFix } from "./login";

// What `muster doctor` asks of each host, and what it makes of the answers.

export interface Check {
  readonly where: string;
  readonly check: string;
  readonly state: "ok" | "warn" | "fail";
  readonly detail: string;
  readonly fix?: string;
}

type Finding = Omit<Check, "where">;

interface Subject {
  readonly model: ClusterModel;
  readonly plan: Plan;
  readonly host: PlannedHost;
}

const PACKAGES: Readonly<Record<string, string>> = {
  setsid: "util-linux",
  flock: "util-linux",
  ip: "iproute2",
  find: "findutils",
  ssh: "openssh-client",
  sshd: "openssh-server",
  "ssh-keygen": "openssh-server",
};
const ONLY_AT_A_TERMINAL = "run that line only at a terminal, as in: if [ -t 0 ]; then exec zsh -l; fi";
const SCARCE_KIB = 100 * 1024;
const LITTLE_KIB = 5 * 1024 ** 2;

/** Passed, unless there is a fix. */
export function finding(check: string, detail: string, fix?: string | false, state: Check["state"] = "fail"): Finding {
  return fix ? { check, state, detail, fix } : { check, state: "ok", detail };
}

function rayPortOf({ model, host }: Subject): string | undefined {
  const start = host.isHead ? model.head?.setup.start.find(startsRay) : undefined;
  return start && (/--port[= ](\d+)/.exec(model.variables.expand(start.typed).text)?.[1] ?? "6379");
}

/** One of each kind of node on the host whose environment exists before `up`, which a container's does not. */
function environmentsOf({
  model,
  plan,
  host,
}: Subject): { key: string; title: string; bash: string; wants: string[] }[] {
  const head = host.isHead && model.head ? [{ key: HEAD_KEY, title: "the head", ...model.head, env: model.env }] : [];
  const kinds = new Map(host.workers.map((worker) => [worker.type, worker]));
  const workers = [...kinds.values()].map((worker) => ({ ...worker.group, key: worker.key, title: worker.type }));
  return [...head, ...workers].flatMap(({ key, title, setup, env }) => {
    const expects_ray = setup.start.some(startsRay);
    const interpreter = plan.rankWorkers.some((worker) => worker.key === key) ? programOf(model) : undefined;
    const activate = hookWords(setup.activate, model.variables);
    const bash = assignments({
      key,
      shell: setup.shell,
      activate,
      expects_ray,
      interpreter,
      as_terminal: isAsAtTerminal(model),
      env: pairs(model.variables.expandEach(env)),
    });
    const wants = [...(expects_ray ? ["ray"] : []), ...(interpreter ? ["interpreter"] : [])];
    return (setup.container ?? setup.apptainer) || wants.length + activate.length === 0
      ? []
      : [{ key, title, bash, wants }];
  });
}

function containerClient({ plan, host }: Subject): string | undefined {
  const container = plan.nodes.find((node) => node.host === host.name && node.container)?.setup.container;
  return container && (container.podman ? "podman" : "docker");
}

/** What the ranks start from PATH, unless that is in an environment which has yet to be made. */
function programOf(model: ClusterModel): string | undefined {
  const { command, python } = model.publish ?? { python: true };
  if (python) return undefined;
  return command === undefined ? interpreterOf(model)[0] : /^python[\d.]*(?=\s|$)/.exec(command)?.[0];
}

/** What encrypts the checkpoints on their way between hosts; see pool-server.sh. */
function poolTools({ model: { run }, plan, host }: Subject): string[] {
  const [first, ...others] = new Set(plan.rankWorkers.map((worker) => worker.host));
  if (!run.checkpoint || others.length === 0) return [];
  if (host.name === first) return ["sshd", "ssh-keygen"];
  return others.includes(host.name) ? ["ssh"] : [];
}

export function examine(subject: Subject, site: Site): Promise<Reply<"examine">> {
  const { model, plan, host } = subject;
  const sudo_for = hostsNeedingSudo(plan.tunnels).has(host.name);
  const groups = host.workers.map(({ group }) => group);
  const probe = probeSettings(model, host.workers, false);
  const settings = {
    tools: [
      ...(isHere(site) ? [] : ["rsync"]),
      "find",
      "grep",
      "setsid",
      ...(probe.gpus ? ["flock"] : []),
      ...poolTools(subject),
      ...(sudo_for ? ["ip", "iptables"] : []),
    ],
    roots: [...new Set([...(host.isHead ? ["~"] : []), ...groups.map(({ path }) => rootOn(site, path))])],
    ports: [rayPortOf(subject) ?? []].flat(),
    nodes: environmentsOf(subject).map(({ bash }) => bash),
    ...probe,
    sudo_for,
    docker: containerClient(subject),
  };
  return call(site, "examine", settings);
}

export function judgeHost(
  subject: Subject,
  site: Site,
  { status, records: said, stderr }: Reply<"examine">,
): Finding[] {
  if (status === STATUS.neverBegan) return [finding("login", stderr.split("\n").at(-1) ?? "", ONLY_AT_A_TERMINAL)];
  if (status !== 0) return [finding("reach", stderr.split("\n")[0] ?? "", loginFix(site, stderr))];
  const system = said.one("system") ?? "";
  if (said.all("hijacked").length > 0) {
    const suspects = said.all("hijacked").filter(Boolean).join(", ") || "~/.bash_profile, ~/.profile or what they read";
    const detail = `bash --login never comes to its command, so no hook or rank could start. See ${suspects}`;
    return [finding("reach", system), finding("login", detail, ONLY_AT_A_TERMINAL)];
  }
  const lacking = said.all("lacks").filter((tool) => system.startsWith("Linux") || !(tool in PACKAGES));
  const packages = [...new Set(lacking.map((tool) => PACKAGES[tool] ?? tool))].join(" ");
  const port = rayPortOf(subject);
  const docker = said.one("docker") ?? "FAILED";
  const isTaken = said.one("busy") !== undefined && !said.all("alive").includes(HEAD_KEY);
  const hasSudo = said.one("sudo") !== undefined;
  return [
    finding("reach", system),
    finding(
      "tools",
      packages ? `lacks ${lacking.join(", ")}` : "all that muster needs",
      packages && `install ${packages} there`,
    ),
    ...(hostsNeedingSudo(subject.plan.tunnels).has(site.name)
      ? [
          finding(
            "sudo",
            `${hasSudo ? "works" : "asks for a password, or is missing"}, and the tunnels need it`,
            !hasSudo && "give the login user NOPASSWD in /etc/sudoers.d",
          ),
        ]
      : []),
    ...(containerClient(subject)
      ? [
          finding(
            "docker",
            docker.replace(/ ?FAILED$/, ""),
            docker.endsWith("FAILED") && "install and start Docker, and add the login user to the group docker",
          ),
        ]
      : []),
    ...said.all("disk").map(judgeDisk),
    ...said
      .all("nfs")
      .map((root) =>
        finding(
          "docker",
          `${root} is on NFS, which Docker's daemon cannot enter under root_squash`,
          "set path to a folder on the host's own disk",
          "warn",
        ),
      ),
    ...(subject.model.slurm ? [] : said.all("logind").map(judgeLogind)),
    ...(port
      ? [
          finding(
            "ports",
            `${port} is ${isTaken ? "in use" : "free for Ray"}`,
            isTaken && "stop what listens there, or give the head and its workers another --port",
          ),
        ]
      : []),
  ];
}

function judgeLogind(setting: string): Finding {
  const [harm, fix] =
    setting === "RemoveIPC"
      ? ["takes the ranks' shared memory away", "run loginctl enable-linger there, or set RemoveIPC=no"]
      : ["kills the ranks", "set KillUserProcesses=no, or name the login user in KillExcludeUsers,"];
  const detail = `systemd's ${setting} is on, which ${harm} once the user has logged out`;
  return finding("logout", detail, `${fix} in /etc/systemd/logind.conf`, "warn");
}

function judgeDisk(line: string): Finding {
  const free = Number(line.split(" ", 1)[0]);
  const root = line.replace(/^\S* /, "");
  if (Number.isNaN(free)) return finding("disk", `${root} cannot be written to`, "set path to a folder that can");
  const fix = free < LITTLE_KIB && "free some space, or set path to a larger disk";
  return finding(
    "disk",
    `${(free / 1024 ** 2).toFixed(1)} GiB free under ${root}`,
    fix,
    free < SCARCE_KIB ? "fail" : "warn",
  );
}

/** "ray, version 2.54.0, Python 3.11.9" as "Ray 2.54.0, Python 3.11.9". */
export function rayVersionOf(said: Records, key: string): string | undefined {
  const line = said.all("ray").find((each) => each.startsWith(`${key} `));
  return line?.includes("version") ? line.replace(/^.*version/, "Ray") : undefined;
}

/** What setup commands have yet to install is only a warning. */
export function judgeEnvironments(subject: Subject, said: Records, headVersion: string | undefined): Finding[] {
  const { model, plan, host } = subject;
  const mayInstall = plan.nodes.some(
    ({ host: at, setup }) => at === host.name && setup.init.length + setup.setup.length > 0,
  );
  const state = mayInstall ? "warn" : "fail";
  const install = (what: string): string => `install ${what} there, or put it on PATH in the env commands`;
  return environmentsOf(subject).flatMap(({ key, title, wants }) => {
    if (!said.all("entered").includes(key))
      return [finding("env", `the env commands of ${title} fail`, "try them in bash --login there", state)];
    const version = rayVersionOf(said, key);
    const program = String(model.run.interpreter[0] ?? programOf(model));
    const differs = headVersion !== undefined && version !== headVersion && `install ${headVersion}, as on the head`;
    const [found, atTerminal] = ["interpreter", "terminal"].map((tag) =>
      said
        .all(tag)
        .find((line) => line.startsWith(`${key} `))
        ?.slice(key.length + 1),
    );
    const other = atTerminal && atTerminal !== found && `a terminal there finds ${atTerminal}`;
    const detail = `${title}: ${program} is ${found ? `on PATH, as ${found}` : "not on PATH"}${other ? `, and ${other}` : ""}`;
    const fix = other ? "to use that one, add worker_env_commands: [source ~/.bashrc]" : !found && install(program);
    return wants.map((want) =>
      want === "ray"
        ? finding("versions", `${title}: ${version ?? "no ray"}`, version ? differs : install("Ray"), state)
        : finding("versions", detail, fix, found ? "warn" : state),
    );
  });
}

/** As `up` would lay the ranks out, on the hosts that have answered. */
export function judgeDevices(plan: Plan, replies: ReadonlyMap<string, string>): Check[] {
  const workers = plan.rankWorkers.filter(({ host }) => replies.has(host));
  try {
    return layOut(workers, replies, anyLinks(plan)).members.map(({ host, key, vendor, devices }) => ({
      where: host,
      ...finding(
        "devices",
        `${key}: ${vendor === "cpu" ? `${devices.length} on the CPU` : `${vendor} ${devices.join(", ")}`}`,
      ),
    }));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return error.problems.map(({ host, message, fix }) => ({
      where: host ?? "the cluster",
      ...finding("devices", message, describeFix(fix)),
    }));
  }
}

/** Whether the hosts can open the ports at which the ranks meet. Tunnels, which are not there yet, carry their own. */
export async function judgePorts(
  { model, plan }: Omit<Subject, "host">,
  replies: ReadonlyMap<string, string>,
  sites: ReadonlyMap<string, Site>,
): Promise<Check[]> {
  if (!model.publish || plan.tunnels?.carriesRanks) return [];
  let members: readonly Member[];
  try {
    ({ members } = layOut(
      plan.rankWorkers.filter(({ host }) => replies.has(host)),
      replies,
    ));
  } catch (error) {
    if (error instanceof InputError) return [];
    throw error;
  }
  const [leader, ...others] = [...new Set(members.map(({ host }) => host))].flatMap((host) => sites.get(host) ?? []);
  if (!leader || others.length === 0) return [];
  const apart = await tryPorts(leader, members[0]?.link.address ?? "", others);
  const state = model.run.max_restarts > 0 ? "fail" : "warn";
  const detail = apart ? `${apart}, so ranks that talk to each other would hang` : "the other hosts can reach it";
  return [{ where: leader.name, ...finding("network", detail, apart && PORTS_FIX.toLowerCase(), state) }];
}

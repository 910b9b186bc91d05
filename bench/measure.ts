import { table } from "../cli/render/table";
import { Lab } from "../test/support/lab";
import { ok } from "../test/support/process";

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
export const CHIA = "/opt/muster-test/chia/bin/chia";

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

export async function inLab(nodes: number, clouds: number, work: (lab: Lab) => Promise<void>): Promise<void> {
  const lab = new Lab();
  await lab.up(nodes, clouds);
  await work(lab).finally(() => lab.control("down"));
}

export function hostsFrom(first: number, last: number): string[] {
  return Array.from({ length: last - first + 1 }, (_, i) => `node${first + i}`);
}

/** Takes the figures of one table: each row's rounds, by column. */
export class Figures {
  private readonly rows = new Map<string, Map<string, number[]>>();

  add(row: string, column: string, value: number): void {
    const columns = this.rows.get(row) ?? new Map<string, number[]>();
    this.rows.set(row, columns.set(column, [...(columns.get(column) ?? []), value]));
  }

  /** The wall time of a command at the desk. */
  async time(row: string, column: string, lab: Lab, command: string): Promise<void> {
    const script = `TIMEFORMAT=%R; { time { ${command}; } &>said; } 2>&1 || { tail -n 40 said; exit 1; }`;
    this.add(row, column, Number((await ok(lab.shell("desk", script, lab.env))).stdout));
  }

  of(row: string, column: string): number {
    return median(this.rows.get(row)?.get(column) ?? [NaN]);
  }

  ratio(row: string, column: string, of: string, to: string): void {
    this.add(row, column, this.of(of, column) / this.of(to, column));
  }

  print(title: string): void {
    const columns = [...new Set([...this.rows.values()].flatMap((row) => [...row.keys()]))];
    const cell = (row: string, column: string): string => this.of(row, column).toFixed(2).replace("NaN", "-");
    console.log(
      `\n${table(
        [title, ...columns],
        [...this.rows.keys()].map((row) => [row, ...columns.map((c) => cell(row, c))]),
      )}`,
    );
  }
}

/** muster keeps its connections for two minutes. Without them, a command pays for its logins as the peers do. */
export function closeConnections(lab: Lab): Promise<string> {
  return lab.ask("desk", "pkill -f '^ssh: /tmp/muster-'; while pgrep -x ssh >/dev/null; do sleep 0.1; done");
}

/** Orchestration alone: an init command, a mount and a setup command, with `true` in place of Ray. */
export async function writeTrivial(lab: Lab, hosts: number): Promise<void> {
  lab.env = { BENCH_BIN: `${lab.shared}/bin`, BENCH_SETUP: "true" };
  await lab.ask(
    "desk",
    `mkdir ${lab.shared}/bin; echo '#!/bin/sh' >${lab.shared}/bin/ray; chmod +x ${lab.shared}/bin/ray`,
  );
  await lab.write("desk", {
    "payload/note": "mounted",
    "trivial.yaml": `
provider: {head_ip: node1}
auth: {ssh_user: lab, ssh_private_key: /home/lab/.ssh/id_ed25519}
head_env_commands: &env ["export PATH=\${BENCH_BIN}:$PATH"]
available_node_types:
  plain: {resources: {slot: 1}, num_workers: ${hosts - 1}, compatible_ips: [${hostsFrom(2, hosts)}], worker_env_commands: *env}
file_mounts: {/tmp/payload/: /home/lab/payload/}
initialization_commands: ["true"]
setup_commands: ["\${BENCH_SETUP}"]
head_start_ray_commands: ["true"]
worker_start_ray_commands: ["true"]`,
  });
}

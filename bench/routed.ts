// The throughput of a routed tunnel, beside that of a plain `ssh -L` to the same host.
import { table } from "../cli/render/table";
import type { Lab } from "../test/support/lab";
import { eventually, ok } from "../test/support/process";
import { inLab, median, ROUNDS } from "./measure";

const SECONDS = 2;

const FILE = `
provider: {head_ip: node1}
auth: {overrides: {cloud1: {tunnel: {mode: routed}}}}
available_node_types: {w: {num_workers: 2, compatible_ips: [node2, cloud1]}}`;

async function megabits(lab: Lab, host: string, target: string): Promise<number> {
  const report: string = await eventually(() =>
    lab.ask(
      host,
      `iperf3 --json --time ${SECONDS} --client ${target} | tee /tmp/report; ! grep -q '"error"' /tmp/report`,
    ),
  );
  return JSON.parse(report).end.sum_received.bits_per_second / 1e6;
}

async function measure(lab: Lab): Promise<void> {
  await lab.write("desk", { "c.yaml": FILE });
  await ok(lab.muster("up c.yaml -y"));
  const address: string = await lab.ask(
    "cloud1",
    "iperf3 --server --daemon; ip -o -4 address | grep -om1 'inet 198[.0-9]*' | cut -c6-",
  );
  await lab.ask("desk", "ssh -fN -L 5202:127.0.0.1:5201 cloud1 &>/dev/null");
  const paths: Record<string, [string, string]> = {
    "ssh -L": ["desk", "127.0.0.1 --port 5202"],
    "routed, hub to VM": ["node1", address],
    "routed, VM to hub": ["node1", `${address} --reverse`],
    "routed, neighbour to VM": ["node2", address],
    "routed, VM to neighbour": ["node2", `${address} --reverse`],
  };
  const results = new Map<string, number[]>(Object.keys(paths).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const [name, path] of Object.entries(paths)) results.get(name).push(await megabits(lab, ...path));
  const plain = median(results.get("ssh -L"));
  const rows = [...results].map(([name, each]) => [name, Math.round(median(each)), (median(each) / plain).toFixed(2)]);
  console.log(`\n${table(["PATH", "MBIT/S", "RATIO"], rows)}`);
}

export function routed(): Promise<void> {
  return inLab(2, 1, measure);
}

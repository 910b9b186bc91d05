// How time and memory grow with the cluster, with a log, and with a file that must be refused.
import { readdirSync, readFileSync, statSync } from "node:fs";
import type { Lab } from "../test/support/lab";
import { Figures, hostsFrom, inLab, ROUNDS, writeTrivial } from "./measure";

/** The resident MiB of the lab user's node and pulumi processes together. */
function residentNow(): number {
  const kib = readdirSync("/proc").map((pid) => {
    try {
      const status = readFileSync(`/proc/${Number(pid)}/status`, "utf8");
      return /^Name:\t(node|pulumi)\n[^]*^Uid:\t2222/m.test(status) ? Number(/VmRSS:\s+(\d+)/.exec(status)[1]) : 0;
    } catch {
      return 0;
    }
  });
  return kib.reduce((sum, each) => sum + each, 0) / 1024;
}

async function withPeak(figures: Figures, row: string, pause: number, work: () => Promise<void>): Promise<void> {
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, residentNow())), pause);
  await work().finally(() => clearInterval(sampler));
  figures.add(row, "PEAK MIB", peak);
}

function stateKib(lab: Lab, stack: string): number {
  return statSync(lab.home("desk", `.local/share/muster/state/.pulumi/stacks/muster/${stack}.json`)).size / 1024;
}

export async function scale(): Promise<void> {
  const figures = new Figures();
  for (const size of [64, 200]) {
    await inLab(size, 0, async (lab) => {
      const [row, muster] = [`${size} hosts`, `${lab.checkout}/bin/muster`];
      await writeTrivial(lab, size);
      for (let round = 0; round < ROUNDS; round++) {
        const logins = (): number => hostsFrom(1, size).reduce((sum, host) => sum + lab.logins(host), 0);
        const before = logins();
        await withPeak(figures, row, 1000, () =>
          figures.time(row, "UP S", lab, `${muster} up trivial.yaml -y --stack s${round}`),
        );
        figures.add(row, "STATE KIB", stateKib(lab, `s${round}`));
        figures.add(row, "LOGINS PER HOST", (logins() - before) / size);
        await figures.time(row, "DOWN S", lab, `${muster} down trivial.yaml -y --stack s${round}`);
      }
    });
  }
  figures.ratio("200 / 64", "UP S", "200 hosts", "64 hosts");
  figures.print("SCALE");
}

export function floods(): Promise<void> {
  const jobs = {
    "one short line": "echo done",
    "1 GiB of lines": "yes $(printf %063d 0) | head -c 1G",
    "one 10 MB line": "head -c 10MB /dev/zero | tr '\\0' x",
  };
  return inLab(1, 0, async (lab) => {
    const [figures, muster] = [new Figures(), `${lab.checkout}/bin/muster`];
    const file =
      "available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}\npublish: {source: job, bin: go}\nrun: {wait: true}";
    for (const [row, script] of Object.entries(jobs)) {
      await lab.write("desk", { "cluster.yaml": file, "job/go": `#!/bin/sh\n${script}; sleep 3` });
      for (let round = 0; round < ROUNDS; round++) {
        await withPeak(figures, row, 100, async () => {
          await figures.time(row, "UP S", lab, `${muster} up -y`);
          await figures.time(row, "LOGS S", lab, `${muster} logs | wc -c`);
        });
        figures.add(row, "STATE KIB", stateKib(lab, "cluster"));
        await lab.ask("desk", `${muster} down -y && rm -r .local/share/muster/results`);
      }
    }
    figures.print("A RANK PRINTS");
  });
}

export function offline(): Promise<void> {
  const cluster = (count: number | string, hosts: number): string =>
    `available_node_types: {w: {num_workers: ${count}, compatible_ips: [${hostsFrom(1, hosts)}], local_devices: {gpu: 8}, worker_setup_commands: ["true"]}}`;
  const layers = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`).join(", ")}]`);
  const files: Record<string, [number, string]> = {
    "1,000 hosts": [0, cluster(1000, 1000)],
    "10,000 hosts": [0, cluster(10_000, 10_000)],
    "an alias bomb": [2, ["a0: &a0 x", ...layers].join("\n")],
    "a file of 100 MiB": [2, `# ${"x".repeat(100 << 20)}`],
    "2 MiB of brackets": [2, `a: [${"[],".repeat(690_000)}]`],
    "num_workers: 1e9": [2, cluster("1e9", 1)],
  };
  return inLab(1, 0, async (lab) => {
    const figures = new Figures();
    await lab.write("desk", {
      "peak.js": 'process.on("exit", () => require("fs").writeFileSync("peak", `${process.resourceUsage().maxRSS}`));',
    });
    for (const [row, [status, text]] of Object.entries(files)) {
      await lab.write("desk", { "cluster.yaml": text });
      for (let round = 0; round < ROUNDS; round++) {
        await figures.time(
          row,
          "SECONDS",
          lab,
          `node -r ./peak.js ${lab.checkout}/bin/muster plan; [ $? = ${status} ]`,
        );
        figures.add(row, "PEAK MIB", Number(lab.read("desk", "peak")) / 1024);
      }
    }
    figures.ratio("10,000 / 1,000", "SECONDS", "10,000 hosts", "1,000 hosts");
    figures.print("MUSTER PLAN");
  });
}

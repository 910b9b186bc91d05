// How time and memory grow with the cluster, with a log, and with a file that must be refused.
import { readdirSync, readFileSync, statSync } from "node:fs";
import type { Lab } from "../test/support/lab";
import { ok } from "../test/support/process";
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

/** As a user of plain pulumi has it, with none of the command's settings. */
const PLAIN_PULUMI =
  'eval "$($MUSTER env)"; export PULUMI_BACKEND_URL=file://$HOME PULUMI_CONFIG_PASSPHRASE=bench; pulumi';

export async function scale(): Promise<void> {
  const figures = new Figures();
  for (const size of [64, 200]) {
    await inLab(size, 0, async (lab) => {
      await writeTrivial(lab, size);
      lab.env = { ...lab.env, MUSTER: `${lab.checkout}/bin/muster` };
      await lab.write("desk", {
        "Pulumi.yaml": `name: muster\nruntime: {name: nodejs, options: {typescript: false}}\nmain: ${lab.checkout}/dist/index.js`,
      });
      const logins = (): number => hostsFrom(1, size).reduce((sum, host) => sum + lab.logins(host), 0);
      for (let round = 0; round < ROUNDS; round++) {
        const [stack, row, plain] = [`s${round}`, `${size} hosts`, `${size} hosts, plain pulumi`];
        const before = logins();
        await withPeak(figures, row, 1000, () =>
          figures.time(row, "UP S", lab, `$MUSTER up trivial.yaml -y -s ${stack}`),
        );
        figures.add(row, "STATE KIB", stateKib(lab, stack));
        figures.add(row, "LOGINS PER HOST", (logins() - before) / size);
        await figures.time(row, "DOWN S", lab, `$MUSTER down trivial.yaml -y -s ${stack}`);

        await ok(
          lab.shell(
            "desk",
            `${PLAIN_PULUMI} stack init ${stack}; pulumi config set muster:file ~/trivial.yaml`,
            lab.env,
          ),
        );
        await withPeak(figures, plain, 1000, () => figures.time(plain, "UP S", lab, `${PLAIN_PULUMI} up -yf`));
        await figures.time(plain, "DOWN S", lab, `${PLAIN_PULUMI} destroy -yf`);
      }
    });
  }
  for (const way of ["", ", plain pulumi"])
    figures.ratio(`200 / 64${way}`, "UP S", `200 hosts${way}`, `64 hosts${way}`);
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

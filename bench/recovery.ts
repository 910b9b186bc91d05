// How soon PyTorch is training again once a lost host's time has run out, and what the daemon costs meanwhile.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as yaml from "yaml";
import { PYTHON_BIN, type Lab } from "../test/support/lab";
import { eventually, ok } from "../test/support/process";
import { Figures, inLab, ROUNDS } from "./measure";

const TIMEOUT = 15;
const IDLE_SECONDS = 120;
const LOSSES = {
  "rank 0's host destroyed": ["stop", "node1"],
  "rank 0's host cut off": ["cut", "node1"],
  "rank 1's host cut off": ["cut", "node2"],
} as const;

async function start(lab: Lab, every: string): Promise<void> {
  const example = `${lab.checkout}/examples/recovery`;
  const file = yaml.parse(readFileSync(`${example}/cluster.yaml`, "utf8"));
  Object.assign(file.run, { unreachable_timeout: TIMEOUT, checkpoint: { path: "checkpoints", every } });
  Object.assign(file.publish, { source: `${example}/train`, args: ["--steps", "100000", "--pause", "0.2"] });
  await lab.write("desk", { "c.yaml": yaml.stringify(file) });
  await ok(lab.muster("up c.yaml -y", { PYTHON: `${PYTHON_BIN}/python` }));
  await eventually(() => lab.ask("desk", "test -e .local/share/muster/results/c/*/checkpoints/latest"));
}

/** Of the daemon, all that it has started, and the shared ssh connections. */
async function cpuSeconds(lab: Lab): Promise<number> {
  const stats = await lab.ask(
    "desk",
    "for pid in $(pgrep -f 'step[.]js daemon|^ssh: '); do sed 's/.*) //' /proc/$pid/stat; done",
  );
  const ticks = stats.split("\n").flatMap((line) => line.split(" ").slice(11, 15).map(Number));
  return ticks.reduce((sum, each) => sum + each, 0) / 100;
}

export async function recovery(): Promise<void> {
  const [figures, column] = [new Figures(), "S AFTER THE TIMEOUT"];
  for (let round = 0; round < ROUNDS; round++)
    for (const [row, [verb, host]] of Object.entries(LOSSES))
      await inLab(3, 0, async (lab) => {
        await start(lab, "10s");
        await lab.control(verb, host);
        const lostAt = Date.now();
        await lab.ask(
          "node3",
          "until grep -A1 -s resuming .muster/c/*/*/runs/*/*/rank-?.log | grep -q loss; do sleep 0.2; done",
        );
        figures.add(row, column, (Date.now() - lostAt) / 1000 - TIMEOUT);
      });
  figures.print("TRAINING AGAIN");

  const idle = new Figures();
  await inLab(3, 0, async (lab) => {
    await start(lab, "5m");
    await sleep(10_000);
    const before = await cpuSeconds(lab);
    await sleep(IDLE_SECONDS * 1000);
    idle.add("2 hosts, under recover", "% OF A CORE", (100 * ((await cpuSeconds(lab)) - before)) / IDLE_SECONDS);
    idle.add(
      "2 hosts, under recover",
      "MiB",
      Number(await lab.ask("desk", "ps -o rss= -p $(pgrep -f 'step[.]js daemon')")) / 1024,
    );
  });
  idle.print("THE IDLE DAEMON");
}

// From the end of the job that holds a GPU to the first line of the one that waits for it.
import { setTimeout as sleep } from "node:timers/promises";
import { A100, installGpus } from "../test/support/gpus";
import { eventually, ok } from "../test/support/process";
import { Figures, inLab, ROUNDS } from "./measure";

const JOB = `#!/bin/bash
echo $EPOCHREALTIME >~/began-$1; until [[ -e ~/end-$1 ]]; do sleep 0.05; done; echo $EPOCHREALTIME >~/ended-$1`;

export async function queue(): Promise<void> {
  const figures = new Figures();
  await inLab(3, 0, async (lab) => {
    const hosts = ["node1", "node2", "node3"];
    for (const host of hosts) await installGpus(lab, host, [A100]);
    await lab.write("desk", { "job/go": JOB });
    for (const [row, count] of Object.entries({ "1 GPU": 1, "3 GPUs on 3 hosts": 3 })) {
      const names = Array.from({ length: ROUNDS + 1 }, (_, round) => `job${count}-${round}`);
      for (const name of names) {
        const workers = `{num_workers: ${count}, compatible_ips: [${hosts.slice(0, count)}], local_devices: {gpu: 1}}`;
        await lab.write("desk", {
          [`${name}.yaml`]: `available_node_types: {w: ${workers}}\npublish: {source: job, bin: go, args: [${name}]}`,
        });
        await ok(lab.muster(`up ${name}.yaml -y --queue`));
      }
      for (const [round, name] of names.entries()) {
        // Until the daemons are idle again.
        await sleep(8000);
        for (const host of hosts) await lab.ask(host, `touch end-${name}`);
        const next = names[round + 1];
        if (!next) continue;
        const began = await eventually(() => Number(lab.read("node1", `began-${next}`)));
        figures.add(row, "S", began - Number(lab.read("node1", `ended-${name}`)));
      }
    }
  });
  figures.print("A FREED GPU IS TAKEN AFTER");
}

// How the time to copy results back grows with their number, and with the way that they are named.
import assert from "node:assert/strict";
import { Figures, inLab, ROUNDS } from "./measure";

const CASES = [
  { files: 50_000, rule: "by folder", collect: "[samples/]" },
  { files: 50_000, rule: "by pattern", collect: '["samples/*.png"]' },
  { files: 50_000, rule: "by default", collect: "null" },
  { files: 500_000, rule: "by pattern", collect: '["samples/*.png"]' },
];

export async function results(): Promise<void> {
  const figures = new Figures();
  await inLab(1, 0, async (lab) => {
    const muster = `${lab.checkout}/bin/muster`;
    for (let round = 0; round < ROUNDS; round++) {
      for (const { files, rule, collect } of CASES) {
        const row = `${files} ${rule}`;
        await lab.write("desk", {
          "job/go": `#!/bin/bash\nmkdir samples; for ((i = 0; i < ${files}; i++)); do echo $i >samples/$i.png; done; touch ~/wrote; exec sleep 86400`,
          "c.yaml": `available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}\npublish: {source: job, bin: go}\nrun: {collect: ${collect}, results: home}`,
        });
        await lab.ask(
          "desk",
          `${muster} up c.yaml -y && ssh node1 'until rm wrote; do sleep 1; done; sync' 2>/dev/null`,
        );
        await figures.time(row, "RSYNC -A S", lab, "rsync -a 'node1:.muster/c/*/*/runs/*/*/tree/samples' plain");
        await lab.ask("desk", "rm -r plain; sync");
        await figures.time(row, "DOWN S", lab, `${muster} down c.yaml -y`);
        assert.equal(await lab.ask("desk", "find home -name '*.png' | wc -l; rm -r home; sync"), String(files));
      }
    }
  });
  figures.ratio("pattern / folder", "DOWN S", "50000 by pattern", "50000 by folder");
  figures.ratio("500000 / 50000", "DOWN S", "500000 by pattern", "50000 by pattern");
  figures.print("RESULTS");
}

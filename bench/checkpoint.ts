// How long a save of 2 GB, in which one file of ten has changed, takes to be a set on the controller.
import { Figures, inLab, ROUNDS } from "./measure";

const FOLDER = "$(echo .muster/c/.shared/checkpoints/*/files)";
const write = (part: number): string =>
  `head -c 200000000 /dev/urandom >${FOLDER}/part-${String.fromCharCode(97 + part)}`;

export async function checkpoint(): Promise<void> {
  const figures = new Figures();
  await inLab(1, 0, async (lab) => {
    const muster = `${lab.checkout}/bin/muster`;
    await lab.write("desk", {
      "job/go": "#!/bin/sh\nexec sleep 86400",
      "c.yaml": `available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}
publish: {source: job, bin: go}
run: {checkpoint: {path: ck, every: 1}, collect: [], results: home}`,
    });
    await lab.ask("desk", `${muster} up c.yaml -y`);
    const sync = "rsync -a 'node1:.muster/c/.shared/checkpoints/*/files/' plain";
    const arrival = (time: string): string =>
      `until [[ $(stat -c %Y home/c/*/checkpoints/latest/part-j 2>/dev/null) == ${time} ]]; do sleep 0.05; done`;
    const change = async (): Promise<string> => lab.ask("node1", `${write(9)}; stat -c %Y ${FOLDER}/part-j`);
    for (let part = 0; part < 9; part++) await lab.ask("node1", write(part));
    // The first saves show that the other nine are no part of each.
    await lab.ask("desk", arrival(await change()));
    await change();
    await lab.ask("desk", "sleep 5");
    await lab.ask("desk", `${arrival(await change())}; ${sync}`);
    for (let round = 0; round < ROUNDS; round++) {
      await lab.ask("desk", "sync; sleep 5");
      await figures.time("muster", "SECONDS", lab, arrival(await change()));
      await figures.time("rsync -a", "SECONDS", lab, sync);
    }
    await lab.ask("desk", `${muster} down c.yaml -y`);
  });
  figures.ratio("muster / rsync", "SECONDS", "muster", "rsync -a");
  figures.print("A SET OF 2 GB");
}

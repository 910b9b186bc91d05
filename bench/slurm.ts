// From an edit to the script's first line on an idle Slurm partition, beside submitit on the login node and an ssh host.
import { readFileSync, rmSync } from "node:fs";
import { eventually } from "../test/support/process";
import { queueOf, startSlurm } from "../test/support/slurm";
import { Figures, inLab, ROUNDS } from "./measure";

const PYTHON = "/opt/muster-test/submitit/bin/python";

export async function slurm(): Promise<void> {
  const figures = new Figures();
  await inLab(4, 0, async (lab) => {
    await startSlurm(lab);
    const began = `${lab.shared}/began`;
    const script = `import time\ndef main(): print(time.time(), file=open("${began}", "w"))\nif __name__ == "__main__": main()`;
    await lab.write("desk", { "repo/t.py": script });
    await lab.write("node1", {
      "t.py": script,
      "submit.py": `import submitit, t
executor = submitit.SlurmExecutor("logs")
executor.update_parameters(gpus_per_node=1, time=60)
executor.submit(t.main)`,
    });
    await lab.ask("node1", `mkdir ${lab.shared}/repo && cp *.py ${lab.shared}/repo`);
    const run = (options: string): string[] => [
      "desk",
      "repo",
      `${lab.checkout}/bin/muster run ${options} -- ${PYTHON} t.py`,
    ];
    const ways = {
      "submitit, on the login node": ["node1", `${lab.shared}/repo`, `${PYTHON} submit.py`],
      "muster, from the desk": run("-s job --slurm node1 --gpus 1 --sbatch=--time=60"),
      "muster, with --hold": run("-s held --slurm node1 --gpus 1 --sbatch=--time=60 --hold 10m"),
      "muster, on an ssh host": run("-s host -H node4 --per run"),
    };
    for (let round = -1; round < ROUNDS; round++) {
      for (const [row, [host, folder, command]] of Object.entries(ways)) {
        rmSync(began, { force: true });
        const typed = `cd ${folder}; echo >>t.py; echo $EPOCHREALTIME; ${command} &>~/said || { cat ~/said; exit 1; }`;
        const edited = Number(await lab.ask(host, typed));
        const at = await eventually(() => Number(/.+/.exec(readFileSync(began, "utf8"))[0]));
        if (round >= 0) figures.add(row, "SECONDS", at - edited);
        while ((await queueOf(lab)).length > 1);
        // Slurm starts batch jobs at most every few seconds, so one way's job would hold up the next way's.
        await lab.ask("desk", `sleep ${3 + Math.random()}`);
      }
    }
  });
  const later = figures.of("muster, from the desk", "SECONDS") - figures.of("submitit, on the login node", "SECONDS");
  figures.add("later than submitit", "SECONDS", later);
  figures.ratio("--hold / ssh host", "SECONDS", "muster, with --hold", "muster, on an ssh host");
  figures.print("EDIT TO FIRST LINE ON SLURM");
}

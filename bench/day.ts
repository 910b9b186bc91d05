// Many small runs, each beside the time of one edit: a second run, a grid's point, and the listing of a long history.
import { A100, installGpus } from "../test/support/gpus";
import type { Lab } from "../test/support/lab";
import { servePackages } from "../test/support/packages";
import { Figures, inLab, ROUNDS } from "./measure";

const POINTS = Number(process.env.BENCH_POINTS ?? 100);
const SCRIPT = `import os, time, engine
with open(os.path.expanduser("~/began"), "w") as file: print(time.time(), file=file)`;

/** The seconds from an edit until the script has begun. */
async function afterEdit(lab: Lab, command: string): Promise<number> {
  const typed = `cd repo; echo '# edit' >>t.py; echo $EPOCHREALTIME; ${command} &>~/said || { cat ~/said; exit 1; }`;
  const edited = Number(await lab.ask("desk", typed));
  return Number(lab.read("node1", "began")) - edited;
}

/** Copies of the last run's results stand for the others. */
function growHistory(lab: Lab, count: number): Promise<string> {
  return lab.ask(
    "desk",
    `last=$(readlink repo/muster-runs/latest); have=$(ls repo/muster-runs | grep -c '[0-9]')
     for ((n = have; n < ${count}; n++)); do cp -a "$last" "\${last%/*}/$(printf %032x $n)"; done`,
  );
}

export async function day(): Promise<void> {
  const figures = new Figures();
  await inLab(2, 0, async (lab) => {
    const muster = `${lab.checkout}/bin/muster`;
    const run = `${muster} run -H node1,node2 --gpus 1`;
    const inRepo = (line: string): Promise<string> => lab.ask("desk", `cd repo; ${line}`);
    await servePackages(lab, ["node1", "node2"]);
    for (const host of ["node1", "node2"])
      await installGpus(lab, host, [A100, A100]).then(() => lab.ask(host, "ln -s /etc/driver/nvidia-smi bin"));
    await lab.write("desk", { "repo/t.py": SCRIPT, "repo/requirements.txt": "engine" });
    await afterEdit(lab, `${run} -- python t.py`);
    for (let round = 0; round < ROUNDS; round++) {
      figures.add("an edit", "SECONDS", await afterEdit(lab, `${run} -- python t.py`));
      await inRepo(`${run} -d -- sleep 600`);
      figures.add("beside it, in a new stack", "SECONDS", await afterEdit(lab, `${run} -- python t.py`));
      figures.add("beside it, once more", "SECONDS", await afterEdit(lab, `${run} -- python t.py`));
      await inRepo(`${muster} down -y -s repo-2; ${muster} stop -s repo; ${run} -- true`);
    }

    for (const count of [20, 2000]) {
      await growHistory(lab, count);
      await inRepo(`${muster} runs`);
      for (let round = 0; round < 2 * ROUNDS; round++)
        await figures.time(`runs, of ${count}`, "SECONDS", lab, `(cd repo; ${muster} runs)`);
    }
    await inRepo(`${muster} prune 2-2000 -y`);

    const began = Date.now();
    await inRepo(`${run} --grid n=$(seq -s, ${POINTS}) -- python t.py {n}`);
    figures.add(`a point of ${POINTS}`, "SECONDS", (Date.now() - began) / 1000 / POINTS);
    await inRepo(`${muster} down --all -y`);
  });
  for (const row of ["beside it, in a new stack", "beside it, once more", `a point of ${POINTS}`])
    figures.ratio(`${row} / an edit`, "SECONDS", row, "an edit");
  figures.ratio("runs, 2000 / 20", "SECONDS", "runs, of 2000", "runs, of 20");
  figures.print("A DAY");
}

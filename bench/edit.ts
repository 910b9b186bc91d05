// From an edit to the script's first line on this machine, beside torchrun, and what unchanged data adds to that.
import { PYTHON_BIN, type Lab } from "../test/support/lab";
import { Figures, inLab, ROUNDS } from "./measure";

const SCRIPT = `import os, time
if os.environ["RANK"] == "0":
    with open(os.path.expanduser("~/began"), "w") as file: print(time.time(), file=file)`;
const DATA = {
  "no data": [0, 0],
  "2 GB in 2 files": [2, 1e9],
  "2 GB in 2,000": [2000, 1e6],
  "2 GB in 20,000": [20_000, 1e5],
};

/** The seconds from an edit in `repo` until the script has begun on `host`. */
async function afterEdit(lab: Lab, command: string, host: string): Promise<number> {
  const typed = `PATH=${PYTHON_BIN}:$PATH; cd repo; echo '# edit' >>t.py; echo $EPOCHREALTIME; ${command} &>~/said || { cat ~/said; exit 1; }`;
  const edited = Number(await lab.ask("desk", typed));
  return Number(lab.read(host, "began")) - edited;
}

export async function edit(): Promise<void> {
  const figures = new Figures();
  await inLab(1, 0, async (lab) => {
    const muster = `${lab.checkout}/bin/muster`;
    const ways = {
      HERE: [`${muster} run -s here --devices cpu:2 -- python3 t.py`, "desk"],
      "OVER SSH": [`${muster} run -s far -H node1 --devices cpu:2 -- python3 t.py`, "node1"],
    };
    await lab.write("desk", { "repo/t.py": SCRIPT });
    for (const [row, [files, bytes]] of Object.entries(DATA)) {
      const fill = `head -c ${files * bytes} /dev/urandom | split -a 4 -b ${bytes || 1} - repo/data/`;
      await lab.ask("desk", `rm -rf repo/data; mkdir repo/data; ${fill}`);
      for (const [command, host] of Object.values(ways)) await afterEdit(lab, command, host);
      await lab.ask("desk", "sync");
      for (let round = 0; round < ROUNDS; round++) {
        for (const [column, [command, host]] of Object.entries(ways))
          figures.add(row, column, await afterEdit(lab, command, host));
        if (files > 0) continue;
        figures.add("torchrun", "HERE", await afterEdit(lab, "torchrun --nproc-per-node 2 t.py", "desk"));
      }
      await lab.ask("desk", `for s in here far; do ${muster} down -y -s $s; done; rm -r .local/share/muster/results`);
    }
  });
  figures.ratio("no data / torchrun", "HERE", "no data", "torchrun");
  figures.print("EDIT TO FIRST LINE, S");
}

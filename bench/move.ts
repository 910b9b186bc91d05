// How long `muster move` pauses training, beside the save, the copy and the start that any move needs.
import { readFileSync } from "node:fs";
import { eventually, ok } from "../test/support/process";
import { Figures, inLab, ROUNDS } from "./measure";

const MEGABYTES = 200;

const scriptFor = (log: string): string => `import os, signal, socket, sys, time
def note(what): print(what, socket.gethostname(), time.time(), file=open("${log}", "a"))
asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
if os.path.exists("ck/model"): open("ck/model", "rb").read()
note("first")
if sys.argv[1:]: sys.exit()
while not asked: time.sleep(0.01)
note("last")
open("ck/draft", "wb").write(os.urandom(${MEGABYTES} * 10**6))
os.rename("ck/draft", "ck/model")
note("saved")`;

export async function move(): Promise<void> {
  const figures = new Figures();
  await inLab(2, 0, async (lab) => {
    const log = `${lab.shared}/notes`;
    const muster = (words: string): Promise<unknown> =>
      ok(lab.shell("desk", `cd repo && ${lab.checkout}/bin/muster ${words}`, lab.env));
    const timeOf = (what: string, host: string): number =>
      Number([...readFileSync(log, "utf8").matchAll(new RegExp(`^${what} ${host} (.*)$`, "gm"))].at(-1)[1]);
    await lab.write("desk", { "repo/t.py": scriptFor(log) });
    await lab.ask("desk", `umask 0; touch ${log}`);
    await muster("run -H node1 --checkpoint ck -d -- python3 t.py");
    await eventually(() => timeOf("first", "node1"));
    for (let round = 0; round < ROUNDS; round++) {
      const [from, to] = round % 2 === 0 ? ["node1", "node2"] : ["node2", "node1"];
      await muster(`move -H ${to}`);
      const pause = await eventually(() => {
        if (timeOf("first", to) < timeOf("last", from)) throw new Error("It has yet to go on.");
        return timeOf("first", to) - timeOf("last", from);
      });
      figures.add("the pause", "SECONDS", pause);
      figures.add("the save", "SECONDS", timeOf("saved", from) - timeOf("last", from));
      await lab.ask(from, `head -c ${MEGABYTES}000000 /dev/urandom >model`);
      await lab.ask(to, "rm -f model");
      const copy = `mkdir -p repo/ck && rsync ${from}:model repo/ck && rsync repo/ck/model ${to}:`;
      await figures.time("rsync, by way of the desk", "SECONDS", lab, copy);
      await figures.time("the program's start", "SECONDS", lab, "cd repo && python3 t.py once && rm -r ck");
    }
    await muster("down -y");
  });
  const needed = ["the save", "rsync, by way of the desk", "the program's start"];
  const beyond = needed.reduce((left, row) => left - figures.of(row, "SECONDS"), figures.of("the pause", "SECONDS"));
  figures.add("beyond those three", "SECONDS", beyond);
  figures.print("A MOVE");
}

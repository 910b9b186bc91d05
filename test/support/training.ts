import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { PYTHON_BIN, type Lab } from "./lab";
import { ROOT } from "./process";

const SCRIPT = "examples/recovery/train/train.py";

// The example's script, held at step 45 until the file $GO is there. Where ~/tear is, it leaves half of step 40's shard open.
const HELD = `import io, os, runpy, time, torch
save, sleep, steps = torch.save, time.sleep, 0
def hold():
    open(os.path.expanduser("~/held"), "w").close()
    while not os.path.exists(os.environ["GO"]): sleep(0.1)
def half(value, file):
    if "000040" not in str(file) or not os.path.exists(os.path.expanduser("~/tear")): return save(value, file)
    whole = io.BytesIO()
    save(value, whole)
    with open(file, "wb") as out:
        out.write(whole.getvalue()[:600]); out.flush(); hold()
def step(_):
    global steps
    steps += 1
    sleep(0.3 if 20 <= steps < 40 and not os.path.exists(os.environ["GO"]) else 0)
    if steps == 45: hold()
torch.save, time.sleep = half, step
runpy.run_path("train.py", run_name="__main__")`;

export const HELD_TRAINING = { "train/train.py": readFileSync(`${ROOT}/${SCRIPT}`), "train/held.py": HELD };

/** Each of these logs ends with the weights that one process reaches in 80 steps. */
export async function assertUndisturbed(lab: Lab, logs: string[]) {
  const weightsIn = (text) => JSON.parse(/^weights (.*)$/m.exec(text)[1]);
  const distance = (a, b) => Math.max(...a.map((value, i) => Math.abs(value - b[i])));
  const single = (steps) =>
    lab.ask("desk", `${PYTHON_BIN}/python ${lab.checkout}/${SCRIPT} --single --steps ${steps}`).then(weightsIn);
  const [expected, oneStepShort] = await Promise.all([single(80), single(79)]);
  assert.ok(distance(expected, oneStepShort) > 1e-3, "the tolerance must tell one step from the next");
  for (const log of logs) assert.ok(distance(expected, weightsIn(log)) < 1e-5);
}

/** The example's script, held 20 steps after each start until the file END is there. */
export const PACED = `import os, runpy, time
sleep, steps = time.sleep, 0
def step(_):
    global steps
    steps += 1
    while steps == 20 and not os.path.exists("END"): sleep(0.1)
time.sleep = step
runpy.run_path("train.py", run_name="__main__")`;

import assert from "node:assert/strict";
import * as yaml from "yaml";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { exits, ok } from "../support/process";

// Only rank 0 shows signs of life, first in its log and then in its checkpoint. Then the two wait for each other.
const DEADLOCK = `import os, pathlib, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
def waits_for_the_other():
    dist.recv(torch.zeros(1), 1 - dist.get_rank())
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank() == 0:
    for beat in range(18):
        print("beat", beat)
        time.sleep(1)
    for beat in range(18):
        pathlib.Path("ck/beat").write_text(str(beat))
        time.sleep(1)
waits_for_the_other()`;

describeInLab("run.stall_timeout", 2, (lab) => {
  const write = (hosts, script, run) =>
    lab.write("desk", {
      "job/t.py": script,
      "c.yaml": yaml.stringify({
        available_node_types: { w: { num_workers: hosts.length, compatible_ips: hosts, local_devices: { cpu: 1 } } },
        publish: { source: "job", bin: "t.py" },
        run: { interpreter: `${PYTHON_BIN}/python`, wait: true, ...run },
      }),
    });

  it("fails each attempt of a deadlock with every rank's stack, and none while any rank prints or saves", async () => {
    await write(["node1", "node2"], DEADLOCK, { stall_timeout: "15s", checkpoint: "ck", max_restarts: 1 });
    assert.match((await exits(1, lab.muster("up c.yaml -y"))).output, /failed after 1 restart\. It stalled/);
    for (const rank of [0, 1]) {
      const [first] = (await ok(lab.muster(`logs c.yaml --rank ${rank}`))).stdout.split("muster: restart 1");
      assert.match(first, /t\.py", line 4,? in waits_for_the_other/);
    }
    assert.equal(await lab.ask("node1", "cat .muster/c/*/*/runs/*/*/tree/ck/beat"), "17");
    assert.match((await ok(lab.muster("status c.yaml"))).stdout, /, failed[^]*It has stalled/);
    assert.deepEqual(await lab.processes("node1", /t\.py/), []);
  });

  it("does so for a lone rank, which is frozen", async () => {
    await write(["node1"], "import os, signal\ndef freeze(): os.kill(os.getpid(), signal.SIGSTOP)\nfreeze()", {
      stall_timeout: 3,
    });
    assert.match(
      (await exits(1, lab.muster("up c.yaml -y"))).output,
      /for 3 s\. Python's stack traces follow[^]*line 2 in freeze/,
    );
  });
});

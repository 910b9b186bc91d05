import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";
import { copyExample, giveGpus, musterIn, useIndex, withTorch } from "../support/python";

describeInLab("the examples of other frameworks, as they are", 2, (lab) => {
  beforeEach(() => useIndex(lab, ["node1", "node2"], withTorch(lab)));

  /** "HOST RANK of SIZE" for each rank that came to its last line, which follows its check that all trained as one. */
  const ranksIn = (stdout) =>
    [...stdout.matchAll(/^\[(node\d):\d\] .*?rank (\d of \d)/gm)].map(([, host, rank]) => `${host} ${rank}`).sort();
  const UNEQUAL = ["node1 0 of 3", "node1 1 of 3", "node2 2 of 3"];
  const run = async (example, args) => {
    await copyExample(lab, example);
    return ok(musterIn(lab, example, args));
  };

  inLong(it)(
    "trains with Hugging Face's Trainer, as a module with a requirements.txt, and brings the model home",
    async () => {
      await giveGpus(lab, "node1", 2);
      const { stdout } = await run("huggingface", "run -H node1,node2 -- python -m lm.train optim.lr=1e-2");
      assert.deepEqual(ranksIn(stdout), UNEQUAL);
      const [, loss] = /rank 0 of 3 at lr 0.01: loss (\S+)/.exec(stdout);
      assert.ok(Number(loss) < Math.log(32) / 2, `a loss of ${loss} is no better than a guess`);
      await ok(musterIn(lab, "huggingface", "down -y"));
      assert.match(
        await lab.ask("desk", "find .local/share/muster/results -name '*.safetensors'"),
        /node1-0\/out\/model/,
      );
      assert.equal(await lab.ask("desk", "find . -name pyvenv.cfg"), "");
    },
  );

  inLong(it)("runs a shell script that calls torchrun as one job", async () => {
    await giveGpus(lab, "node1", 2);
    const { stdout, output } = await run("torchrun", "run -H node1,node2 -- bash train.sh");
    assert.match(output, /train.sh calls torchrun, which starts the ranks itself, so it runs once on each host/);
    assert.deepEqual(ranksIn(stdout), UNEQUAL);
  });

  it("runs accelerate launch", async () => {
    const { output } = await run("accelerate", "up -y");
    assert.doesNotMatch(output, /own job|own copy/);
    assert.deepEqual(ranksIn((await ok(musterIn(lab, "accelerate", "logs"))).stdout), UNEQUAL);
  });

  inLong(it)("runs JAX, from a pyproject.toml", async () => {
    await giveGpus(lab, "node1", 2);
    const { stdout } = await run("jax", "run -H node1,node2 --per worker -- python train.py");
    assert.deepEqual(ranksIn(stdout), ["node1 0 of 2", "node2 1 of 2"]);
    assert.match(stdout, /slope 3.00/);
  });

  inLong(it)("runs Lightning on equal hosts", async () => {
    const { stdout } = await run("lightning", "run -H node1,node2 --devices cpu:2 -- python train.py");
    assert.deepEqual(ranksIn(stdout), ["node1 0 of 4", "node1 1 of 4", "node2 2 of 4", "node2 3 of 4"]);
  });
});

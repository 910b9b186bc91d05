import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { exits, ok } from "../support/process";
import { copyExample, musterIn, useIndex, withTorch } from "../support/python";
import { IMAGE, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";
import { assertSiteIsClean, startSlurm } from "../support/slurm";

describeInLab("on two nodes of a Slurm cluster", 3, (lab) => {
  beforeEach(() => startSlurm(lab));

  scenario("the examples of other frameworks run as they are", (stage) => {
    /** Each rank that came to its last line, which follows its check that all trained as one. */
    const run = async (example, args) => {
      await copyExample(lab, example);
      const { stdout } = await ok(musterIn(lab, example, `run --slurm node1 --gpus 2 --sbatch=--nodes=2 ${args}`));
      assert.deepEqual(stdout.match(/rank \d of \d/g).sort(), ["rank 0 of 2", "rank 1 of 2"]);
      await ok(musterIn(lab, example, "down -y"));
    };

    // Only the login node knows of the index.
    stage("Hugging Face's Trainer", async () => {
      await useIndex(lab, ["node1"], withTorch(lab));
      await run("huggingface", "-e HF_HUB_OFFLINE=1 -- python -m lm.train optim.lr=1e-2");
      assert.match(
        await lab.ask("desk", "find .local/share/muster/results -name '*.safetensors'"),
        /node1-0\/out\/model/,
      );
    });
    stage("torchrun", () => run("torchrun", "-- bash train.sh"));
    stage("Lightning", () => run("lightning", "-- python train.py"));
    stage("JAX", () => run("jax", "--per worker -- python train.py"));
    stage("nothing is left", () => assertSiteIsClean(lab));
  });

  it("an image runs under Apptainer", async () => {
    await startDocker(lab, "node1");
    await lab.write("node1", { ".profile": "export APPTAINER_NOHTTPS=true" });
    await lab.ask("node1", `ln -s /opt/muster-test/apptainer/bin ${lab.shared}/modules/apptainer`);
    const file = (modules) => `slurm_nodes: {hpc: {login: node1, count: 2, gpus: 1, modules: [${modules}]}}
docker: {image: "${IMAGE}:2"}
publish: {source: ., command: 'echo $HOSTNAME $(</etc/edition) $CUDA_VISIBLE_DEVICES >out-$RANK'}
run: {wait: true}`;
    await lab.write("desk", { "lm/cluster.yaml": file("") });
    assert.match((await exits(1, musterIn(lab, "lm", "up -y"))).output, /needs Apptainer here.*name it in modules/);
    await lab.write("desk", { "lm/cluster.yaml": file("apptainer/1") });
    await ok(musterIn(lab, "lm", "up -y"));
    assert.equal(await lab.ask("desk", "cat .local/share/muster/results/*/*/hpc/hpc-0/out-*"), "node2 2 0\nnode3 2 0");
    assert.equal((await ok(musterIn(lab, "lm", "exec -- cat /etc/edition"))).stdout, "2\n");
    await ok(musterIn(lab, "lm", "down -y"));
    await assertSiteIsClean(lab);
  });
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { exits, filesUnder, ok } from "../support/process";
import { IMAGE, RAY_ENV, raylets, RUN_OPTIONS, SMALL, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";

const DRIVER = `import pathlib, ray
ray.init()
task = ray.remote(num_cpus=0)(lambda text: pathlib.Path("model.pt").write_text(text))
ray.get([task.options(resources={name: 1}).remote(name) for name in ["alpha", "node:__internal_head__"]])`;

describeInLab("Ray 2.54, which asks for no token unless it is told to", 2, (lab) => {
  const write = (prefix) =>
    lab.write("desk", {
      "job/driver.py": DRIVER,
      "c.yaml": yaml.stringify({
        provider: { head_ip: "node1" },
        head_env_commands: [RAY_ENV],
        head_start_ray_commands: [`${prefix}ray start --head --include-dashboard=False ${SMALL}`],
        worker_start_ray_commands: [`ray start --address=$RAY_HEAD_IP:6379 ${SMALL}`],
        available_node_types: {
          w: {
            compatible_ips: ["node2"],
            resources: { alpha: 1 },
            worker_env_commands: [RAY_ENV],
            docker: { image: `${IMAGE}:1`, run_options: [RUN_OPTIONS] },
          },
        },
        publish: { source: "job", command: "python driver.py" },
        run: { launcher: "ray", wait: true },
      }),
    });

  scenario("admits only the stack, and loses nothing that its tasks write", (stage) => {
    stage("stops a head that has not heard of the token", async () => {
      await startDocker(lab, "node2");
      await write("env -u RAY_AUTH_MODE ");
      const { output } = await exits(1, lab.muster("up c.yaml -y"));
      assert.match(output, /Ray 2\.54\.0 would run code for anyone[^]*auth_mode: disabled/);
      assert.deepEqual(await raylets(lab, ["node1"]), {});
    });

    stage("lets in the nodes, the driver and exec, and no one without the token", async () => {
      await write("");
      await ok(lab.muster("up c.yaml -y"));
      const ask = `python -c 'import ray; print(len(ray._raylet.GcsClient(address="node1:6379").get_all_node_info()))'`;
      assert.equal((await ok(lab.muster(`exec c.yaml --on w -- ${ask}`))).stdout, "2\n");
      assert.match((await exits(1, lab.shell("desk", `${PYTHON_BIN}/${ask}`))).output, /AuthenticationError/);
    });

    stage("brings home what the tasks wrote in their working folders, on a host and in a container", async () => {
      await ok(lab.muster("down c.yaml -y"));
      const kept = filesUnder(lab.home("desk", ".local/share/muster/results")).filter((file) => /ray-tasks/.test(file));
      assert.deepEqual(kept.map((file) => `${path.basename(file)} ${readFileSync(file, "utf8")}`).sort(), [
        "model.pt alpha",
        "model.pt node:__internal_head__",
      ]);
    });
  });
});

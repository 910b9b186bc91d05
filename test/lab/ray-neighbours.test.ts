import assert from "node:assert/strict";
import * as yaml from "yaml";
import { inLong } from "../support/files";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { IMAGE, onEachResource, RAY_ENV, raylets, RUN_OPTIONS, SMALL, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";

const HOSTS = ["node1", "node2"];

describeInLab("Ray stacks that share hosts", 2, (lab) => {
  const chia = (port, worker = {}, start = `ray start --address=$RAY_HEAD_IP:${port} ${SMALL}`) =>
    yaml.stringify({
      provider: { head_ip: "node1" },
      available_node_types: {
        other: { resources: { other: 1 }, compatible_ips: ["node2"], worker_env_commands: [RAY_ENV], ...worker },
      },
      head_env_commands: [RAY_ENV, "export PYTHONPATH=/project"],
      head_setup_commands: ["export PYTHONPATH=/other; ray stop"],
      head_start_ray_commands: [
        `nohup ${PYTHON_BIN}/ray stop --force`,
        `ray start --head --port ${port} --include-dashboard=False ${SMALL}`,
      ],
      worker_start_ray_commands: ["sh -c 'ray stop'", start],
    });
  const pids = async () =>
    (await Promise.all(HOSTS.map((host) => lab.ask(host, "pgrep -x 'raylet|gcs_server' || :"))))
      .join("\n")
      .split("\n")
      .filter(Boolean);
  let neighbours;

  beforeEach(() => startDocker(lab, "node2"));

  scenario("leave each other alone", (stage) => {
    stage("runs a file for Ray's own launcher, with Ray's shell and its worker in a container", async () => {
      const file = {
        cluster_name: "launcher",
        provider: { type: "local", head_ip: "node1", worker_ips: ["node2", "node1"] },
        docker: { worker_image: `${IMAGE}:1`, container_name: "ray", worker_run_options: [RUN_OPTIONS] },
        upscaling_speed: 1,
        file_mounts: { "~/app": "app" },
        // Only an interactive shell gets past the first line, and only a new one forgets the export.
        setup_commands: [
          `printf '%s\\n' '[[ $- == *i* ]] || return' '${RAY_ENV}' >~/.bashrc`,
          "export GONE=1",
          'false; [ -z "$GONE" ]',
        ],
        head_start_ray_commands: [
          "ray stop",
          `ulimit -c unlimited; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-port=8270 ${SMALL}`,
        ],
        worker_start_ray_commands: [
          "ray stop",
          `ray start --address=$RAY_HEAD_IP:6379 --resources='{"alpha": 1}' ${SMALL}`,
        ],
      };
      await lab.write("desk", { "launcher.yaml": yaml.stringify(file), "app/note": "mounted" });
      await lab.ask("desk", "chmod 777 app");
      const { output } = await ok(lab.muster("up launcher.yaml -y"));
      assert.match(output, /launcher.yaml:\d+: upscaling_speed is ignored/);
      assert.deepEqual(
        await onEachResource(
          lab,
          "node1",
          "node1:6379",
          ["alpha"],
          'os.mkdir("/home/ray/app/cache", 0o700) or open("/home/ray/app/cache/x", "w") and open("/home/ray/app/note").read()',
        ),
        ["mounted"],
      );
      neighbours = await pids();
      assert.equal(neighbours.length, 3);
    });

    stage("runs ray in the head's environment, and forwards its dashboard until it is interrupted", async () => {
      assert.match((await ok(lab.muster("exec launcher.yaml -- ray status"))).stdout, /\/1\.0 alpha/);
      await lab.ask("node1", "rm .bashrc");
      const forwarding = lab.muster("dashboard launcher.yaml >forwarded");
      const header = "Authorization: Bearer $(cat .muster/*/.controller/*/ray-token)";
      const version = `curl -sf -H @<(echo ${header}) http://127.0.0.1:8270/api/version`;
      assert.match(await eventually(() => lab.ask("desk", version)), /"ray_version": "2\.54/);
      await lab.ask("desk", "until grep -q http: forwarded; do sleep 0.3; done; pkill -TERM -f 'muster dashboar[d]'");
      await ok(forwarding);
      assert.match(lab.read("desk", "forwarded"), /http:\/\/127.0.0.1:8270/);
      assert.equal(await lab.ask("desk", "ss -Hltn sport 8270"), "");
    });

    stage("refuses a port or a container that the other stack has, and its `ray stop` harms nothing", async () => {
      await lab.write("desk", { "second.yaml": chia(6379) });
      assert.match(
        (await exits(1, lab.muster("up second.yaml -y"))).output,
        /head_start_ray_commands\[1\] failed[^]*Port 6379 is in use on node1/,
      );
      await lab.ask(
        "node2",
        `docker run -d --net=none --name taken-0 --label muster.stack=theirs ${IMAGE}:1 sleep 1000`,
      );
      await lab.write("desk", {
        "second.yaml": chia(6380, { docker: { image: `${IMAGE}:1`, container_name: "taken" } }),
      });
      assert.match(
        (await exits(1, lab.muster("up second.yaml -y"))).output,
        /the container taken-0 belongs to another stack, theirs/,
      );
      assert.deepEqual(
        (await pids()).filter((pid) => neighbours.includes(pid)),
        neighbours,
      );
    });

    stage("fails when a worker dials the other stack's Ray, which turns it away", async () => {
      await lab.write("desk", { "second.yaml": chia(6380, {}, `ray start --address=$RAY_HEAD_IP:6379 ${SMALL}`) });
      const { output } = await exits(1, lab.muster("up second.yaml -y"));
      assert.match(output, /On other 0 on node2, worker_start_ray_commands\[1\] failed[^]*token/);
    });

    inLong(stage)("names unequal versions as the cause of a worker that did not join", async () => {
      await lab.write("node2", { "old/sitecustomize.py": "import ray\nray.__version__ = '2.0.0'" });
      await lab.write("desk", {
        "second.yaml": chia(6380, { worker_setup_commands: ["export PYTHONPATH=~/old:$PYTHONPATH"] }).replace(
          "sh -c 'ray stop'",
          "ray stop",
        ),
      });
      const { output } = await exits(1, lab.muster("up second.yaml -y"));
      assert.match(
        output,
        /On other 0 on node2, worker_start_ray_commands\[1\] failed[^]*Ray: 2\.0\.0[^]*has not joined Ray: its Ray or Python version differs/,
      );
      assert.deepEqual(Object.keys(await raylets(lab, ["node2"])), ["alpha@node2"]);
    });

    stage("runs beside the other once it is mended, and goes down alone", async () => {
      const inBackground = `nohup ray start --block --address=$RAY_HEAD_IP:6380 ${SMALL} >~/ray.log 2>&1 &`;
      await lab.write("desk", { "second.yaml": chia(6380, {}, inBackground) });
      await ok(lab.muster("up second.yaml -y"));
      assert.deepEqual(await onEachResource(lab, "node1", "node1:6380", ["other"], "socket.gethostname()", "second"), [
        "node2",
      ]);
      await ok(lab.muster("down second.yaml -y"));
      assert.deepEqual(await pids(), neighbours);
      assert.equal(await lab.ask("node2", "docker ps --format '{{.Names}}' | sort"), "ray\ntaken-0");
    });

    stage("fails an unchanged up when a worker's host is cut off, and takes the rest down without it", async () => {
      await lab.control("cut", "node2");
      assert.match(
        (await exits(1, lab.muster("up launcher.yaml -y"))).output,
        /No answer from node2[^]*worker 0 on node2: it joined/,
      );
      assert.match((await exits(1, lab.muster("down launcher.yaml -y"))).output, /node2 was not cleaned/);
      assert.deepEqual(await lab.processes("node1"), []);
      await lab.control("heal", "node2");
      await ok(lab.muster("down launcher.yaml -y"));
      assert.deepEqual([await pids(), await lab.ask("node2", "docker ps -a --format '{{.Names}}'")], [[], "taken-0"]);
    });
  });
});

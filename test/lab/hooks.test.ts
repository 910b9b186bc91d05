import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { describeInLab } from "../support/lab";
import { eventually, exits, filesUnder, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";

function commandLines() {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      return [readFileSync(`/proc/${pid}/cmdline`, "utf8")];
    } catch {
      return [];
    }
  });
}

describeInLab("hooks, containers and ranks", 2, (lab) => {
  const CANARY = "canary-77d01b3e";
  const count = (host, name) => lab.ask(host, `cat ${name} | wc -l`);
  const file = (image = 1) =>
    yaml.stringify({
      available_node_types: {
        bare: {
          compatible_ips: ["node1"],
          local_devices: { cpu: 1 },
          worker_env_commands: ["export FLAVOUR=bare"],
          worker_setup_commands: ["echo >>~/set-up"],
        },
        boxed: {
          compatible_ips: ["node2"],
          local_devices: { cpu: 2 },
          data_path: "~/data",
          worker_env_commands: ["export FLAVOUR=boxed-$(cat /etc/edition)"],
          worker_setup_commands: [
            "sleep 2; [ $KEY = ${TOKEN} ]",
            "echo about to fail; test -e /home/lab/data/ready && echo ${TOKEN} || ${TOKEN}",
          ],
          docker: {
            image: `${IMAGE}:${image}`,
            run_options: ["-e KEY=${TOKEN}"],
            run_setup_commands: ["echo >>~/prepared"],
          },
        },
      },
      initialization_commands: ["echo >>~/initialised; sleep 1; echo ${TOKEN}"],
      publish: {
        source: "src",
        build: 'mkdir -m 700 private; echo "built as $FLAVOUR" >private/out',
        build_on: "worker",
        bin: "go",
      },
    });

  beforeEach(async () => {
    await startDocker(lab, "node2");
    await lab.write("node2", { "data/set": "data" });
    lab.env = { TOKEN: CANARY };
    await lab.write("desk", {
      "mixed.yaml": file(),
      "src/go":
        '#!/bin/sh\nmkdir -m 700 "$MUSTER_OUTPUT_DIR/$MUSTER_RUN_ID-$RANK"; touch "$MUSTER_OUTPUT_DIR/$MUSTER_RUN_ID-$RANK/x"\necho "$FLAVOUR $(id -u), $(cat private/out), $(cat "${MUSTER_DATA_PATH:-/none}/set" 2>/dev/null)"; exec sleep 100000',
    });
  });

  scenario("go from a failed up to down", (stage) => {
    stage("names a failing hook's host, key, command and output, and shows its secret nowhere", async () => {
      // The lab's processes are all visible from outside it.
      let sightings = 0;
      const watch = setInterval(() => {
        sightings += commandLines().filter((line) => line.includes(CANARY)).length;
      }, 20);
      const results = [];
      try {
        results.push(await ok(lab.muster("preview mixed.yaml --diff")), await exits(1, lab.muster("up mixed.yaml -y")));
      } finally {
        clearInterval(watch);
      }
      assert.match(results[0].output, /muster_hooks.*\$\{TOKEN\}|echo \$\{TOKEN\}/s);
      assert.match(
        results[1].output,
        /On boxed 0 on node2, available_node_types.boxed.worker_setup_commands\[1\] failed with exit status 127\.\s+Command: echo about to fail; .* \|\| \$\{TOKEN\}\s+about to fail\s+.*\[secret\]: command not found/,
      );
      const stored = ["desk", "node1", "node2"].flatMap((host) => filesUnder(lab.home(host)));
      assert.deepEqual(
        [
          sightings,
          results.filter(({ output }) => output.includes(CANARY)),
          stored.filter((name) => readFileSync(name).includes(CANARY)),
        ],
        [0, [], []],
      );
    });

    stage(
      "resumes without repeating finished setup, then builds and runs in each worker's environment and container",
      async () => {
        await lab.write("node2", { "data/ready": "" });
        await ok(lab.muster("up mixed.yaml -y"));
        const prepared = await lab.ask("node2", "docker exec chia_container-0 cat /home/ray/prepared | wc -l");
        assert.deepEqual(
          [
            await count("node1", "set-up"),
            await count("node1", "initialised"),
            await count("node2", "initialised"),
            prepared,
          ],
          ["1", "1", "1", "1"],
        );
        await eventually(async () =>
          assert.equal(
            (await ok(lab.muster("logs mixed.yaml"))).stdout,
            "[node1:0] bare 2222, built as bare, \n[node2:1] boxed-1 1000, built as boxed-1, data\n[node2:2] boxed-1 1000, built as boxed-1, data\n",
          ),
        );
        assert.equal((await lab.status("mixed.yaml")).run.state, "running");
        const inside = await ok(
          lab.muster("exec mixed.yaml --on boxed -- sh -c 'echo $FLAVOUR $(id -u) $(cat private/out)'"),
        );
        assert.equal(inside.stdout, "boxed-1 1000 built as boxed-1\n");
      },
    );

    stage("runs again in a new image, after saying that this ends the job", async () => {
      await lab.write("desk", { "mixed.yaml": file(2) });
      assert.match(
        (await ok(lab.muster("up mixed.yaml -y"))).output,
        /This restarts boxed 0 on node2.*\s+This change ends run/,
      );
      await eventually(async () =>
        assert.match((await ok(lab.muster("logs mixed.yaml --rank 2"))).stdout, /boxed-2 1000, built as boxed-2/),
      );
      assert.equal(await lab.ask("node2", "pgrep -cf '^sleep 100000'"), "2");
    });

    stage("removes the container and what its user wrote, and not the data", async () => {
      await ok(lab.muster("down mixed.yaml -y"));
      assert.equal(
        await lab.ask("node2", "docker ps -aq; pgrep -f '^sleep 100000'; find . -name .muster; ls data"),
        "ready\nset",
      );
    });
  });

  it("gives up on a pull after pull_timeout, and refuses two containers of one name before it connects", async () => {
    await lab.ask("node2", "sudo pkill -STOP docker-registry");
    const docker = { image: `${IMAGE}:1`, pull_timeout: 2 };
    await lab.write("desk", {
      "slow.yaml": yaml.stringify({ docker, available_node_types: { a: { compatible_ips: ["node2"] } } }),
      "twice.yaml": yaml.stringify({
        docker,
        available_node_types: { a: { compatible_ips: ["nowhere"] }, b: { compatible_ips: ["nowhere"] } },
      }),
    });
    assert.match(
      (await exits(1, lab.muster("up slow.yaml -y"))).output,
      /docker pull \S+ \(docker.pull_timeout is 2 s\) ran out of time/,
    );
    assert.match(
      (await exits(2, lab.muster("up twice.yaml -y"))).output,
      /would both be the container chia_container-0\n {2}fix: .*own container_name/,
    );
  });

  it("removes what is left of a worker that never came up, once it leaves the file", async () => {
    const docker = { image: `${IMAGE}:2`, pull_before_run: false };
    const types = { stays: { compatible_ips: ["node2"], worker_setup_commands: ["sleep 100005 &"] } };
    const broken = { compatible_ips: ["node2"], docker, worker_setup_commands: ["false && true", "true"] };
    await lab.write("desk", { "slow.yaml": yaml.stringify({ available_node_types: { ...types, broken } }) });
    assert.match((await exits(1, lab.muster("up slow.yaml -y"))).output, /worker_setup_commands\[0\] failed/);
    const left = () => lab.ask("node2", "docker ps -q | wc -l; pgrep -cf '^sleep 100005' || :");
    assert.equal(await left(), "1\n1");

    await lab.write("desk", { "slow.yaml": yaml.stringify({ available_node_types: types }) });
    await ok(lab.muster("up slow.yaml -y"));
    assert.equal(await left(), "0\n1");
    await ok(lab.muster("preview slow.yaml --exit-code"));
    await ok(lab.muster("down slow.yaml -y"));
    assert.equal(await left(), "0\n0");
  });
});

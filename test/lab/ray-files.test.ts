import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { copyExample, musterIn } from "../support/python";
import { IMAGE, RAY_ENV, RUN_OPTIONS, SMALL, startDocker } from "../support/ray";

const CURRENT = "/opt/muster-test/ray-current/bin";

describeInLab("Ray's current release, and Ray's own files", 3, (lab) => {
  const rayFile = (rest, provider = "") => `
provider: {type: local, head_ip: node1, worker_ips: [node2], ${provider}}
head_start_ray_commands: []
worker_start_ray_commands: []
${rest}`;

  it("runs the driver example under a token, which only the stack's own commands have", async () => {
    lab.env = { RAY_BIN: CURRENT };
    await copyExample(lab, "ray-driver");
    const muster = (args) => musterIn(lab, "ray-driver", args);
    const { output } = await ok(muster("up -y"));
    assert.equal(
      (await ok(muster("logs"))).stdout.match(/pi is about 3\.1, from tasks on (.*)/)[1],
      "node2, node2, node3",
    );
    for (const on of ["head", "small"])
      await eventually(async () =>
        assert.match((await ok(muster(`exec --on ${on} -- ray status`))).stdout, /3\.0 CPU/),
      );
    const stranger = await exits(1, muster("exec -- env RAY_AUTH_TOKEN=guess python -c 'import ray; ray.init()'"));
    assert.match(stranger.output, /token/i);

    await lab.ask("desk", `cd ray-driver; setsid -f ${lab.checkout}/bin/muster dashboard &>~/said`);
    const [, file, url] = await eventually(() => [
      .../token, it is in (.*)\n.* (http\S+)/.exec(lab.read("desk", "said")),
    ]);
    const jobs = (header) => lab.ask("desk", `curl -so /dev/null -w '%{http_code}' ${header} ${url}/api/jobs/`);
    assert.deepEqual([await jobs(""), await jobs(`-H @<(echo Authorization: Bearer $(<${file}))`)], ["401", "200"]);
    const token = await lab.ask("desk", `cat ${file}`);
    assert.ok(token.length === 64 && !output.includes(token));
    assert.equal(await lab.ask("desk", `grep -rlFf ${file} .local || :`), "");

    await ok(muster("down -y"));
    assert.match(await lab.ask("desk", "cat .local/share/muster/results/*/*/node1/head/pi.txt"), /^3\.1/);
  });

  it("honours auth_mode: disabled", async () => {
    await lab.write("desk", {
      "cluster.yaml": `auth_mode: disabled\nprovider: {type: local, head_ip: node1}
head_start_ray_commands: ["${RAY_ENV}; ${CURRENT}/ray start --head --include-dashboard=false ${SMALL}"]`,
    });
    await ok(lab.muster("up -y"));
    const count = "import ray; ray.init('auto'); print(len(ray.nodes()))";
    assert.equal(await lab.ask("node1", `RAY_AUTH_MODE=disabled ${CURRENT}/python -c "${count}"`), "1");
  });

  inLong(it)("runs a driver in the head's container, and again when its module changes", async () => {
    await startDocker(lab, "node1");
    await lab.write("desk", {
      "job/own.py": 'WORD = "one"',
      "job/driver.py": `import os, ray
ray.init(runtime_env={"env_vars": {"THEIRS": "2"}})
print(ray.get(ray.remote(num_cpus=0)(lambda: (__import__("own").WORD, os.environ["OURS"], os.environ["THEIRS"])).remote()), os.getuid())`,
      "cluster.yaml": `provider: {type: local, head_ip: node1}
docker: {image: "${IMAGE}:1", container_name: head, run_options: ["${RUN_OPTIONS}"]}
setup_commands: ["echo '${RAY_ENV}' >>~/.bashrc"]
head_start_ray_commands: ["ray start --head --include-dashboard=false ${SMALL}"]
env: {OURS: 1}
publish: {source: job, bin: driver.py}
run: {launcher: ray, interpreter: python, wait: true}`,
    });
    for (const word of ["one", "two"]) {
      await lab.write("desk", { "job/own.py": `WORD = "${word}"` });
      await ok(lab.muster("up -y"));
      assert.match((await ok(lab.muster("logs"))).stdout, new RegExp(`\\('${word}', '1', '2'\\) 1000`));
    }
  });

  it("lets the host's own variables win, and fills in those that it lacks", async () => {
    await lab.write("desk", {
      "cluster.yaml": rayFile(`setup_commands:
  - echo 'export PATH=\${HOME}/conda/bin:\${PATH} \${ONLY_HERE} $\${ONLY_HERE}' >seen
  - echo \${BOTH} "\${ONLY_HERE}" >>seen`),
    });
    await lab.write("node2", { ".bashrc": "export BOTH=hosts" });
    await ok(lab.muster("up -y --no-config-cache", { BOTH: "desks", ONLY_HERE: "a&b" }));
    assert.equal(lab.read("node2", "seen"), "export PATH=${HOME}/conda/bin:${PATH} a&b ${ONLY_HERE}\nhosts a&b\n");
    assert.match(lab.read("node1", "seen"), /\ndesks a&b\n$/);
  });

  it("dials external_head_ip, and reaches the workers through the head", async () => {
    await lab.ask("node1", "sudo ip addr add 10.77.0.200/24 dev eth0");
    await lab.ask("desk", "for n in 11 12; do sudo ip route add unreachable 10.77.0.$n; done");
    await lab.write("desk", {
      "cluster.yaml": rayFile(
        "setup_commands: [echo $SSH_CONNECTION >seen]\nfile_mounts: {~/sent: cluster.yaml}",
        "external_head_ip: 10.77.0.200",
      ),
    });
    await ok(lab.muster("up -y"));
    assert.match(lab.read("node1", "seen"), /^10.77.0.10 \d+ 10.77.0.200 /);
    assert.match(lab.read("node2", "seen") + lab.read("node2", "sent"), /^10.77.0.11 [^]*provider/);
    await ok(lab.muster("down -y"));
    assert.equal(await lab.ask("node2", "ls -A | grep muster || :"), "");
  });

  it("uses Podman under docker.use_podman", async () => {
    await startDocker(lab, "node1");
    // The lab has no cgroups or ids to give a rootless one.
    await lab.write("node1", {
      ".profile": "PATH=~/bin:$PATH",
      "bin/podman":
        '#!/bin/sh\nexec sudo -E CONTAINERS_CONF=/home/lab/podman.conf /usr/bin/podman --root /home/podman --storage-driver vfs "$@"',
      "podman.conf":
        '[containers]\ndefault_ulimits=[]\npids_limit=0\n[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\nruntime="runc"',
    });
    await lab.ask("node1", `bin/podman pull --tls-verify=false ${IMAGE}:1`);
    await lab.write("desk", {
      "cluster.yaml": rayFile(`max_workers: 0
docker: {image: "${IMAGE}:1", use_podman: true, pull_before_run: false, run_options: ["-v \${HOME}/bin:/theirs -e KEY=\${TOKEN}"]}
setup_commands: [ls /theirs >/tmp/seen, echo $KEY >>/tmp/seen]`),
    });
    lab.env = { TOKEN: "a-secret" };
    assert.match((await ok(lab.muster("doctor"))).stdout, /docker +ok +4\./);
    await ok(lab.muster("up -y"));
    assert.equal((await ok(lab.muster("exec -- cat /tmp/seen"))).stdout, "podman\na-secret\n");
    const containers = () => lab.ask("node1", "bin/podman ps -aq | wc -l; docker ps -aq | wc -l");
    assert.equal(await containers(), "1\n0");
    await ok(lab.muster("down -y"));
    assert.equal(await containers(), "0\n0");
  });
});

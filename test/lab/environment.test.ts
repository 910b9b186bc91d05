import assert from "node:assert/strict";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { exits, ok } from "../support/process";
import { giveGpus } from "../support/python";
import { IMAGE, startDocker } from "../support/ray";

const CONDA = "/opt/muster-test/conda";

describeInLab("a rank's environment", 1, (lab) => {
  const write = (worker, rest) =>
    lab.write("desk", {
      "src/t.py": "import sys; print(sys.prefix)",
      "src/pkg/train.py": "import sys; print(__spec__.name, sys.prefix)",
      "cluster.yaml":
        `available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}, ${worker}}}\n${rest}`.replace(
          /local_devices: \{cpu: 1\}, (?=local_devices)/,
          "",
        ),
    });
  const printed = async (worker, rest) => {
    await write(worker, rest);
    await ok(lab.muster("up -y"));
    await ok(lab.muster("wait"));
    return (await ok(lab.muster("logs --rank 0"))).stdout.replace(/^\[node1:0\] /gm, "").trim();
  };
  const bin = (interpreter, name = "t.py") =>
    `publish: {source: src, bin: ${name}}\nrun: {interpreter: ${interpreter}}`;
  const command = (line) => `publish: {source: src, command: ${JSON.stringify(line)}}`;
  const stockLogin = (lines) =>
    lab.ask("node1", `cp /etc/skel/.{bashrc,profile} . && cat >>.bashrc <<'END'\n${lines}\nEND`);

  it("tells of the Python that only a terminal finds, and gives it to those who ask", async () => {
    await stockLogin(`export PATH=${PYTHON_BIN}:$PATH\n(while sleep 400; do :; done) &>/dev/null &\nexec sh`);
    await write("", bin("python3"));
    const other = `a terminal there finds ${PYTHON_BIN}/python3`;
    assert.match(
      (await ok(lab.muster("doctor"))).stdout,
      new RegExp(`as /usr/bin/python3, and ${other}\n.*source ~/.bashrc`),
    );
    assert.match((await ok(lab.muster("up -y"))).output, new RegExp(`python3 is /usr/bin/python3. ${other}`, "i"));
    await write("", bin("torchrun"));
    assert.match(
      (await exits(1, lab.muster("up -y"))).output,
      /finds \S+torchrun. To use that, add worker_env_commands/,
    );
    assert.equal(await printed("worker_env_commands: [source ~/.bashrc]", bin("python3")), "/opt/muster-test/python");
    assert.equal(await printed("", command("python t.py")), "/opt/muster-test/python");
  });

  it("activates a real conda: from conda init's lines, from its usual folder, and in a command", async () => {
    await lab.ask(
      "node1",
      "python3 -m venv --without-pip .conda/envs/exp && mkdir .conda/envs/exp/conda-meta && touch $_/history",
    );
    const activated = () => printed("worker_env_commands: [conda activate exp]", bin("python"));
    await lab.ask("node1", `ln -s ${CONDA} miniforge3`);
    assert.equal(await activated(), "/home/lab/.conda/envs/exp");
    assert.equal((await ok(lab.muster("exec -- python t.py"))).stdout, "/home/lab/.conda/envs/exp\n");
    await lab.ask("node1", "rm miniforge3");
    await stockLogin(`eval "$(${CONDA}/bin/conda shell.bash hook)"`);
    await lab.write("desk", { "src/edit": "" });
    assert.equal(await activated(), "/home/lab/.conda/envs/exp");
    assert.equal(await printed("", command("conda activate exp && python t.py")), "/home/lab/.conda/envs/exp");
  });

  it("runs a module with an interpreter under ~", async () => {
    await lab.ask("node1", "python3 -m venv --without-pip v");
    assert.equal(await printed("", bin("[~/v/bin/python, -m]", "pkg.train")), "pkg.train /home/lab/v");
    assert.match((await ok(lab.muster("doctor"))).stdout, /as \/home\/lab\/v\/bin\/python/);
  });

  it("takes the GPUs that an env command leaves, from WSL's driver, and yields to nccl.conf", async () => {
    await giveGpus(lab, "node1", 4);
    await lab.write("node1", { ".nccl.conf": "NCCL_SOCKET_IFNAME=ib0" });
    await lab.ask(
      "node1",
      `mkdir -p /tmp/{up/wsl/lib,work} && mv bin/nvidia-smi /tmp/up/wsl/lib &&
       sudo mount -t overlay -o lowerdir=/tmp/up:/usr/lib none /usr/lib`,
    );
    const worker = "local_devices: all, worker_env_commands: ['export CUDA_VISIBLE_DEVICES=2,3']";
    assert.equal(await printed(worker, command("echo $CUDA_VISIBLE_DEVICES ${NCCL_SOCKET_IFNAME-unset}")), "2,3 unset");
    assert.match((await ok(lab.muster("doctor"))).stdout, /nvidia 2, 3/);
  });

  it("reads AMD's GPUs in the kernel's order, and puts ROCm ahead of libtorch", async () => {
    await lab.ask(
      "node1",
      `mkdir -p libtorch/rocm7.0; echo export ROCR_VISIBLE_DEVICES=GPU-00000000000000ff >.profile
       sudo mount -t tmpfs -o mode=777 none /sys/class && mkdir -p /sys/class/kfd/kfd/topology/nodes && cd $_ &&
       for n in 2 3 10; do mkdir $n; printf 'vendor_id 4098\nunique_id %s\n' $((245 + n)) >$n/properties; done`,
    );
    await write("", "");
    await lab.write("desk", {
      "cluster.yaml": `cluster:
  controller: {host: desk, path: "~"}
  workers: [{host: node1, local_devices: all, nccl_socket_ifname: "", path: "~", arch: rocm7.0}]
${command("echo $HIP_VISIBLE_DEVICES $LD_LIBRARY_PATH")}\nrun: {wait: true}`,
    });
    await ok(lab.muster("up -y"));
    assert.equal((await ok(lab.muster("logs"))).stdout, "[node1:0] 2 /opt/rocm/lib:/home/lab/libtorch/rocm7.0/lib\n");
  });

  it("is warned of by doctor where logind would end it", async () => {
    await write("", bin("python3"));
    assert.doesNotMatch((await ok(lab.muster("doctor"))).stdout, /logind/);
    await lab.ask(
      "node1",
      "sudo mkdir -p /etc/systemd/logind.conf.d && printf 'KillUserProcesses=yes\nRemoveIPC = true' | sudo tee $_/a.conf",
    );
    assert.match(
      (await ok(lab.muster("doctor"))).stdout,
      /WARN +systemd's KillUserProcesses[^]*RemoveIPC.*\n.*enable-linger/,
    );
  });

  describe("in a container", () => {
    beforeEach(() => startDocker(lab, "node1"));
    /** The lab's image with Debian's /etc/profile, these files and these changes. */
    const image = async (tag, files, ...changes) => {
      await lab.write("node1", Object.fromEntries(Object.entries(files).map(([name, text]) => [`more/${name}`, text])));
      const flags = ["USER 1000", "ENV HOME=/home/ray", ...changes].map((change) => `-c '${change}'`).join(" ");
      await lab.ask(
        "node1",
        `cp /etc/profile /tmp/image/etc; cp -r more/* /tmp/image; tar -C /tmp/image -c . | docker import ${flags} - ${IMAGE}:${tag}`,
      );
      return `docker: {image: "${IMAGE}:${tag}", pull_before_run: false}`;
    };

    it("has the image's PATH and what its entrypoint exports, and does without an entrypoint that serves", async () => {
      const files = {
        "opt/venv/bin/python": '#!/bin/sh\necho "the image\'s $PREPARED"',
        prepare: '#!/bin/sh\nexport PREPARED=prepared; exec "$@"',
        serve: '#!/bin/sh\necho "unknown argument $1"; exit 2',
      };
      const PATH = "ENV PATH=/opt/venv/bin:/usr/bin:/bin";
      assert.equal(
        await printed(await image("a", files, PATH, 'ENTRYPOINT ["/prepare"]'), bin("python")),
        "the image's prepared",
      );
      assert.equal((await ok(lab.muster("exec -- python"))).stdout, "the image's prepared\n");
      const server = await image("b", files, PATH, 'ENTRYPOINT ["/serve"]');
      assert.equal(await printed(server, bin("python")), "the image's");

      await write(server.replace("}", ", run_options: [--entrypoint /serve]}"), bin("python"));
      assert.match(
        (await exits(1, lab.muster("up -y"))).output,
        /has ended, with exit status 2. It printed:\s+unknown argument sleep/,
      );
    });

    it("gets InfiniBand, and every GPU beside another device", async () => {
      await giveGpus(lab, "node1", 1);
      // This Docker has neither, so a stand-in notes what it is asked for and leaves that out.
      await lab.write("node1", {
        "bin/docker": `#!/bin/bash
[[ $1 != run ]] || { echo "$*" >~/asked; set -- $(sed -E 's/--(gpus|device|ulimit) [^ ]+//g; s/"//g' ~/asked); }
exec /usr/bin/docker "$@"`,
      });
      await lab.ask(
        "node1",
        "mkdir -p /tmp/dev/infiniband && touch /tmp/dev/nvidiactl && sudo cp -a /dev/{null,zero,urandom,random,fd,stdin,stdout,stderr,tty,ptmx,full} /tmp/dev && sudo mount --bind /tmp/dev /dev",
      );
      const worker = `local_devices: all, docker: {image: "${IMAGE}:1", run_options: [--device /dev/zero, -e CUDA_VISIBLE_DEVICES=0]}`;
      assert.equal(await printed(worker, command("echo ran")), "ran");
      assert.match(
        lab.read("node1", "asked"),
        /--gpus all --device \/dev\/nvidiactl --device \/dev\/infiniband --ulimit memlock=-1:-1 --device \/dev\/zero/,
      );
    });
  });
});

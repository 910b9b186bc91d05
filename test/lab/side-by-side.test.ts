import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { A100, H100, installGpus } from "../support/gpus";
import { describeInLab } from "../support/lab";
import { servePackages, VERSIONS } from "../support/packages";
import { eventually, exits, FIXTURES, ok } from "../support/process";
import { musterIn, requestsTo } from "../support/python";
import { scenario } from "../support/scenario";

const HOSTS = ["node1", "node2"];
const HOLD = "echo $HOSTNAME $CUDA_VISIBLE_DEVICES ${RANK-plain}; until [[ -e $1/end ]]; do sleep 0.3; done";

describeInLab("small runs", 2, (lab) => {
  const muster = (args) => musterIn(lab, "lm", args, { MUSTER_HOSTS: HOSTS.join() });
  const runs = async () => JSON.parse((await ok(muster("runs --json"))).stdout);
  const firstLineOf = (number) =>
    eventually(async () => /\] (.+)/.exec((await ok(muster(`logs --run ${number}`))).stdout)[1]);
  /** In bytes, all that the host has been sent. */
  const received = async (host) => Number(await lab.ask(host, "awk '/eth0/ { print $2 }' /proc/net/dev"));
  const DATA = 8 << 20;

  scenario("go side by side, on whichever GPUs are free", (stage) => {
    stage("two hosts with two GPUs each", async () => {
      await servePackages(lab, HOSTS);
      await installGpus(lab, "node1", [A100, A100]);
      await installGpus(lab, "node2", [H100, H100]);
      for (const host of HOSTS) await lab.ask(host, "ln -s /etc/driver/nvidia-smi bin");
      await lab.write("desk", {
        "at-terminal.py": readFileSync(`${FIXTURES}/at-terminal.py`),
        "lm/requirements.txt": "engine\npip",
        "lm/t.py": VERSIONS,
        "lm/hold.sh": HOLD,
      });
      await lab.ask("desk", `head -c ${DATA} /dev/urandom >lm/weights`);
    });

    stage(
      "a second on a host installs nothing, is sent only its edits, and changes nothing of the first's",
      async () => {
        await ok(muster(`run --gpus 1 -d -- bash hold.sh ${lab.shared}`));
        const [requests, bytes] = [await requestsTo(lab), await received("node1")];
        const { stdout } = await ok(muster("run --gpus 1 -- bash -c 'python t.py; echo $CUDA_VISIBLE_DEVICES'"));
        assert.deepEqual([stdout, await requestsTo(lab)], ["has engine=2.0\n1\n", requests]);
        assert.ok((await received("node1")) - bytes < DATA / 2);
        await ok(muster("down -y -s lm-2"));
        assert.equal(
          (await ok(muster("run --gpus 1 -- bash -c 'pip install -q engine==1.0 && python t.py'"))).stdout,
          "has engine=1.0\n",
        );
        assert.equal(
          (await ok(muster("exec --run 1 -- bash -c 'python t.py; echo $CUDA_VISIBLE_DEVICES'"))).stdout,
          "has engine=2.0\n0\n",
        );
      },
    );

    stage("three that are typed at once take a GPU each, and a fourth is refused or queued", async () => {
      await Promise.all([1, 2, 3].map(() => ok(muster(`run --gpus 1 -d -- bash hold.sh ${lab.shared}`))));
      assert.deepEqual((await Promise.all([1, 4, 5, 6].map(firstLineOf))).sort(), [
        "node1 0 plain",
        "node1 1 plain",
        "node2 0 plain",
        "node2 1 plain",
      ]);
      assert.match(
        (await exits(1, muster("run --gpus 1 -- true"))).output,
        /needs 1 free GPU. Pass --queue.*node2: GPU 0 is held by stack lm/s,
      );
      assert.match(
        (await exits(1, muster("run --gpus 5 --queue -- true"))).output,
        /needs 5 GPUs, and its hosts have 4/,
      );
      await ok(muster("run --gpus 1 --queue -d --notify 'echo $MUSTER_EVENT >>~/told' -- hostname"));
      const listed = await runs();
      assert.equal(listed[0].state, "queued");
      await ok(muster(`stop --run ${listed.find(({ hosts }) => hosts[0] === "node2").number}`));
      await ok(muster("wait --run 7"));
      assert.equal(await firstLineOf(7), "node2");
      await eventually(() => assert.equal(lab.read("desk", "told"), "started\nsucceeded\n"));
      await ok(muster("stop --run 1-6"));
      assert.match(
        (await ok(muster("diff 1 7"))).stdout,
        /GPUs\n- 1 x NVIDIA A100-SXM4-40GB on node1\n\+ 1 x NVIDIA H100 80GB HBM3 on node2/,
      );
    });

    stage("more than a host has are ranks on both", async () => {
      const { stdout } = await ok(muster("run --gpus 3 -- bash -c 'echo $WORLD_SIZE $CUDA_VISIBLE_DEVICES'"));
      assert.deepEqual(stdout.trimEnd().split("\n").sort(), ["[node1:0] 3 0,1", "[node1:1] 3 0,1", "[node2:2] 3 0"]);
    });

    stage("one that loses its GPU to a stranger as it starts chooses again", async () => {
      // The build's login comes between the probe and the start.
      const take =
        "mkdir -p /tmp/muster-gpu,nvidia,{0,1},abc,theirs,w; for each in /tmp/muster-gpu,*,theirs,w; do env -i setsid -f flock $each sleep 600 &>/dev/null; done";
      await lab.ask("node1", `cp .profile profile; echo '[[ $MUSTER_OWNER != */build/* ]] || { ${take}; }' >>.profile`);
      assert.equal((await ok(muster("run --gpus 1 -- hostname"))).stdout, "node2\n");
      await lab.ask("node1", "mv profile .profile; pkill -fx 'sleep 600'");
      assert.deepEqual(
        (await runs()).slice(0, 2).map(({ number, state }) => [number, state]),
        [
          [9, "succeeded"],
          [8, "succeeded"],
        ],
      );
    });

    stage("a step goes where its inputs are and takes the host's copy, and another host is sent them", async () => {
      await ok(
        muster(
          `run -H node2 --gpus 0 --name prep -- bash -c 'mkdir data; head -c ${DATA} /dev/urandom >data/x; echo new >weights'`,
        ),
      );
      const sum = await lab.ask("desk", "cksum <lm/muster-runs/latest/node2/*/data/x");
      const check = "--gpus 1 --from prep -- bash -c 'hostname; cksum <data/x; cat weights; echo spoilt >data/x'";
      const bytes = await received("node2");
      for (let again = 0; again < 2; again++)
        assert.equal((await ok(muster(`run ${check}`))).stdout, `node2\n${sum}\nnew\n`);
      assert.ok((await received("node2")) - bytes < DATA / 2);
      assert.equal((await ok(muster(`run -H node1 ${check}`))).stdout, `node1\n${sum}\nnew\n`);
    });

    stage(
      "a file's worker goes to the host with its data_path, and starts from outputs that never came home",
      async () => {
        const file = (
          command,
          run,
        ) => `available_node_types: {w: {num_workers: 1, compatible_ips: [node1, node2], local_devices: {cpu: 1}, data_path: corpus}}
publish: {source: ., command: '${command}'}\nrun: {wait: true, ${run}}`;
        await lab.ask("node2", "mkdir corpus");
        await lab.write("desk", {
          "lm/big.yaml": file(
            "head -c 3M /dev/zero | tee big ../above >$MUSTER_OUTPUT_DIR/o; ln -s $MUSTER_OUTPUT_DIR/o $MUSTER_OUTPUT_DIR/link",
            "collect_limit: 2MiB",
          ),
          "lm/next.yaml": file("hostname; cat big ../above $MUSTER_OUTPUT_DIR/link | wc -c", "from: [14]"),
        });
        assert.match(
          (await ok(muster("up big.yaml -y"))).output,
          /on node2, as node1 lacks its data_path.*node2 keeps/s,
        );
        await ok(muster("down big.yaml -y"));
        assert.match((await ok(muster("up next.yaml -y"))).stdout, /^node2\n9437184$/m);
        assert.match((await exits(2, muster("prune 14"))).output, /Run 14 has more on a host, which goes too/);
        assert.match(
          (await exits(1, muster("run -H node1 --from 14 -- true"))).output,
          /Run 14 wrote more than was copied home.*run this on node2/,
        );
      },
    );

    stage("-i gives pdb a terminal, and the log has what was on it", async () => {
      await lab.write("desk", {
        "lm/debug.py": "import os\nanswer = 6 * 7\nprint('password:')\nbreakpoint()\nprint('went on')",
      });
      const keys = `"print(answer, os.isatty(0), os.environ['CUDA_VISIBLE_DEVICES']); os._exit(7)"`;
      const line = `python3 ~/at-terminal.py ${keys} ${lab.checkout}/bin/muster run -H node1 --gpus 1 -i -- python debug.py`;
      assert.match((await exits(7, lab.shell("desk", `cd lm && ${line}`))).stdout, /\(Pdb\).*42 True 0.*failed/s);
      assert.match((await ok(muster("logs --run latest"))).stdout, /42 True 0/);
    });

    stage("a run that has run out of memory is told so, with what else was on its GPU", async () => {
      const crowd =
        "echo 0,1,/usr/bin/python3 >/tmp/programs; echo torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB; exit 1";
      assert.match(
        (await exits(1, muster(`run --gpus 1 -- bash -c '${crowd}'`))).output,
        /failed.*The GPU ran out of memory. GPU 0 also had python3 \(process 1 of user root\), with 100 MiB/,
      );
      await lab.ask("node2", "echo oom_kill 3 >vmstat; sudo mount --bind vmstat /proc/vmstat");
      assert.doesNotMatch(
        (await exits(137, muster("run -H node2 --gpus 0 -- bash -c 'kill -KILL $$'"))).output,
        /memory/,
      );
      assert.match(
        (await exits(137, muster("run -H node2 --gpus 0 -- bash -c 'echo oom_kill 4 >~/vmstat; kill -KILL $$'")))
          .output,
        /failed.*node2 ran out of memory/,
      );
    });

    stage("a grid goes on without a host on which no run can start", async () => {
      await lab.ask("node1", "cp .profile profile; echo '[[ $MUSTER_OWNER != */build/* ]] || exit 1' >>.profile");
      const { output } = await ok(muster("run --gpus 1 --grid n=1,2 -- bash -c 'echo {n} $HOSTNAME'"));
      assert.match(output, /could not be started on node1.*\] 1 node2.*2 of 2 runs succeeded/s);
      await lab.ask("node1", "mv profile .profile");
    });

    stage("down --all leaves nothing", async () => {
      await ok(muster("down --all -y"));
      for (const host of ["desk", ...HOSTS]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
    });
  });
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { eventually, exits, FIXTURES, ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";
import { assertSiteIsClean, queueOf, startSlurm, takeCluster } from "../support/slurm";

describeInLab("a Slurm cluster", 3, (lab) => {
  const muster = (args, env = {}) => musterIn(lab, "lm", args, env);
  const run = (args, env = {}) => muster(`run --slurm node1 ${args}`, env);
  const status = async (args = "") => JSON.parse((await ok(muster(`status --json ${args}`))).stdout);
  const lines = ({ stdout }) => stdout.trim().split("\n").sort();
  const atTerminal = (keys, args) =>
    lab.shell("desk", `cd lm && python3 ~/at-terminal.py ${keys} ${lab.checkout}/bin/muster ${args}`);
  beforeEach(async () => {
    await startSlurm(lab);
    await lab.write("desk", {
      "at-terminal.py": readFileSync(`${FIXTURES}/at-terminal.py`),
      "lm/hold": "#!/bin/bash\necho holding; until [[ -e $SCRATCH/../end ]]; do sleep 0.3; done; echo $1 >result",
    });
  });

  scenario("takes the same commands as any host", (stage) => {
    let giveBack;

    stage("what could never start is refused, and leaves no job", async () => {
      for (const [args, why] of [
        ["--gpus 8", /would never start a job with --nodes=4 .*gpu has 2 nodes with up to 2 GPUs/s],
        ["--sbatch=--time=2-0", /could never start: it asks for 48.0 h.*allows 12.0 h/],
        ["--sbatch=--time=2-0 --sbatch=--qos=x", /waiting for ever, for the reason Partition/],
      ] as const)
        assert.match((await exits(1, run(`${args} -- true`))).output, why);
      assert.deepEqual(await queueOf(lab), []);
      assert.match((await ok(muster("gpus --slurm node1"))).stdout, /^gpu \(default\) +t4 +2 +2 +4 +4 +12.0 h/m);
    });

    stage("ranks get their share of each node, and nothing of the step's", async () => {
      const said = `echo $RANK/$WORLD_SIZE $HOSTNAME $MASTER_ADDR $GLOO_SOCKET_IFNAME $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE $SLURM_NTASKS$SLURM_LOCALID$SLURM_PROCID.; echo $RANK >out-$RANK`;
      const ran = await ok(run(`--gpus 3 --name prep -- bash -c '${said}'`));
      assert.deepEqual(lines(ran), [
        "[node1:0] 0/3 node2 10.77.0.12 eth0 0,1 8 14400 .",
        "[node1:1] 1/3 node2 10.77.0.12 eth0 0,1 8 14400 .",
        "[node1:2] 2/3 node3 10.77.0.12 eth0 0 8 14400 .",
      ]);
      assert.match(ran.output, /the run uses 3 of those 4/);
      assert.equal((await exits(7, run("--from prep -- bash -c 'cat out-*; exit 7'"))).stdout, "0\n1\n2\n");
    });

    stage(
      "a job that waits has Slurm's reason, keeps its secret, and has nothing running on the login node",
      async () => {
        giveBack = await takeCluster(lab);
        await ok(run("--gpus 4 -d -e TOKEN -- ./hold first", { TOKEN: "sesame-4711" }));
        await eventually(async () => assert.match(String((await status()).job.reason), /Resources|Nodes|Priority/));
        const asked = await lab.ask("node1", `wc -l <${lab.shared}/asked`);
        const { run: queued, job, ranks } = await status();
        assert.deepEqual([queued.state, job.state, ranks[3].host], ["queued", "queued", "@node1:1"]);
        assert.match((await ok(muster("runs"))).stdout, /queued/);
        assert.equal(await lab.ask("node1", `wc -l <${lab.shared}/asked`), asked);
        const holders = `sudo grep -rl sesame-4711 /run/site/state /tmp | xargs stat -c '%a %n'`;
        assert.match(await lab.ask("node1", holders), /^600 \S+\/order\.\w+$/);
        assert.deepEqual(await lab.processes("node1", /^(?!bash --norc -p -s)/), []);
      },
    );

    stage("an edit keeps its place in the queue", async () => {
      const before = await queueOf(lab);
      await ok(run("--gpus 4 -d --replace -e TOKEN -- ./hold second", { TOKEN: "sesame-4711" }));
      assert.deepEqual(await queueOf(lab), before);
      await giveBack();
      await eventually(async () =>
        assert.equal(lines(await muster("logs --host @node1:1")).join(), "[node1:2] holding,[node1:3] holding"),
      );
    });

    stage("exec, ssh and forward reach the nodes through steps", async () => {
      const all = await ok(muster("exec --all -- bash -c 'echo $HOSTNAME $CUDA_VISIBLE_DEVICES $TOKEN $(ls)'"));
      assert.deepEqual(lines(all), [
        "[node1 node1:0] node2 0,1 sesame-4711 hold",
        "[node1 node1:1] node3 0,1 sesame-4711 hold",
      ]);
      await lab.write("node3", { ".bashrc": "[[ ! -t 0 ]] || echo password:" });
      assert.match((await exits(3, atTerminal("'echo on $HOSTNAME; exit 3'", "ssh @node1:1"))).stdout, /on node3/);

      await lab.ask(
        "node3",
        "head -c 3000000 /dev/urandom >/tmp/data; setsid -f python3 -m http.server -b 127.0.0.1 -d /tmp 6006 &>/dev/null",
      );
      await lab.ask("desk", `cd lm; ${lab.checkout}/bin/muster forward @node1:1:6006 &>/dev/null & echo $! >~/pid`);
      const fetch = `python3 -c 'import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen("http://127.0.0.1:6006/data").read())' | cksum`;
      const sum = await lab.ask("node3", "cksum </tmp/data");
      await eventually(async () => assert.equal(await lab.ask("desk", fetch), sum));
      await Promise.all([lab.ask("desk", "kill $(<pid)"), lab.ask("node3", "pkill -f '^python3 -m http'")]);
    });

    stage("stop ends the job, and the secret goes with the run", async () => {
      await ok(muster("stop"));
      assert.equal((await status()).run.state, "stopped");
      await eventually(async () => assert.deepEqual(await queueOf(lab), []));
      await exits(1, lab.shell("node1", `grep -rl sesame-4711 ${lab.shared}`));
    });

    stage("without a checkpoint, a preempted run fails and says why", async () => {
      await ok(run("-d -- bash -c 'trap \"exit 0\" TERM; echo holding; sleep 999 & wait'"));
      await eventually(async () => assert.match((await muster("logs")).stdout, /holding/));
      const giveBack = await takeCluster(lab);
      assert.match((await exits(1, muster("wait"))).output, /job \d+ was preempted, and the run has no checkpoint/);
      await giveBack();
    });

    stage("held nodes take the next run, which may have the terminal, and are given back by themselves", async () => {
      const first = await ok(run("--hold 10m -- printenv SLURM_JOB_ID"));
      await eventually(async () => assert.equal((await status()).job.state, "holding"));
      const asks = `bash -c 'echo password:; read word; test -t 0 && echo "$word in $SLURM_JOB_ID"'`;
      const second = await ok(atTerminal("hello", `run --slurm node1 --hold 1 -i -- ${asks}`));
      assert.match(second.stdout, /hello in \d+/);
      assert.equal(/hello in (\d+)/.exec(second.stdout)[1], first.stdout.trim());
      await eventually(async () => assert.deepEqual(await queueOf(lab), []));
    });

    stage("a grid is submitted as far as the site's limit allows, and then as room is made", async () => {
      const refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1";
      await lab.ask(
        "node1",
        `cat >~/sbatch <<'END'\n#!/bin/bash\n(($(/usr/bin/squeue -h | wc -l) < 2)) || { ${refusal}; }\nexec /usr/bin/sbatch "$@"\nEND\nsudo install ~/sbatch ${lab.shared}/site/bin`,
      );
      assert.match((await ok(run("-d --grid n=1,2,3 -- ./hold {n}"))).output, /limit on jobs/);
      assert.equal((await queueOf(lab)).length, 2);
      await lab.ask("node1", `touch ${lab.shared}/end`);
      await ok(muster("wait --run latest"));
      await eventually(async () =>
        assert.equal(await lab.ask("desk", "cat lm/muster-runs/[0-9]*/node1/*/result | sort"), "1\n2\n3"),
      );
    });

    stage("down leaves nothing", async () => {
      await ok(muster("down --all -y"));
      await assertSiteIsClean(lab);
    });
  });

  scenario("runs a file, behind a second factor", (stage) => {
    const FILE = `slurm_nodes:
  hpc: {login: node1, count: 2, gpus: 1, time: 1h, modules: [tool/1]}
setup_commands: ['echo $HOSTNAME >>~/set-up']
publish: {source: ., command: tool}
run: {wait: true}`;
    const typed = async (args, status = 0) => {
      const { stdout } = await exits(status, atTerminal("open-sesame", args));
      return { said: stdout, asked: stdout.match(/password:/g)?.length ?? 0 };
    };

    stage("doctor and a preview say what will be asked for", async () => {
      await lab.write("desk", { "lm/cluster.yaml": FILE });
      await lab.ask(
        "node1",
        `mkdir ${lab.shared}/modules/tool; printf '#!/bin/bash\\necho tool on $HOSTNAME' | install /dev/stdin ${lab.shared}/modules/tool/tool
         echo lab:open-sesame | sudo chpasswd && sudo sed -i '1i AuthenticationMethods publickey,password\\nPasswordAuthentication yes' /etc/ssh/sshd_config && sudo kill -HUP $(</run/sshd.pid)`,
      );
      await eventually(() => exits(255, lab.shell("desk", "ssh -oBatchMode=yes node1 true")));
      assert.match((await ok(muster("preview"))).output, /--nodes=2 --ntasks-per-node=1 --time=60 --gres=gpu:1/);
      const { said, asked } = await typed("doctor");
      assert.match(said, /job +ok +Slurm would take --cpus-per-task=4 --mem=7200M/);
      assert.equal(asked, 1);
    });

    stage("the hooks run once, and the ranks have the modules", async () => {
      await lab.ask("desk", "ssh -S /tmp/muster-$UID/login-* -O exit node1");
      const { said, asked } = await typed("up -y");
      assert.deepEqual([asked, said.match(/tool on node\d/g).sort()], [1, ["tool on node2", "tool on node3"]]);
      assert.equal(lab.read("node1", "set-up"), "node1\n");
    });

    stage("another login node is the same cluster", async () => {
      await lab.ask(
        "node1",
        "cat /proc/sys/kernel/random/uuid >id; sudo mount --bind id /proc/sys/kernel/random/boot_id; sudo hostname login2",
      );
      await ok(muster("preview --exit-code"));
      await lab.ask("node1", "sudo hostname node1");
    });

    stage("a job that was submitted just before a kill is found again", async () => {
      const giveBack = await takeCluster(lab);
      const wrapper = `#!/bin/bash\n/usr/bin/sbatch "$@"; [[ $* == *test-only* ]] || { touch ~/submitted; exec sleep 4711; }`;
      await lab.write("node1", { sbatch: wrapper });
      await lab.ask("node1", `sudo install sbatch ${lab.shared}/site/bin`);
      await lab.ask("desk", `cd lm; setsid ${lab.checkout}/bin/muster up -y --rerun &>/dev/null &`);
      await eventually(() => lab.ask("node1", "test -e submitted"));
      await lab.ask("desk", "pkill -KILL -x 'node|pulumi.*'");
      await lab.ask("node1", "pkill -KILL -f '^bash --norc -p -s|^sleep 4711'");
      assert.equal((await queueOf(lab)).length, 2);
      await typed("down -y");
      assert.equal((await queueOf(lab)).length, 1);
      await giveBack();
      await eventually(() => assertSiteIsClean(lab));
    });
  });
});

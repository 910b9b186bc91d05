import assert from "node:assert/strict";
import * as yaml from "yaml";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { ODD_LOGIN } from "../support/odd-login";
import { eventually, exits, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";

const KEPT = "f k r b e w c podman s p ray n";
const SHOW = 'echo "$folder $key $run $base $env $workers $command $container $settings $progress $shell $nonce"';

describeInLab("the user's shell and muster's", 2, (lab) => {
  const HOSTS = ["node1", "node2"];
  const write = (stack, script, { type = {}, publish = {}, ...rest } = {}) =>
    lab.write("desk", {
      [`${stack}/go`]: `#!/bin/bash -p\n${script}`,
      [`${stack}.yaml`]: yaml.stringify({
        available_node_types: { w: { num_workers: 2, compatible_ips: HOSTS, local_devices: { cpu: 1 }, ...type } },
        publish: { source: stack, bin: "go", ...publish },
        run: { wait: true },
        ...rest,
      }),
    });
  const logs = async (stack) => (await ok(lab.muster(`logs ${stack}.yaml`))).stdout.replace(/^\S+ /gm, "");

  async function goesDownClean(stack) {
    await ok(lab.muster(`down ${stack}.yaml -y`));
    for (const host of HOSTS) assert.equal(await lab.ask(host, `find . -path '*/.muster/${stack}'`), "");
  }

  it("share nothing of what a login file sets, through a restart and a heartbeat's timeout", async () => {
    for (const host of HOSTS) await lab.write(host, ODD_LOGIN);
    const script = `${SHOW}; echo 1 >model.pt; [ $TORCHELASTIC_RESTART_COUNT = 1 ] || exit 1; sleep 12`;
    await write("odd", script, {
      type: { worker_setup_commands: [`${SHOW} >|~/hook`] },
      publish: { build: `${SHOW} >|~/built` },
      run: { wait: true, max_restarts: 1, unreachable_timeout: 8 },
    });
    await ok(lab.muster("doctor odd.yaml"));
    await ok(lab.muster("up odd.yaml -y"));
    assert.deepEqual(new Set((await logs("odd")).trim().split("\n")), new Set([KEPT, "muster: restart 1"]));
    assert.deepEqual([lab.read("node2", "hook"), lab.read("node2", "built")], [`${KEPT}\n`, `${KEPT}\n`]);
    assert.match((await ok(lab.muster(`exec odd.yaml -- sh -c '${SHOW}'`))).stdout, new RegExp(`^${KEPT}$`, "m"));
    assert.doesNotMatch((await ok(lab.muster("exec odd.yaml --bare -- true"))).stdout, /bye/);
    await goesDownClean("odd");
    assert.equal(await lab.ask("desk", "cat .local/share/muster/results/odd/*/node?/w-?/model.pt"), "1\n1");
  });

  inLong(it)("share nothing of what the env commands or the file's env set, in a container too", async () => {
    await startDocker(lab, "node2");
    const worker_env_commands = [
      "export data_path=/mnt/x name=exp1 port=6006 attempt=a PATH=/nowhere",
      "set -o noclobber -u; sleep() { exit 9; }",
    ];
    const type = { local_devices: { cpu: 1 }, worker_env_commands };
    await write("hooks", 'echo "$data_path $name $port $attempt $bin $cwd $PATH"', {
      available_node_types: {
        bare: { ...type, compatible_ips: ["node1"] },
        boxed: { ...type, compatible_ips: ["node2"], docker: { image: `${IMAGE}:1` } },
      },
      env: { bin: "b", cwd: "c" },
    });
    await ok(lab.muster("up hooks.yaml -y"));
    assert.equal(await logs("hooks"), "/mnt/x exp1 6006 a b c /nowhere\n".repeat(2));
    await goesDownClean("hooks");
  });

  inLong(it)("share nothing of a joiner's environment", async () => {
    const token = "0123456789abcdef0123456789abcdef";
    const join = { discovery: true, token, min_rank_start: 1, target_ranks: 1 };
    await write("joined", 'echo "$container $run"', {
      cluster: { controller: { host: "desk", path: "~", join }, workers: [] },
      available_node_types: undefined,
    });
    const joiner = lab.shell("node1", `${lab.checkout}/bin/muster join desk --devices cpu:1`, {
      MUSTER_TOKEN: token,
      container: "podman",
      run: "r",
    });
    await Promise.all([ok(lab.muster("up joined.yaml -y")), ok(joiner)]);
    assert.equal(await logs("joined"), "podman r\n");
    await goesDownClean("joined");
  });

  it("may send their errors elsewhere", async () => {
    await write("muted", "echo ran");
    await lab.write("node1", { ".bashrc": "exec 2>&1" });
    await lab.write("node2", { ".bashrc": "exec 2>/dev/null" });
    await ok(lab.muster("up muted.yaml -y"));
    assert.equal(await logs("muted"), "ran\nran\n");
    await goesDownClean("muted");
  });

  it("has doctor name a login file that never comes to the command", async () => {
    await write("taken", "");
    await lab.write("node1", { ".bash_profile": "true\nexec sh -l" });
    await lab.write("node2", { ".bashrc": "exec sh" });
    const checks = JSON.parse((await exits(1, lab.muster("doctor taken.yaml --json"))).stdout);
    const [first, second] = checks
      .filter(({ state }) => state === "fail")
      .map(({ where, detail }) => `${where}: ${detail}`);
    assert.match(first, /^node1: .*\/home\/lab\/\.bash_profile:2$/);
    assert.match(second, /^node2: .*~\/\.bashrc/);
  });

  it("spares the user's sessions in a tmux server that a hook has started", async () => {
    await write("tmux", "", { type: { worker_setup_commands: ["tmux new -d -s board 'sleep 7001'"] } });
    const theirs =
      "tmux new -d -s thesis '(setsid sleep 7002 &); sleep 7002'; tmux new -d -s bare 'exec env -i sleep 7002'";
    // The second host has only the stack's session, and then a setting under which muster cannot tell.
    for (const [config, left] of [
      ["", []],
      ["set -g update-environment DISPLAY", ["7001", "7002", "7002", "7002"]],
    ] as const) {
      await lab.write("node2", { ".tmux.conf": config });
      await ok(lab.muster("up tmux.yaml -y"));
      for (const host of config ? HOSTS : ["node1"]) await lab.ask(host, theirs);
      const sleepers = async (host) => (await lab.processes(host, /^sleep 700/)).map((line) => line.slice(-4)).sort();
      await eventually(async () => assert.equal((await sleepers("node1")).length, 4));
      await goesDownClean("tmux");
      assert.deepEqual([await sleepers("node1"), await sleepers("node2")], [["7002", "7002", "7002"], left]);
      assert.equal(await lab.ask("node1", "tmux ls -F '#S'"), "bare\nthesis");
      for (const host of HOSTS) await lab.shell(host, "tmux kill-server; pkill -x sleep");
    }
  });

  it("stops what exec has left, and not the terminal that it was typed in", async () => {
    await write("guest", "", { type: { compatible_ips: ["node1", "localhost"] } });
    await ok(lab.muster("up guest.yaml -y"));
    const exec = `${lab.checkout}/bin/muster exec guest.yaml --all --`;
    const terminal = `sleep 7005 & ${exec} sh -c "nohup sleep 7003 >/dev/null 2>&1 &"; timeout -s INT 5 ${exec} sleep 7004; touch typed; wait`;
    await lab.ask("desk", `setsid -f bash -c '${terminal}' &>/dev/null`);
    await eventually(() => lab.ask("desk", "test -e typed"));
    const sleepers = async (host) => (await lab.processes(host, /^sleep 700/)).map((line) => line.slice(-4));
    assert.deepEqual(await sleepers("node1"), ["7003", "7004"]);
    await goesDownClean("guest");
    assert.deepEqual([await sleepers("node1"), await sleepers("desk")], [[], ["7005"]]);
  });
});

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { basename } from "node:path";
import * as yaml from "yaml";
import { Cloud } from "../support/cloud";
import { describeInLab } from "../support/lab";
import { eventually, exits, FIXTURES, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";
import { contentsOf, namesIn } from "../support/results";

const RESULTS = ".local/share/muster/results";

describeInLab("results from other hosts", [2, 1], (lab) => {
  const worker = { compatible_ips: ["node1"], local_devices: { cpu: 1 } };
  const write = (stack, script, run = {}, rest = {}) =>
    lab.write("desk", {
      [`${stack}/go`]: `#!/bin/bash\n${script}`,
      [`${stack}.yaml`]: yaml.stringify({
        available_node_types: { w: worker },
        publish: { source: stack, bin: "go" },
        run: { wait: true, ...run },
        ...rest,
      }),
    });
  const up = async (stack, env = {}) => {
    const { output } = await ok(lab.muster(`up ${stack}.yaml -y`, env));
    return { output, folder: lab.home("desk", RESULTS, stack, (await lab.status(`${stack}.yaml`)).run.id) };
  };
  const down = (stack, env = {}) => ok(lab.muster(`down ${stack}.yaml -y`, env));

  it("come home with a Mac's rsync, which also mounts and publishes", async () => {
    await lab.write("desk", { "mac/rsync": fs.readFileSync(`${FIXTURES}/mac-rsync.py`), "mounted/note": "mounted" });
    const script = "cp ~/to/note model.pt; head -c 3000000 /dev/urandom | tee ~/sent >$MUSTER_OUTPUT_DIR/big";
    await write(
      "onmac",
      script,
      {},
      { provider: { head_ip: "node1" }, file_mounts: { "~/to/": "mounted/" }, rsync_exclude: ["*.log"] },
    );
    const muster = (verb) =>
      ok(lab.shell("desk", `PATH=~/mac:$PATH timeout 120 ${lab.checkout}/bin/muster ${verb} onmac.yaml -y`));
    await muster("up");
    await muster("down");
    const home = await lab.ask("desk", `cd ${RESULTS}/onmac/*/node1; cat w-0/model.pt; echo; cksum <output/big`);
    assert.equal(home, `mounted\n${await lab.ask("node1", "cksum <sent")}`);
    assert.match(lab.read("desk", "mac-rsync.log"), /-az[^]*-rlptc[^]*--files-from/);
  });

  it("are pulled from a running job, by rule or by path, with progress, and a broken copy is resumed", async () => {
    await write(
      "live",
      "echo 1 >m.json; echo 2 >other; head -c 30000000 /dev/urandom >big; touch ~/wrote; exec sleep 86400",
      { wait: false, collect: ["*.json"] },
    );
    const { folder } = await up("live");
    await eventually(() => lab.ask("node1", "test -e wrote"));
    await ok(lab.muster("pull live.yaml"));
    assert.deepEqual(contentsOf(`${folder}/node1`), { "w-0/m.json": "1" });
    assert.match((await exits(1, lab.muster("pull live.yaml nothing.json"))).output, /"nothing.json" matches nothing/);
    await exits(2, lab.muster("pull live.yaml /etc"));

    await lab.ask("node1", "sudo tc qdisc add dev eth0 root tbf rate 24mbit burst 64kb latency 50ms");
    const command = `setsid -w bash -c 'echo $$ >terminal; exec ${lab.checkout}/bin/muster pull -s live big' &>said`;
    const pulling = lab.shell("desk", command);
    await eventually(() =>
      assert.match(lab.read("desk", "said"), /Copying results: (1[5-9]|2\d)\.\d MiB of 28\.6 MiB, 0 of \d file/),
    );
    await lab.ask("desk", "pkill -INT -s $(cat terminal)");
    await pulling;
    await lab.ask("node1", "sudo tc qdisc del dev eth0 root");
    assert.deepEqual(namesIn(`${folder}/node1`), ["w-0/m.json"], "the results hold no part of a file");

    const sent = async () => Number(await lab.ask("node1", "awk '/eth0/ {print $10}' /proc/net/dev"));
    const before = await sent();
    await ok(lab.muster("pull -s live big"));
    assert.ok((await sent()) - before < 20e6, "it was copied from its start");
    assert.equal(
      await lab.ask("desk", `cksum <${RESULTS}/live/*/node1/w-0/big`),
      await lab.ask("node1", "cksum <.muster/live/*/*/runs/*/*/tree/big"),
    );
    assert.equal((await lab.status("live.yaml")).run.state, "running");

    const atTerminal = (answer) =>
      lab.shell(
        "desk",
        `while echo ${answer}; do sleep 1; done | TERM=screen script -qec '${lab.checkout}/bin/muster down live.yaml' /dev/null`,
      );
    const { output } = await exits(1, atTerminal("n"));
    assert.match(
      output,
      /discards 1 file \(2 bytes\).*\s+2 bytes +other on node1.*\s+The ranks are running.*\s+To keep them.*\s+\S*Go ahead/,
    );
    assert.equal((await lab.status("live.yaml")).run.state, "running");
    await ok(atTerminal("y"));
    assert.equal(await lab.ask("node1", "find . -name .muster"), "");
  });

  it("of a run that a fourth pushes out are copied by the patterns of then, and what those leave out is said", async () => {
    const runs = [];
    for (const name of ["ckpt", "checkpoints", "third"]) {
      await write(
        "edit",
        `mkdir ${name}; trap 'echo last >${name}/1; exit' TERM; echo x >junk; touch ~/${name}; sleep 86400 & wait`,
        { wait: false, collect: [`${name}/`] },
      );
      runs.push(await up("edit"));
      await eventually(() => lab.ask("node1", `test -e ${name}`));
    }
    await write("edit", "echo 1 >fourth", { collect: ["fourth"] });
    const announcement = /This discards 1 file \(2 bytes\).*\n +2 bytes +junk on node1/;
    assert.match((await ok(lab.muster("preview edit.yaml"))).output, announcement);
    assert.match((await up("edit")).output, announcement);
    assert.deepEqual(
      [
        runs.filter(({ output }) => /discards/.test(output)),
        await lab.ask("node1", "ls .muster/edit/*/*/runs | wc -l"),
      ],
      [[], "3"],
    );
    await down("edit");
    assert.deepEqual(contentsOf(`${runs[0].folder}/node1`), { "w-0/ckpt/1": "last" });
  });

  it("stay on an owned host past the limit, in a folder that down names, and come from a VM whatever their size", async () => {
    const cloud = await new Cloud(lab, ["cloud1"]).open();
    const vm = {
      count: 1,
      InstanceType: "c5.large",
      KeyName: "key",
      ssh_user: "lab",
      ssh_private_key: "~/.ssh/id_ed25519",
      skip_default_setup: true,
    };
    await write(
      "limit",
      "head -c 2000000 /dev/zero >big; echo 1 >small",
      { collect_limit: "1MiB" },
      {
        available_node_types: { w: worker, v: { ...worker, compatible_ips: ["@vm:0"] } },
        aws_nodes: { ssh_allow: ["192.0.2.1"], vm },
        provider: { head_ip: "node1" },
        // It runs after the ranks' results have been copied.
        head_teardown_commands: ["echo late >$(echo ~/.muster/limit/*/*/output)/late"],
      },
    );
    try {
      const { folder, output } = await up("limit");
      assert.match(output, /node1 keeps .* past run.collect_limit, 1.0 MiB/);
      const [, kept] = /^node1 keeps outputs \([12]\.\d MiB\) in \/home\/lab\/(.*)$/m.exec(
        (await down("limit")).output,
      );
      assert.deepEqual(contentsOf(`${folder}/vm+0`), {
        "v-0/big": "2000000 bytes",
        "v-0/small": "1",
      });
      assert.deepEqual(contentsOf(`${folder}/node1`), { "w-0/small": "1", "output/late": "late" });
      assert.equal(await lab.ask("node1", `cat ${kept}/runs/*/w-0/tree/big | wc -c; find . -name .muster`), "2000000");
      assert.deepEqual([...cloud.resources.keys()], []);
    } finally {
      await cloud.close();
    }
  });

  it("include what a container's user wrote for itself alone, and each run's files in the container's home", async () => {
    await startDocker(lab, "node2");
    const boxed = { ...worker, compatible_ips: ["node2"], docker: { image: `${IMAGE}:1` } };
    const script = `umask 077; mkdir -p own ~/out; echo 1 >own/model.pt; echo 2 >$MUSTER_OUTPUT_DIR/c.pt
      echo token >~/.netrc; echo 3 >/tmp/scratch; echo $MUSTER_RUN_ID >~/out/model.pt`;
    await write("box", script, {}, { available_node_types: { w: boxed } });
    const first = await up("box");
    const lingering = `${script}; trap 'echo 4 >~/last; exit' TERM; touch begun; sleep 86400 & wait`;
    await write("box", lingering, { wait: false }, { available_node_types: { w: boxed } });
    const { folder } = await up("box");
    await eventually(() => ok(lab.muster("exec box.yaml -- ls begun")));
    await down("box");
    assert.deepEqual(
      [first.folder, folder].map((run) => contentsOf(`${run}/node2/w-0.elsewhere/home/ray`)),
      [{ "out/model.pt": basename(first.folder) }, { last: "4", "out/model.pt": basename(folder) }],
    );
    assert.deepEqual(fs.readdirSync(`${folder}/node2/w-0.elsewhere`), ["home"]);
    assert.deepEqual(
      [contentsOf(`${folder}/node2`)["w-0/own/model.pt"], contentsOf(`${folder}/node2/output`)],
      ["1", { "c.pt": "2" }],
    );
    assert.equal(await lab.ask("node2", "find . -name '.muster' -o -name muster-kept"), "");
  });

  it("are pulled from a joiner while it runs", async () => {
    const token = "0123456789abcdef0123456789abcdef";
    const cluster = {
      controller: { host: "desk", path: "~", join: { discovery: true, token, min_rank_start: 1, target_ranks: 1 } },
      workers: [],
    };
    await write(
      "joined",
      "echo 1 >model.pt; echo 2 >other; touch ~/joined; exec sleep 86400",
      { wait: false },
      { cluster, available_node_types: undefined },
    );
    const joiner = lab.shell("node2", `${lab.checkout}/bin/muster join desk --devices cpu:1`, { MUSTER_TOKEN: token });
    const { folder } = await up("joined");
    await eventually(() => lab.ask("node2", "test -e joined"));
    await ok(lab.muster("pull joined.yaml model.pt"));
    assert.deepEqual(contentsOf(`${folder}/node2`), { "joined/model.pt": "1" });
    await down("joined");
    await joiner;
    assert.deepEqual(namesIn(`${folder}/node2`), ["joined/model.pt", "joined/other"]);
    assert.equal(await lab.ask("node2", "find . -name '.muster' -o -name muster-kept"), "");
  });
});

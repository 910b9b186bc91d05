// What speed follows from, as counts. The times are the benchmark's.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { describeInLab } from "../support/lab";
import { eventually, ok } from "../support/process";

// It notes each ssh to node2, each verb that is asked of it, and whether the scripts were sent.
const NOTING_SSH = `#!/bin/bash
[[ " $* " == *" node2 "* && $* != *"-O exit"* ]] || exec /usr/bin/ssh "$@"
[[ ! $muster_route ]] || { echo rsync >>~/calls; exec /usr/bin/ssh "$@"; }
exec /usr/bin/ssh "$@" < <(exec tee >(exec grep --line-buffered -aoP 'perform \\K\\w+(?=\\) </dev)|=\\$\\(\\Khead(?= -c \\d{5})' >>~/calls))`;

describeInLab("what an operation costs each host", 6, (lab) => {
  const muster = (args) => ok(lab.shell("desk", `PATH=~/noting:$PATH ${lab.checkout}/bin/muster ${args}`));
  beforeEach(() =>
    lab.write("desk", { "noting/ssh": NOTING_SSH, "payload/note": "mounted", "job/go": "#!/bin/sh\nexec sleep 86400" }),
  );

  async function callsOf(args) {
    await lab.write("desk", { calls: "" });
    await muster(args);
    // The daemon asks in its own time.
    return lab
      .read("desk", "calls")
      .split("\n")
      .filter((verb) => verb && verb !== "report")
      .join(" ")
      .replaceAll("head", "kit");
  }

  const hooks = (count) => `
provider: {head_ip: node1}
available_node_types:
  plain: {num_workers: ${count - 1}, compatible_ips: [node2, node3, node4, node5, node6], worker_env_commands: ["export A=b"]}
file_mounts: {~/to/: payload/}
initialization_commands: ["true"]
setup_commands: ["true"]`;

  it("is these calls for a node, and the scripts are sent once", async () => {
    await lab.write("desk", { "node.yaml": hooks(2) });
    assert.equal(await callsOf("up node.yaml -y"), "kit claim node_init rsync node_start");
    assert.equal(await callsOf("up node.yaml -y"), "look");
    assert.equal(await callsOf("down node.yaml -y"), "node_down release");
  });

  it("is these calls for a run", async () => {
    const file =
      "available_node_types: {w: {num_workers: 2, compatible_ips: [node1, node2], local_devices: {cpu: 1}}}\npublish: {source: job, bin: go}";
    await lab.write("desk", { "run.yaml": file });
    assert.equal(await callsOf("up run.yaml -y"), "kit claim probe seed_source rsync build hello reach_board start");
    await lab.ask("desk", "echo >>job/go");
    assert.equal(
      await callsOf("up run.yaml -y"),
      "look probe rsync build stop_runs inventory rsync hello reach_board start",
    );
    assert.equal(await callsOf("down run.yaml -y"), "stop_runs inventory rsync release");
  });

  it("is this many programs and processes for an edit of one file on one host", async () => {
    const run = `${lab.checkout}/bin/muster run -H node2 --devices cpu:1 -- true`;
    const lastPid = async () => Number(await lab.ask("node2", "cat /proc/sys/kernel/ns_last_pid"));
    async function countEdit() {
      await eventually(async () => assert.deepEqual(await lab.processes("desk", /daemon/), []));
      const before = await lastPid();
      // The daemon, which outlives the command, is waited for and counted too.
      await lab.ask(
        "desk",
        `cd job; echo >>go; strace -fqq --seccomp-bpf -e trace=execve -e status=successful -o ~/trace ${run}`,
      );
      const programs = [...lab.read("desk", "trace").matchAll(/execve\("[^"]*\/([^/"]+)"/g)].map(([, name]) => name);
      return {
        ssh: programs.filter((name) => name === "ssh").length,
        programs: programs.length,
        processes: (await lastPid()) - before,
      };
    }
    await lab.ask("desk", `cd job; ${run} && ${run}`);
    // A busy machine adds polls, so one edit within the counts is enough.
    await eventually(async () => {
      const counts = await countEdit();
      assert.ok(counts.ssh <= 7 && counts.programs <= 49 && counts.processes <= 210, JSON.stringify(counts));
    }, 200);
  });

  it("is the scripts once more after an upgrade", async () => {
    await lab.write("desk", { "old.yaml": hooks(2) });
    await muster("up old.yaml -y");
    await lab.ask("node2", "sed -i '1s/=./=x/' .muster/old/*/*/kit.sh");
    assert.equal(await callsOf("up old.yaml -y"), "kit look kit claim");
    assert.equal(await callsOf("up old.yaml -y"), "look");
    await muster("down old.yaml -y");
  });

  it("is at most 6 KiB of state", async () => {
    const sizes = [];
    for (const count of [2, 6]) {
      await lab.write("desk", { "size.yaml": hooks(count) });
      await muster("up size.yaml -y");
      // An older engine indents it.
      sizes.push(
        JSON.stringify(
          JSON.parse(
            fs.readFileSync(lab.home("desk", ".local/share/muster/state/.pulumi/stacks/muster/size.json"), "utf8"),
          ),
        ).length,
      );
    }
    await muster("down size.yaml -y");
    assert.ok((sizes[1] - sizes[0]) / 4 <= 6 * 1024, `${(sizes[1] - sizes[0]) / 4} bytes`);
  });
});

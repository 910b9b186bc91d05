import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";

describeInLab("Ctrl-C", 1, (lab) => {
  const STATE = ".local/share/muster/state/.pulumi";
  const CTRL_C = "kill -INT -- -$(cat terminal)";
  const ENDLESS = "touch ~/begun; sleep 1000";
  const file = (setup, build) => `
available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}
setup_commands: ["${setup}"]
publish: {source: job, bin: go, args: ["\${LR}"], build: "[ $(hostname) = desk ] || { ${build}; }"}
sweep: {grid: {LR: [1]}}`;

  /** Gives what the command printed, which must end long before the host does. */
  async function interrupt(command, how, sign = "begun") {
    const going = lab.shell(
      "desk",
      `LR=1 setsid -w bash -c 'echo $$ >terminal; exec ${lab.checkout}/bin/muster ${command} -y' &>said`,
    );
    await eventually(() => lab.ask("node1", `rm ${sign}`), 120);
    await lab.ask("desk", how);
    await exits(1, going);
    return lab.read("desk", "said");
  }

  beforeEach(() => lab.write("desk", { "job/go": "#!/bin/sh\nexec sleep 86400" }));

  it("lets Pulumi save the state of a sweep's point, as a kill does too", async () => {
    await lab.write("desk", { "slow.yaml": file(ENDLESS, "true") });
    for (const how of [CTRL_C, "kill -TERM $(cat terminal)"]) {
      assert.match(await interrupt("sweep slow.yaml", how), /Interrupted\. Points that are up go on/);
      assert.equal(await lab.ask("desk", `find ${STATE}/locks -name '*.json'`), "");
      assert.doesNotMatch(lab.read("desk", `${STATE}/stacks/muster/slow-p0.json`), /pending_operations/);
    }
    await ok(lab.muster("sweep slow.yaml --down"));
    assert.deepEqual(await lab.processes("node1", /sleep 1000/), []);
  });

  it("does not wait for a setup command or a build, and the next up takes over from what it left", async () => {
    const fixed = "until [ -e ~/woken ]; do sleep 0.3; done; rm ~/woken";
    for (const [endless, next] of [
      [file(ENDLESS, "true"), file(fixed, "true")],
      [file("true", ENDLESS), file("true", fixed)],
    ]) {
      await lab.write("desk", { "job.yaml": endless });
      assert.match(await interrupt("up job.yaml", CTRL_C), /Interrupted\. What had started still runs/);
      await lab.write("desk", { "job.yaml": next });
      // The step that was left is slow to learn that its command has been stopped, as on a busy host.
      const left = await lab.ask(
        "node1",
        `for pid in $(pgrep -f '^bash --norc -p -s'); do grep -qsz ^SSH_CONNECTION= /proc/$pid/environ && kill -STOP $pid && echo $pid; done | xargs`,
      );
      const steps = await lab.ask("node1", "cut -d@ -f1 .muster/job/*/*/{nodes/*/starter,builder} | xargs");
      const waking = lab.ask(
        "node1",
        `while pgrep -fx 'sleep 1000'; do sleep 0.1; done; sleep 2; kill -CONT ${left}; while kill -0 ${steps}; do sleep 0.1; done; touch woken`,
      );
      assert.notEqual(left, "");
      await Promise.all([waking, ok(lab.muster("up job.yaml -y", { LR: "1" }))]);
      await eventually(async () => assert.equal((await lab.processes("node1", /^sleep 86400/)).length, 1));
    }
    await ok(lab.muster("down job.yaml -y"));
    assert.deepEqual(await lab.processes("node1", /sleep/), []);
  });

  inLong(it)("leaves a container's setup command for the next up to stop, and not to wait out", async () => {
    const boxed = (hook) => `
available_node_types: {w: {compatible_ips: [node1]}}
docker: {image: "${IMAGE}:1", run_options: ["-v ~/marks:/marks"], run_setup_commands: ["${hook}"]}`;
    await startDocker(lab, "node1");
    await lab.ask("node1", "mkdir -m 777 marks");
    await lab.write("desk", {
      "boxed.yaml": boxed("trap ': >/marks/stopped' TERM; touch /marks/begun; sleep 1000"),
    });
    await interrupt("up boxed.yaml", CTRL_C, "marks/begun");
    // Removing the container would kill the command with no TERM.
    await lab.write("desk", { "boxed.yaml": boxed("test -e /marks/stopped") });
    await ok(lab.muster("up boxed.yaml -y"));
    await ok(lab.muster("down boxed.yaml -y"));
  });
});

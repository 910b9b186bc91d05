// Two things at once, and time.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { A100, installGpus } from "../support/gpus";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { Troupe } from "../support/recovery";
import { scenario } from "../support/scenario";

// Whatever the login starts sees the date that ~/clock gives it.
const STEPPABLE_CLOCK = `export LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1) FAKETIME_TIMESTAMP_FILE=~/clock
export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1`;

describeInLab("a run that may be recovered", 3, (lab) => {
  const troupe = new Troupe(lab);
  const RECOVERS = { on_lost_host: "recover", unreachable_timeout: 10 };
  const beats = () => readFileSync(`${lab.shared}/beats`, "utf8").split("\n").length;
  const goesOn = async () => {
    const before = beats();
    await eventually(() => assert.ok(beats() > before + 80));
  };

  /** An up in a terminal of its own, which is left at its question. */
  async function askedUp(args) {
    const typed = `${lab.checkout}/bin/muster up c.yaml ${args}; echo "ended with $?"`;
    await lab.ask(
      "desk",
      `rm -f keys screen; mkfifo keys; setsid -f script -qfec '${typed}' screen 0<>keys &>/dev/null`,
    );
    const shows = (pattern) => eventually(() => assert.match(lab.read("desk", "screen"), pattern), 120);
    await shows(/Go ahead/);
    return { shows, agree: () => lab.ask("desk", "echo y >keys") };
  }

  scenario("keeps its GPUs and its course, whatever else goes on", (stage) => {
    let question;

    stage("up", async () => {
      for (const host of ["node1", "node2", "node3"]) {
        await installGpus(lab, host, [A100]);
        await lab.ask(
          host,
          `echo +0 >clock; { cat <<'END'; cat .bashrc; } >new; mv new .bashrc\n${STEPPABLE_CLOCK}\nEND`,
        );
      }
      await troupe.write({ ...RECOVERS, stall_timeout: 800 }, { local_devices: { gpu: 1 } });
      await lab.write("desk", {
        "rival.yaml":
          "available_node_types: {w: {compatible_ips: [node1], local_devices: {gpu: 1}}}\npublish: {source: job, command: sleep 1000}",
      });
      await troupe.up();
    });

    stage("a step of the hosts' clocks changes nothing", async () => {
      for (const host of ["node1", "node2"]) await lab.ask(host, "echo +900 >clock");
      await troupe.tell(0, "echo $EPOCHSECONDS >~/date");
      await eventually(() => assert.ok(Number(lab.read("node1", "date")) > Date.now() / 1000 + 800));
      await goesOn();
      await troupe.runsOn(["node1", "node2"], 0, 5);
      for (const host of ["node1", "node2"]) await lab.ask(host, "echo +0 >clock");
      // Their dates say nothing of who ran when.
      await goesOn();
      writeFileSync(`${lab.shared}/beats`, "");
    });

    stage("a hold that a cleaner removes is renewed", async () => {
      await lab.ask("node1", "rmdir /tmp/muster-gpu,*");
      await eventually(() => lab.ask("node1", "ls -d /tmp/muster-gpu,*"));
      assert.match((await exits(1, lab.muster("up rival.yaml -y"))).output, /GPU 0 is held by stack c /);
    });

    stage("a daemon is not taken for the process that has its pid by now", async () => {
      const { pid } = (await troupe.status()).daemon;
      const other = await lab.ask("desk", `kill -KILL ${pid}; (exec -a dbus-daemon sleep 1000) &>/dev/null & echo $!`);
      await lab.ask(
        "desk",
        `sed -i 's/"process":"${pid}-/"process":"${other}-/' .muster/c/.controller/*/run-state.json`,
      );
      assert.match(await lab.ask("desk", "cat .muster/c/.controller/*/run-state.json"), new RegExp(`"${other}-`));
      assert.ok(![pid, Number(other), null].includes((await troupe.status()).daemon.pid));
      await lab.ask("desk", `kill ${other}`);
    });

    stage(
      "it is recovered while an up is left at its question, and ahead of a job that waits for its GPUs",
      async () => {
        await ok(lab.muster("up rival.yaml -y --queue"));
        question = await askedUp("-- --epochs 30");
        await lab.control("cut", "node2");
        await troupe.runsOn(["node1", "node3"], 1);
        assert.equal((await lab.status("rival.yaml")).run.state, "queued");
        troupe.assertNoOverlap();
        await ok(lab.muster("stop rival.yaml"));
        await lab.control("heal", "node2");
        await troupe.isClean("node2");
      },
    );

    stage("a late yes is asked for again if the changes differ, and the run has its own arguments", async () => {
      await ok(lab.muster("preview c.yaml"));
      await lab.ask("desk", "echo >>job/go");
      await question.agree();
      await question.shows(/Something has changed[^]*source and arguments changed[^]*Go ahead/);
      await question.agree();
      await question.shows(/ended with 0/);
      assert.equal((await lab.processes("node1", /go .* --epochs 30$/)).length > 0, true);
    });

    stage("once it has failed for good, its GPUs are free", async () => {
      await troupe.tell(0, "exit 3");
      await troupe.says(/has failed/);
      await eventually(async () =>
        assert.equal(await lab.ask("node1", "find /tmp -maxdepth 1 -name 'muster-gpu*'"), ""),
      );
      await troupe.says(/Its results are in/);
    });
  });

  it("stops on a host that is cut off, if the spare shares its disk", async () => {
    await troupe.write(RECOVERS, { num_workers: 1, path: lab.shared });
    await troupe.up();
    await lab.control("cut", "node1");
    await troupe.runsOn(["node2"], 1);
    await goesOn();
    troupe.assertNoOverlap();
  });
});

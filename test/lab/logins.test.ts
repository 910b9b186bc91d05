import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { eventually, exits, FIXTURES, ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";

describeInLab("a host that wants a key and a password", 1, (lab) => {
  const muster = (args) => musterIn(lab, "job", args);
  /** Types the password whenever it is asked for, and counts how often that is. */
  async function atTerminal(line) {
    const { stdout } = await ok(lab.shell("desk", `cd job && python3 ~/at-terminal.py open-sesame ${line}`));
    return { said: stdout, asked: stdout.match(/password:/g)?.length ?? 0 };
  }

  scenario("is reached through a connection that a person has opened", (stage) => {
    stage("without one, it says what to do", async () => {
      await lab.write("desk", {
        "at-terminal.py": readFileSync(`${FIXTURES}/at-terminal.py`),
        "job/go": "#!/bin/bash\necho going; until [[ -e ~/end ]]; do sleep 0.3; done; echo 1 >result",
      });
      await lab.ask(
        "node1",
        `echo lab:open-sesame | sudo chpasswd && sudo sed -i '1i AuthenticationMethods publickey,password\\nPasswordAuthentication yes' /etc/ssh/sshd_config &&
         sudo kill -HUP $(</run/sshd.pid)`,
      );
      await eventually(() =>
        exits(255, lab.shell("desk", "ssh -oBatchMode=yes -oStrictHostKeyChecking=accept-new node1 true")),
      );
      assert.match(
        (await exits(1, muster("run -H node1 -- echo hello"))).output,
        /without a login. Type this command at a terminal/,
      );
    });

    stage("the user's own is used, and stays open", async () => {
      await lab.ask(
        "desk",
        "printf '%s\\n' 'Host node1' 'ControlMaster auto' 'ControlPath ~/.ssh/%C' 'ControlPersist yes' >>.ssh/config",
      );
      assert.equal((await atTerminal("ssh node1 true")).asked, 1);
      assert.equal((await ok(muster("run -H node1 -- echo hello"))).stdout, "hello\n");
      await ok(muster("down -y"));
      assert.equal(await lab.ask("desk", "ssh -oBatchMode=yes node1 'find . -name .muster'"), "");
      await lab.ask("desk", "ssh -O exit node1 && sed -i /Control/d .ssh/config");
    });

    stage("a terminal is asked once, for every stack", async () => {
      assert.equal((await atTerminal(`${lab.checkout}/bin/muster run -d -H node1 -- ./go`)).asked, 1);
      const second = await atTerminal(`${lab.checkout}/bin/muster run -s other -H node1 -- echo hello`);
      assert.deepEqual([second.asked, /hello/.test(second.said)], [0, true]);
    });

    stage("the daemon waits for a login, and goes on after the next command has made one", async () => {
      await lab.ask("desk", "ssh -S /tmp/muster-$UID/login-* -O exit node1");
      await eventually(async () =>
        assert.match(
          (await ok(muster("status -s job"))).stdout,
          /The daemon needs a login to node1.*node1 +needs a login/s,
        ),
      );
      await lab.ask("node1", "touch end");
      assert.equal((await atTerminal(`${lab.checkout}/bin/muster runs -s job`)).asked, 1);
      await eventually(() => lab.ask("desk", "cat .local/share/muster/results/job/*/node1/*/result"));
    });
  });
});

describeInLab("--path", 1, (lab) => {
  const run = (args) => musterIn(lab, "job", `run -H node1 ${args}`);

  scenario("takes the host's own variables", (stage) => {
    stage("as a terminal there has them, and --save keeps them", async () => {
      await lab.write("desk", { "job/t": "" });
      await lab.write("node1", {
        ".bashrc": `case $- in *i*) ;; *) return ;; esac\nexport SCRATCH='${lab.shared}/my scratch'`,
      });
      const { stdout } = await ok(run("--path '$SCRATCH/${USER}' --save -- pwd"));
      assert.ok(stdout.startsWith(`${lab.shared}/my scratch/lab/.muster/job/`), stdout);
      assert.equal(await lab.ask("node1", "ls -A | grep -c muster; :"), "0");
      await lab.ask("node1", "rm .bashrc");
      assert.match((await ok(musterIn(lab, "job", "exec -- pwd"))).stdout, /my scratch\/lab/);
      await ok(musterIn(lab, "job", "up -y --rerun"));
      await ok(musterIn(lab, "job", "down -y"));
      assert.equal(await lab.ask("node1", `find ${lab.shared} -name .muster`), "");
    });

    stage("one that is not set is named", async () => {
      assert.match(
        (await exits(1, run("--path '$SCRATCH' -- pwd"))).output,
        /has \$SCRATCH, which a login on node1 does not set/,
      );
      assert.match((await exits(2, run("--path $SCRATCH -- pwd"))).output, /in single quotes/);
    });

    stage("a disk that is too small is named before the copy", async () => {
      await lab.ask("node1", "mkdir small && sudo mount -t tmpfs -o size=8m,uid=$UID tmpfs small");
      await lab.ask("desk", "head -c 6M /dev/urandom >job/data");
      assert.match(
        (await exits(1, run("--path small -- pwd"))).output,
        /node1 has 7.\d MiB free in small, and the source needs 12.*--path/,
      );
      assert.equal(await lab.ask("node1", "find small -name data"), "");
    });
  });
});

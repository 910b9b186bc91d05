import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { Canary } from "../support/canary";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { Troupe } from "../support/recovery";
import { scenario } from "../support/scenario";

describeInLab("a secret", 3, (lab) => {
  const troupe = new Troupe(lab);
  let canary: Canary;
  beforeEach(() => (canary = new Canary(lab)));

  scenario("is in no file and on no command line, through an up, a kill and a recovery", (stage) => {
    const unseen = (title: string, work: () => Promise<unknown>) =>
      stage(title, async () => {
        await canary.watchDuring(work);
        assert.deepEqual([...canary.sightings], []);
      });
    // Each place shows that it was given the value, by its hash.
    const noting = (name) => `printf %s \${TOKEN} | sha256sum >~/${name}; echo ${name} has \${TOKEN}`;
    const hasNoted = (host, name) =>
      assert.equal(lab.read(host, name), `${createHash("sha256").update(canary.value).digest("hex")}  -\n`);

    stage("the watch finds one that is planted", async () => {
      const planted = new Canary(lab);
      const script = `echo $V >/tmp/plain; printf $V | od -An -tx1 | tr -d ' \\n' >hex; echo x$V | base64 >/dev/shm/base64
        echo $V >gone; exec 3<gone; rm gone; (exec -a holder sh -c 'sleep 100000; :' $V) &>/dev/null & echo $!`;
      const { stdout: pid } = await ok(lab.shell("node2", script, { V: planted.value }));
      await eventually(() => {
        planted.sample();
        assert.deepEqual([...planted.sightings].sort(), [
          "node2: the command line of holder",
          "node2:/dev/shm/base64",
          "node2:/home/lab/gone (deleted)",
          "node2:/home/lab/hex",
          "node2:/tmp/plain",
        ]);
      });
      await lab.ask("node2", `pkill -P ${pid.trim()}`);
    });

    unseen("an up whose command and engine are killed", async () => {
      const hold = `until [ $(hostname) = desk -o -e ${lab.shared}/go-on ]; do touch ${lab.shared}/held; sleep 0.2; done`;
      const command = `${noting("command")} >/dev/null; KEY=\${TOKEN} ./go ${lab.shared}`;
      await troupe.write(
        { on_lost_host: "recover", unreachable_timeout: "5s" },
        { worker_setup_commands: [noting("hook")] },
        { env: { GIVEN: "${TOKEN}" }, publish: { source: "job", build: `${noting("build")}; ${hold}`, command } },
      );
      lab.env = { TOKEN: canary.value };
      const killed = lab.muster("up c.yaml -y");
      await eventually(() => fs.accessSync(`${lab.shared}/held`), 180);
      const pids = (await lab.processes("desk", /(muster|pulumi) up /)).map((line) => parseInt(line));
      assert.equal(pids.length, 2);
      await lab.ask("desk", `kill -KILL ${pids.join(" ")}`);
      await exits(137, killed);
    });

    unseen("the next up, and a command on a host", async () => {
      fs.writeFileSync(`${lab.shared}/go-on`, "");
      await troupe.up();
      await ok(lab.muster(`exec c.yaml --on node2 -- sh -c 'printf %s "$GIVEN" | sha256sum >~/exec'`));
      hasNoted("node2", "exec");
    });

    unseen("a recovery, which has the value from the state", async () => {
      lab.env = {};
      await lab.control("cut", "node1");
      await eventually(() => fs.accessSync(lab.home("node3", "command")), 240);
      await troupe.runsOn(["node3", "node2"], 1);
      await troupe.tell(0, 'printf %s "$GIVEN" | sha256sum >~/env');
      await eventually(() => ["hook", "build", "command", "env"].forEach((name) => hasNoted("node3", name)));
    });

    unseen("a rank that is killed, of which its shell tells", async () => {
      await lab.control("heal", "node1");
      await troupe.tell(0, "kill -KILL $$");
      await eventually(async () => assert.match((await lab.muster("logs c.yaml --rank 0")).stdout, /Killed/));
    });

    unseen("down", () => ok(lab.muster("down c.yaml -y")));
  });
});

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { makeController } from "../support/recovery";
import { contentsOf } from "../support/results";
import { scenario } from "../support/scenario";

const FILE = `available_node_types:
  w: {compatible_ips: [node2], local_devices: {cpu: 1}}
env: {TOKEN: "\${TOKEN}"}
file_mounts: {~/data: ../data/}
publish: {source: ., command: bash go.sh, args: ["\${SEED}"]}
run: {results: out}`;

describeInLab("--via", 2, (lab) => {
  const muster = (args) => lab.shell("desk", `cd repo; ${lab.checkout}/bin/muster ${args}`, { TOKEN: "canary-value" });

  scenario("makes another machine the controller, and leaves the commands as they are", (stage) => {
    stage("doctor finds that muster is missing there, and then that its logins are", async () => {
      await lab.write("desk", {
        "repo/cluster.yaml": FILE,
        "repo/go.sh":
          'echo "args $* with $(ls -A | xargs) and $(cat ~/data/x), ${#TOKEN}"; echo 1 >model; exec sleep 1000',
        "repo/.gitignore": "ignored\nout",
        "repo/ignored": "",
        "data/x": "mounted",
      });
      assert.match((await exits(1, muster("doctor --via node1 --set SEED=1"))).stdout, /node1 +muster +FAIL/);
      assert.match((await exits(1, muster("up -y --via node1 --set SEED=1"))).output, /node1 has no muster/);
      await makeController(lab, "node1", []);
      assert.match(
        (await exits(1, muster("doctor --via node1 --set SEED=1"))).stdout,
        /node2 +reach +FAIL[^]*on node1, with a key of its own/,
      );
      await lab.ask("node2", `echo '${lab.read("node1", ".ssh/id_ed25519.pub")}' >>.ssh/authorized_keys`);
      await ok(muster("doctor --via node1 --set SEED=1"));
      assert.equal(await lab.ask("node1", "ls -A .local/share/muster/via"), "");
    });

    stage("up takes the file, the source, the mounts and the values, and no key", async () => {
      assert.match((await exits(2, muster("up -y --via node1"))).output, /cluster.yaml:5: .*SEED/);
      await ok(muster("up -y --via node1 --set SEED=3 -- 'a b'"));
      await eventually(async () =>
        assert.match(
          (await ok(muster("logs"))).stdout,
          /args 3 a b with .fdl-run.yml .gitignore .muster-command .muster-run.json go.sh and mounted, 12/,
        ),
      );
      const key = lab.read("desk", ".ssh/id_ed25519").split("\n")[3];
      assert.equal((await lab.shell("node1", `grep -rlF -e canary-value -e '${key}' .`)).stdout, "");
      assert.equal(await lab.ask("desk", "find . -name .muster"), "");
    });

    stage("the stack remembers it", async () => {
      assert.equal(JSON.parse((await ok(muster("status --json"))).stdout).run.state, "running");
      assert.equal((await ok(muster("exec -- printenv TOKEN"))).stdout, "canary-value\n");
      assert.match((await ok(muster("ls"))).stdout, /cluster +via node1/);
      await ok(muster("preview --exit-code --set SEED=3 -- 'a b'"));
      await exits(4, muster("wait --timeout 1"));
      await ok(muster("report -o ~/page.html"));
      assert.match(lab.read("desk", "page.html"), /node2/);
      assert.match(
        (await exits(2, muster("up -y --via localhost --set SEED=3"))).output,
        /is up with node1 as its controller/,
      );
      await ok(muster("pull"));
      assert.ok(
        Object.keys(contentsOf(lab.home("desk", "repo/out/cluster"))).some((name) => name.endsWith("node2/w-0/model")),
      );
    });

    stage("pull keeps an edit, and puts the run's next version beside it", async () => {
      await lab.ask("desk", "for f in repo/out/cluster/*/node2/w-0/model; do echo mine >$f; done");
      await exits(255, muster("exec -- sh -c 'echo 22 >model; exit 255'"));
      assert.match((await ok(muster("pull"))).output, /w-0\/model has been changed here.* as model\.2\./);
      assert.equal(await lab.ask("desk", "cat repo/out/cluster/*/node2/w-0/model*"), "mine\n22");
    });

    stage("it takes over no stack of the controller's own", async () => {
      await lab.write("node1", { "own.yaml": "available_node_types: {w: {compatible_ips: [localhost]}}" });
      await lab.ask("node1", `${lab.checkout}/bin/muster up own.yaml -y`);
      assert.match((await muster("up -y --via node1 --stack own --set SEED=1")).output, /has a stack own of its own/);
      await lab.ask("node1", `${lab.checkout}/bin/muster down own.yaml -y`);
    });

    stage("down leaves only the results, and run takes it too", async () => {
      await ok(muster("down -y"));
      for (const host of ["node1", "node2"])
        assert.equal(await lab.ask(host, "find . -name .muster -o -path '*/via/*' -name go.sh"), "");
      await lab.ask("desk", "rm -r repo/out");
      await ok(muster("pull"));
      assert.ok(existsSync(lab.home("desk", "repo/out/cluster")));
      const { stdout, output } = await exits(255, muster("run --via node1 -H node2 -- sh -c 'hostname; exit 255'"));
      assert.deepEqual([stdout, /connection/.test(output)], ["node2\n", false]);
    });

    stage("a run there goes beside one that is going, and no other machine gets its stack", async () => {
      await ok(muster("run -d -H node2 -- sleep 1001"));
      const { stdout, output } = await ok(muster("run -- hostname"));
      assert.equal(stdout, "node1\n", output);
      assert.match((await ok(muster("down -y"))).output, /Still up from this folder: repo\./);
      assert.equal((await lab.processes("node2", /^sleep 1001/)).length, 1);
      await ok(muster("down -y"));
      const elsewhere = `mkdir other; cd other; XDG_DATA_HOME=~/another ${lab.checkout}/bin/muster`;
      assert.match(
        (await exits(2, lab.shell("desk", `${elsewhere} run --via node1 --stack repo -- true`))).output,
        /Stack repo belongs to the project in desk:\/home\/lab\/repo\./,
      );
    });
  });
});

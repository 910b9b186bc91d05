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
      assert.equal((await exits(3, muster("run --via node1 -H node2 -- sh -c 'hostname; exit 3'"))).stdout, "node2\n");
      assert.equal((await ok(muster("run -- hostname"))).stdout, "node1\n");
      await ok(muster("down -y"));
    });
  });
});

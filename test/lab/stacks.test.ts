import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Manifest } from "../../library";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, filesUnder, ok } from "../support/process";
import { RECORDER, seenBy } from "../support/recorder";
import { scenario } from "../support/scenario";

describeInLab("two stacks on hosts that share a folder", 3, (lab) => {
  const file = (hosts) => `
available_node_types:
  trainer: {num_workers: ${hosts.length}, compatible_ips: [${hosts}], local_devices: {cpu: 1}, path: ${lab.shared}}
env: {ACT: scatter}
publish: {source: src, bin: rank.sh}
`;
  const everywhere = async (pattern = /./) =>
    (await Promise.all(["node1", "node2", "node3"].map((host) => lab.processes(host, pattern)))).flat();
  // For each rank: itself, its four children, and the process that holds its session.
  const steady = /rank\.sh|sleep \d{6}/;
  let neighbours;

  scenario("come and go apart", (stage) => {
    stage("run side by side with no port or path chosen by hand", async () => {
      await lab.write("desk", { ...RECORDER, "both.yaml": file(["node1", "node2", "node3"]) });
      await lab.ask("node1", `echo mine >${lab.shared}/thesis.tex; setsid sleep 100001 &>/dev/null &`);
      await ok(lab.muster("up both.yaml --stack b -y"));
      neighbours = await eventually(async () => {
        const lines = await everywhere(steady);
        assert.equal(lines.length, 19);
        return lines;
      });
      await lab.ask("desk", `cp -r ${lab.checkout} ~/checkout`);
      await ok(lab.shell("desk", "checkout/bin/muster up both.yaml --stack a -y"));

      const ports = [];
      for (const stack of ["a", "b"]) {
        const { run, ranks } = await lab.status(`both.yaml --stack ${stack}`);
        assert.equal(run.state, "running");
        ports.push((await seenBy(lab, run.id, ranks[0])).env.MASTER_PORT);
      }
      assert.notEqual(ports[0], ports[1]);
    });

    stage("releases a host that leaves the file", async () => {
      await lab.write("desk", { "both.yaml": file(["node1", "node2"]) });
      const { output } = await ok(lab.shell("desk", "checkout/bin/muster up both.yaml --stack a -yv"));
      assert.ok(changes(output).includes("delete node3-claim"));
      assert.equal(
        await lab.ask("node1", `cd ${lab.shared}/.muster && echo */*`),
        "a/node1 a/node2 b/node1 b/node2 b/node3",
      );
      assert.equal((await lab.processes("node3", steady)).length, 6);
    });

    stage("sees no change from a checkout that has moved", async () => {
      await lab.ask("desk", "mkdir elsewhere && mv checkout src both.yaml elsewhere/");
      await ok(
        lab.shell(
          "desk",
          "cd / && ~/elsewhere/checkout/bin/muster preview ~/elsewhere/both.yaml --stack a --exit-code",
        ),
      );
    });

    stage("destroys one, grandchildren included, and leaves the other and the user's own", async () => {
      // Nor does it need its work folder, or node2's copy of the scripts.
      await lab.ask("desk", `rm -rf elsewhere/checkout .muster/a ${lab.shared}/.muster/a/node2/*/kit.sh`);
      await ok(lab.muster("down elsewhere/both.yaml --stack a -y"));
      assert.deepEqual(await everywhere(steady), neighbours);
      assert.equal((await lab.status("both.yaml --stack b")).run.state, "running");

      await ok(lab.muster("down both.yaml --stack b -y"));
      assert.deepEqual(
        (await everywhere()).map((line) => line.replace(/^\d+ /, "")),
        ["sleep 100001"],
      );
      assert.equal(await lab.ask("node1", `ls -A ${lab.shared}`), "thesis.tex");
      await eventually(async () => assert.deepEqual(await lab.processes("desk"), []), 5);
    });
  });
});

describeInLab("remote sources and other gates", 2, (lab) => {
  const file = (publish) => `
available_node_types:
  trainer: {num_workers: 2, compatible_ips: [node1, desk], local_devices: {cpu: 1}}
publish: {${publish}}
run: {wait: true}
`;
  const treesOn = (host) =>
    filesUnder(lab.home(host, ".muster"))
      .filter((name) => name.endsWith("/.fdl-run.yml"))
      .map((name) => name.replace(/\/[^/]*$/, ""));
  const printed = async () => (await ok(lab.muster("logs job.yaml"))).stdout;

  it("pulls rsync:// without what is ignored, and gates on the first worker", async () => {
    await lab.write("node2", {
      "my code/make.sh":
        "#!/bin/sh\nhostname >>~/built\n[ $(hostname) = node1 ] || [ -e ~/capable ] || exit 1\nprintf '#!/bin/sh\\necho * .e*' >out; chmod +x out",
      "my code/.gitignore": "data/\n*.csv\n!keep.csv",
      ...{ "my code/data/big": "", "my code/drop.csv": "", "my code/keep.csv": "", "my code/.env": "KEY=1" },
    });
    const source = 'source: "rsync://lab@node2:22:/home/lab/my code", build: ./make.sh, bin: out';
    await lab.write("desk", { "job.yaml": file(source) });
    assert.match((await exits(1, lab.muster("up job.yaml -y"))).output, /The build on the controller failed/);

    await lab.write("desk", { "job.yaml": file(`${source}, build_on: worker`), capable: "" });
    await ok(lab.muster("up job.yaml -y"));
    assert.equal(await printed(), "[node1:0] keep.csv make.sh out .e*\n[desk:1] keep.csv make.sh out .e*\n");
    assert.equal(lab.read("node1", "built"), "node1\n", "the gate's build serves that worker");
    assert.equal(await lab.ask("desk", "find .muster -name big"), "");
    assert.equal(lab.logins("desk"), 0, "a host that is this machine needs no sshd");
  });

  it("records a git ref's commit, publishes again when it moves, and records a skipped gate", async () => {
    const commit = (word) =>
      lab.ask(
        "node2",
        `git init -qb main repo; cd repo; mkdir -p sub; printf '#!/bin/sh\\necho ${word}' >sub/go; chmod +x sub/go
        git add -A; git -c user.name=test -c user.email=test@localhost commit -qm ${word}; git rev-parse HEAD`,
      );
    await lab.write("desk", {
      "job.yaml": file('source: "git+ssh://node2/home/lab/repo#main", cwd: sub, build: false, bin: go'),
    });
    for (const word of ["one", "two"]) {
      const id = await commit(word);
      assert.match((await ok(lab.muster("up job.yaml -y"))).output, /nothing has built this tree/);
      assert.equal(await printed(), `[node1:0] ${word}\n[desk:1] ${word}\n`);
      const { run } = await lab.status("job.yaml");
      const tree = treesOn("node1").find((name) => name.includes(run.id));
      assert.deepEqual([Manifest.read(tree).built, Manifest.read(tree).cwd], [false, "sub"]);
      assert.equal(JSON.parse(readFileSync(`${tree}/.muster-run.json`, "utf8")).commit, id);
    }
    await ok(lab.muster("down job.yaml -y"));
  });
});

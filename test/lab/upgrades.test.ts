import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { Manifest } from "../../library";
import { networkState } from "../support/cloud";
import { describeInLab, type Lab } from "../support/lab";
import { changes, eventually, filesUnder, ok } from "../support/process";
import { restore } from "../upgrades/restore";
import { JOIN_TOKEN, MACHINES, readJson, STORED, VARIABLES } from "../upgrades/stored";

const OWNED = ["desk", "node1", "node2"];
const RESULTS = ".local/share/muster/results";

/** Each test has a lab of its own, with the stored stack in it. It must leave the owned machines as it found them. */
function withStored(name, title, test: (lab: Lab, muster, cloud) => Promise<unknown>) {
  describeInLab(`the stored stack "${name}"`, [2, 2], (lab) => {
    it(title, async () => {
      const network = () => Promise.all(["node1", "node2"].map((host) => networkState(lab, host)));
      const untouched = await network();
      const cloud = await restore(lab, name);
      await test(lab, (args) => ok(lab.muster(args, VARIABLES)), cloud).finally(() => cloud.close());
      assert.deepEqual([...cloud.resources.keys()], []);
      for (const machine of OWNED) {
        await eventually(async () => assert.deepEqual(await lab.processes(machine, /^(?!ssh: )/), [], machine), 10);
        assert.ok(!existsSync(lab.home(machine, ".muster")), machine);
      }
      assert.deepEqual(await network(), untouched);
    });
  });
}

/** The last line of each collected file of this name. */
function collected(lab: Lab, name) {
  const files = filesUnder(lab.home("desk", RESULTS)).filter((file) => path.basename(file) === name);
  return files.map((file) => readFileSync(file, "utf8").trim().split("\n").at(-1)).sort();
}

/** All that a stored stack gains. */
const NEW_RULE = "cluster-gcp-default-rest";
const BOTH_RANKS = ["rank 0 of the stored run", "rank 1 of the stored run"];

for (const name of ["owned", "rented"]) {
  withStored(name, "opens, is previewed with nothing replaced or deleted, and goes down", async (lab, muster) => {
    const [work] = filesUnder(lab.home("desk", ".muster")).filter((file) => /\/tree\/\.fdl-run\.yml$/.test(file));
    const { run } = JSON.parse((await muster("status c.yaml --json")).stdout);
    assert.deepEqual([run.id, run.state], [Manifest.read(path.dirname(work)).run, "succeeded"]);
    assert.match((await muster("logs c.yaml")).stdout, /rank 1 of the stored run/);
    const { output } = await muster("preview c.yaml -v");
    assert.match(output, /\d+ unchanged/);
    assert.doesNotMatch(output, / to (replace|delete)|-(publish|build|launch) update/);
    assert.deepEqual(
      [...new Set(output.match(/\S+(?= create\s)/g))].filter((word) => word !== "to"),
      name === "rented" ? [NEW_RULE] : [],
    );
    await muster("down c.yaml -y");
  });
}

for (const [name, count] of Object.entries({ running: 2, ray: 9 })) {
  withStored(name, "keeps its processes and VMs through an unchanged up", async (lab, muster, cloud) => {
    const hosts = Object.keys(readJson(STORED, name, "links.json")).filter((each) => each !== MACHINES[0]);
    const vital = async () =>
      (await Promise.all(hosts.map((host) => lab.processes(host, /^(sleep 100009|\S+\/raylet |ssh .* hold )/)))).flat();
    const before = await eventually(async () => {
      const found = await vital();
      assert.equal(found.length, count);
      return found;
    });
    const { output } = await muster("up c.yaml -yv");
    assert.deepEqual(
      changes(output).filter((change) => !change.startsWith("update ")),
      [],
    );
    // GCP's VM is given this lab's public key, in place.
    assert.deepEqual([await vital(), cloud.news().filter((event) => event !== "update spot+0")], [before, []]);
    const { run, nodes, tunnels } = await lab.status("c.yaml");
    assert.deepEqual([run.state, [...nodes, ...tunnels].filter(({ state }) => state !== "up")], ["running", []]);
    await muster("down c.yaml -y");
    assert.deepEqual([collected(lab, "model.pt"), collected(lab, "checkpoint.pt")], [BOTH_RANKS, BOTH_RANKS]);
  });

  withStored(name, "goes down with no up before it", async (lab, muster) => {
    await muster("down c.yaml -y");
    assert.deepEqual([...collected(lab, "rank-0.log"), ...collected(lab, "rank-1.log")], BOTH_RANKS);
    assert.deepEqual([collected(lab, "model.pt"), collected(lab, "checkpoint.pt")], [BOTH_RANKS, BOTH_RANKS]);
  });
}

withStored("running", "has the results of a host that its first up gives up", async (lab, muster) => {
  await lab.ask("desk", "sed -i 's/num_workers: 2/num_workers: 1/; s/, node2//' c.yaml");
  await muster("up c.yaml -y");
  assert.ok(!existsSync(lab.home("node2", ".muster")));
  assert.deepEqual(collected(lab, "model.pt"), BOTH_RANKS);
  await muster("down c.yaml -y");
});

withStored("joiner", "has the results in its joiner's folder sent, and its run not repeated", async (lab, muster) => {
  await muster("up c.yaml -y");
  await ok(lab.shell("node1", `${lab.checkout}/bin/muster join desk --devices cpu:1`, JOIN_TOKEN));
  assert.deepEqual([collected(lab, "model.pt"), lab.read("node1", "starts")], [[BOTH_RANKS[0]], "started\n"]);
  assert.equal((await lab.status("c.yaml")).run.state, "succeeded");
  await muster("down c.yaml -y");
});

withStored("sweep", "is resumed with no point repeated", async (lab, muster) => {
  await lab.ask("node1", "printf '1\\n2\\n' >starts; touch finish");
  const points = JSON.parse((await muster("sweep c.yaml --json")).stdout);
  assert.deepEqual(
    [points.map(({ metrics }) => metrics.loss), lab.read("node1", "starts")],
    [[0.1, 0.2, 0.3], "1\n2\n3\n"],
  );
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { previewUnderMocks } from "../support/mocks";
import { ROOT } from "../support/process";
import { STORED, STORED_UP, VARIABLES } from "../upgrades/stored";

const FILE = `
available_node_types: {t: {num_workers: 3, compatible_ips: [a, b], local_devices: {cpu: 8}}}
env: {KEY: "\${KEY}"}
publish: {source: src, bin: go}
run: {wait: true}`;

const short = (urn) => urn.replaceAll("muster:index:", "").replace("command:local:", "");

describe("the resource graph", () => {
  let resources, commands;
  before(async () => {
    resources = await previewUnderMocks(FILE, { KEY: "canary-value" });
    commands = [...resources.values()].filter(({ type }) => type === "command:local:Command");
  });

  // Users' stacks hold these. A rename needs an alias.
  it("has these names, none of them for a rank", () => {
    assert.deepEqual([...resources.keys()].map(short), [
      "Cluster::cluster",
      "Cluster$Controller::cluster",
      "Controller$Command::cluster-ledger",
      "Controller$Command::cluster-a-claim",
      "Controller$Command::cluster-b-claim",
      "Cluster$Command::cluster-a-probe",
      "Cluster$Command::cluster-b-probe",
      "Cluster$Manifest::cluster",
      "Manifest$Command::cluster-publish",
      "Cluster$Run::cluster",
      "Run$Command::cluster-a-build",
      "Run$Command::cluster-b-build",
      "Run$Command::cluster-launch",
      "Run$Command::cluster-wait",
    ]);
  });

  it("names nodes by type, index and host, under Head and Worker", async () => {
    const declared = await previewUnderMocks(readFileSync(`${ROOT}/examples/ray/cluster.yaml`, "utf8"));
    assert.deepEqual([...declared.keys()].filter((urn) => /Head|Worker/.test(urn)).map(short), [
      "Cluster$Head::cluster",
      "Head$Command::cluster-head",
      "Cluster$Worker::cluster-simulate",
      "Worker$Command::cluster-simulate-0@node2",
      "Worker$Command::cluster-simulate-1@node3",
      "Cluster$Worker::cluster-analyse",
      "Worker$Command::cluster-analyse-0@node1",
      "Head$Command::cluster-joined",
    ]);
  });

  // Two are not as a first up of their file leaves them, and `muster run` has written the third's.
  for (const name of STORED_UP.filter((each) => !["recovered", "queued", "python"].includes(each))) {
    it(`has the resources that the stored stack "${name}" lists`, async () => {
      const read = (file) => readFileSync(`${STORED}/${name}/${file}`, "utf8");
      const ownTypeAndName = (urns) =>
        urns
          .map((urn) => urn.replace(/.*\$|^urn:.*?::.*?::/, ""))
          .filter((urn) => !/::default|:Stack::/.test(urn))
          .sort();
      const file = read("desk/c.yaml").replace("machine_type:", "use_os_login: true, ssh_user: lab, machine_type:");
      const declared = await previewUnderMocks(file, { ...VARIABLES, LR: "1" }, { "job/go": "" });
      // A stored stack gains this rule at its next up.
      const asThen = [...declared.keys()].filter((urn) => !urn.endsWith("-gcp-default-rest"));
      assert.deepEqual(ownTypeAndName(asThen), ownTypeAndName(read("resources.txt").trim().split("\n")));
    });
  }

  it("gives every Command the options that are safe under the official plugin", () => {
    for (const { name, props, opts } of commands) {
      assert.deepEqual(
        [props.create, props.dir, props.addPreviousOutputInEnv, opts.deleteBeforeReplace !== name.endsWith("claim")],
        ["apply", undefined, false, true],
      );
    }
  });

  it("keeps what a variable brought in out of everything but secret stdin", async () => {
    const secret = [];
    for (const { name, props } of commands) if (await props.stdin.isSecret) secret.push(name.replace("cluster-", ""));
    assert.deepEqual(secret, ["publish", "a-build", "b-build", "launch", "wait"]);
    assert.equal(commands.at(-2).props.environment.muster_env, '["KEY=${KEY}"]');
  });
});

import assert from "node:assert/strict";
import { INSTANCE_TYPES, storedMachine } from "../../store/stored-machine";
import { choiceBehind, choicesOf, describeChoice, launchKey } from "../../plan/machines";
import { moneyWarnings } from "../../plan/money";
import { reasonIn } from "../../plan/refusals";
import { load } from "../support/files";

const aws = (keys) => `aws_nodes:\n  w: {KeyName: k, count: 1, ${keys}}\n`;
const gcp = (keys, section = "") => `gcp_nodes:\n  project: p\n  ${section}\n  w: {count: 1, ${keys}}\n`;
const machineOf = (text) => [...load(text).machines.values()][0];

describe("the choices of a type of VM", () => {
  it("are each type in each zone, first as spot and then on demand", () => {
    const machine = machineOf(gcp("machine_type: [a-1, b-1, a-1], spot: preferred", "zone: [us-east1-b, us-west1-a]"));
    assert.deepEqual(
      choicesOf(machine).map(describeChoice),
      ["as spot", "on demand"].flatMap((market) =>
        ["a-1", "b-1"].flatMap((size) => ["us-east1-b", "us-west1-a"].map((zone) => `${size} ${market} in ${zone}`)),
      ),
    );
  });

  const stays = (before, after) => {
    const old = machineOf(before);
    return choiceBehind(machineOf(after), launchKey(old, choicesOf(old)[0])) !== undefined;
  };

  it("keep a VM while its own is among them, however that is spelt", () => {
    for (const [before, after] of [
      [aws("InstanceType: c5.large"), aws("InstanceType: [m5.large, c5.large], spot: preferred")],
      [
        aws("InstanceType: c5.large, InstanceMarketOptions: {MarketType: spot}"),
        aws("InstanceType: c5.large, spot: true"),
      ],
      [aws("InstanceType: c5.large, spot: true"), aws("InstanceType: [c5.large], spot: preferred")],
      [gcp("machine_type: a-1"), gcp("machine_type: [b-1, a-1], zone: [us-east1-b, us-central1-a]")],
      [gcp("machine_type: a-1, zone: us-east1-b"), gcp("machine_type: a-1", "zone: [us-west1-a, us-east1-b]")],
    ])
      assert.ok(stays(before, after), after);
  });

  it("do not keep one whose type, zone or market has gone", () => {
    for (const [before, after] of [
      [aws("InstanceType: c5.large"), aws("InstanceType: [m5.large]")],
      [aws("InstanceType: c5.large"), aws("InstanceType: c5.large, spot: true")],
      [aws("InstanceType: c5.large, spot: preferred"), aws("InstanceType: c5.large")],
      [gcp("machine_type: a-1"), gcp("machine_type: a-1, zone: [us-east1-b]")],
    ])
      assert.ok(!stays(before, after), after);
  });
});

describe("a provider's error", () => {
  for (const [error, kind] of [
    ["StatusCode: 500, api error InsufficientInstanceCapacity: none", "capacity"],
    ["api error SpotMaxPriceTooLow: too low", "capacity"],
    ["The zone 'z' does not have enough\n  resources available", "capacity"],
    ["api error MaxSpotInstanceCountExceeded: too many", "quota"],
    ["Quota 'NVIDIA_L4_GPUS' exceeded.  Limit: 0.0", "quota"],
    ["api error Unsupported: (p5.48xlarge) is not supported in your requested Availability Zone", "offer"],
    ["api error Unsupported: The requested configuration is currently not supported.", "offer"],
    ["Error 403: Required 'compute.disks.create' permission for 'x'", "permission"],
    ["api error InvalidKeyPair.NotFound: no such key", undefined],
  ])
    it(`${JSON.stringify(error)} is ${kind ?? "no refusal"}`, () => assert.equal(reasonIn(error)?.kind, kind));
});

describe("warnings about money", () => {
  const warnings = (text) => {
    const model = load(text);
    return moneyWarnings(model, [...model.machines.values()])
      .map(({ message, fix }) => `${message}: ${fix}`)
      .join();
  };

  it("name a type that nothing will end", () => {
    const job =
      'available_node_types: {t: {compatible_ips: ["@w:0"], local_devices: {cpu: 1}}}\npublish: {source: ., bin: x}\n';
    assert.match(warnings(aws("InstanceType: c5.large") + job), /^nothing will ever end the VMs of aws_nodes.w/);
    assert.equal(warnings(aws("InstanceType: c5.large") + job + "run: {on_end: down}"), "");
    assert.equal(warnings(aws("InstanceType: c5.large, max_lifetime: 1h")), "");
    assert.equal(warnings(gcp("machine_type: e2-small, scheduling: {max_run_duration: {seconds: 600}}")), "");
  });

  it("name GPUs that will have no driver", () => {
    const lacks = (file, keys) => /has no driver/.test(warnings(file(keys)));
    assert.ok(lacks(aws, "InstanceType: [c5.large, g6e.xlarge]"));
    // The image that it advises has no default login.
    assert.match(warnings(aws("InstanceType: g5.xlarge")), /write ssh_user: ubuntu, and set ImageId/);
    assert.ok(lacks(gcp, "machine_type: g2-standard-4, image: projects/debian-cloud/global/images/family/debian-12"));
    assert.ok(
      lacks(gcp, "machine_type: n1-standard-4, guest_accelerators: [{accelerator_type: t4, accelerator_count: 1}]"),
    );
    assert.ok(!lacks(aws, "InstanceType: g5.xlarge, setup_commands: [sudo apt-get install -y nvidia-driver-580]"));
    assert.ok(!lacks(gcp, "machine_type: g2-standard-4, image: projects/ours/global/images/trainer"));
    assert.ok(!lacks(gcp, "machine_type: g1-small"));
  });
});

describe("a GCP VM that has been imported", () => {
  it("is known by its network tag while its labels are encrypted", () => {
    const outputs = {
      labels: {},
      effectiveLabels: { ciphertext: "x" },
      tags: ["web", "muster-0a1b"],
      networkInterfaces: [],
    };
    assert.equal(storedMachine(INSTANCE_TYPES.gcp, outputs).stackId, "0a1b");
    assert.equal(storedMachine(INSTANCE_TYPES.gcp, { ...outputs, tags: ["web"] }), undefined);
  });
});

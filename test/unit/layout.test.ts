import assert from "node:assert/strict";
import fc from "fast-check";
import { InputError } from "../../config/problems";
import { layOut } from "../../plan/layout";
import { treeOwners } from "../../plan/shared-trees";
import { assertEachMatches, planOf, problemsOf, SEEDED } from "../support/files";

const gpus = (count) => [
  "nvidia-exit 0",
  ...Array.from({ length: count }, (_, i) => `nvidia ${i}, GPU-${i}abc, H100, 1 MiB`),
];
const link = (name, cidr, network) => [
  `address 2: ${name} inet ${cidr}`,
  `route ${network} dev ${name} scope link src ${cidr.split("/")[0]}`,
];

function members(types, probes: Record<string, string[]>) {
  const text = `available_node_types:\n${types.map((type, i) => `  t${i}: {${type}}`).join("\n")}`;
  const replies = Object.entries(probes).map(([host, lines]): [string, string] => [
    host,
    [...lines, `machine ${host}`].join("\n"),
  ]);
  return layOut(planOf(text).rankWorkers, new Map(replies)).members;
}
const onA = (devices) => `compatible_ips: [a], local_devices: ${devices}`;

describe("sharing out devices", () => {
  it("serves lists, then counts, then deals the rest evenly", () => {
    const got = members([onA("all"), onA("{gpu: 2}"), onA("[0, 5]"), onA("all")], { a: gpus(7) });
    assert.deepEqual(
      got.map(({ devices }) => devices),
      [[3, 4], [1, 2], [0, 5], [6]],
    );
    assert.deepEqual(
      got.map(({ firstRank }) => firstRank),
      [0, 2, 4, 6],
    );
  });

  it("sees through two names for one machine", () => {
    const same = [...gpus(2), "machine same"];
    const got = members([onA("{gpu: 1}"), "compatible_ips: [b], local_devices: all"], { a: same, b: same });
    assert.deepEqual(
      got.map(({ devices }) => devices),
      [[0], [1]],
    );
  });

  it("keeps to a mask that the login sets, in its order", () => {
    assert.deepEqual(
      members([onA("all")], { a: [...gpus(4), "mask - CUDA_VISIBLE_DEVICES=3,GPU-1a"] })[0].devices,
      [3, 1],
    );
  });

  const unfit: [string[], RegExp][] = [
    [["nvidia-exit 0", "nvidia Welcome to the cluster", "nvidia 0, GPU-0, H100, 1 MiB"], /not a working GPU: Welcome/],
    [["nvidia-exit 0", "nvidia [N/A], [N/A], [N/A], [N/A]"], /not a working GPU: \[N\/A\]/],
    [["nvidia-exit 0", "nvidia 0, GPU-0, [GPU requires reset], 1 MiB"], /not a working GPU/],
    [["nvidia-exit absent", "amd 0"], /found 0 GPUs: nvidia-smi is not on the login's PATH/],
    [[...gpus(2), "mask - CUDA_VISIBLE_DEVICES="], /mask hides all 2/],
    [[...gpus(2), "amd 1"], /2 NVIDIA and 1 AMD GPUs \| .*arch/],
  ];
  for (const [probe, pattern] of unfit) {
    it(`refuses ${pattern.source}`, () =>
      assertEachMatches(
        problemsOf(() => members([onA("all")], { a: probe })),
        [pattern],
      ));
  }

  it("never gives a GPU to two workers, or one that is not there", () => {
    const wish = fc.oneof(
      fc.constant("all"),
      fc.record({ gpu: fc.integer({ min: 1, max: 3 }) }),
      fc.uniqueArray(fc.nat(8), { minLength: 1, maxLength: 2 }),
    );
    let granted = 0;
    const property = fc.property(fc.array(wish, { minLength: 1, maxLength: 4 }), fc.nat(9), (wishes, count) => {
      try {
        const given = members(
          wishes.map((devices) => onA(JSON.stringify(devices))),
          { a: gpus(count) },
        ).flatMap(({ devices }) => devices);
        assert.ok(
          new Set(given).size === given.length &&
            given.every((device) => device < count) &&
            given.length >= wishes.length,
        );
        granted++;
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
    });
    fc.assert(property, SEEDED);
    assert.ok(granted > 40);
  });
});

describe("choosing GPUs, from lines as nvidia-smi prints them", () => {
  const host = (cards, ...more) => ({
    a: ["nvidia-exit 0", ...cards.map((card, index) => `nvidia ${index}, GPU-${index}f, ${card} MiB`), ...more],
  });
  const chosen = (devices, probes) => members([onA(devices)], probes)[0].devices;
  const A100S = Array(4).fill("NVIDIA A100-SXM4-40GB, 40960");

  it("takes a model by whole words", () => {
    const names = [
      "NVIDIA RTX A4000",
      "NVIDIA A40",
      "NVIDIA A100-SXM4-40GB",
      "NVIDIA A10G",
      "NVIDIA A10",
      "NVIDIA L40S",
      "NVIDIA L4",
    ];
    const probes = host(names.map((name) => `${name}, 16376`));
    const found = ["A40", "a100", "A10", "L4", "rtx a4000", "A100-SXM4"].flatMap((model) =>
      chosen(`{gpu: 1, model: ${model}}`, probes),
    );
    assert.deepEqual(found, [1, 2, 4, 6, 0, 2]);
  });

  it("counts a card as the size that it is sold with", () => {
    for (const [card, sold] of [
      ["NVIDIA L4, 23034", 24],
      ["Tesla T4, 15109", 16],
      ["NVIDIA A40, 46068", 48],
      ["NVIDIA GeForce RTX 2080 Ti, 11264", 11],
      ["NVIDIA H100 80GB HBM3, 81559", 80],
    ] as const) {
      assert.deepEqual(chosen(`{gpu: 1, memory: ${sold}GiB}`, host([card])), [0]);
      assert.throws(() => chosen(`{gpu: 1, memory: ${sold + 1}GiB}`, host([card])), /of that model and memory/);
    }
  });

  it("passes over one in MIG mode, unless it is listed", () => {
    const probes = host(A100S.slice(2), "nvidia-mig GPU-0f, Enabled");
    assert.deepEqual(
      ["{gpu: 1}", "auto", "[0]"].map((devices) => chosen(devices, probes)),
      [[1], [1], [0]],
    );
    assert.throws(() => chosen("auto", host(A100S.slice(3), "nvidia-mig GPU-0f, Enabled")), /MIG mode is on for GPU 0/);
  });

  it("passes over one that a program uses, and not one that has a desktop", () => {
    const using = (program, used, cards = A100S.slice(2)) =>
      host(cards, `nvidia-program GPU-0f, 2211, ${program}`, `nvidia-use GPU-0f, ${used} MiB, 0 %`);
    for (const service of ["/usr/libexec/gnome-remote-desktop-daemon", "nvidia-cuda-mps-server", "/usr/lib/xorg/Xorg"])
      assert.deepEqual(chosen("{gpu: 2}", using(service, 420)), [0, 1]);
    for (const program of [
      using("python", 300),
      using("/usr/libexec/platform-python", 300),
      using("/usr/lib/x/solver", 40100),
    ])
      assert.deepEqual(
        ["auto", "all"].map((devices) => chosen(devices, program)),
        [[1], [0, 1]],
      );
    assert.deepEqual(chosen("auto", using("/usr/lib/xorg/Xorg", 1500)), [0, 1]);
    assert.throws(() => chosen("auto", using("python", 40100, A100S.slice(3))), /GPU 0 is used by python/);
  });
});

describe("finding rank 0", () => {
  const cpu = (host, more = "") => `compatible_ips: [${host}], local_devices: {cpu: 1}, ${more}`;
  const docker = link("docker0", "172.17.0.1/16", "172.17.0.0/16");
  const a = [...docker, ...link("eno1", "10.0.0.1/24", "10.0.0.0/24"), ...link("ib0", "10.9.0.1/24", "10.9.0.0/24")];
  const b = [
    ...docker,
    ...link("eth1", "10.0.0.2/24", "10.0.0.0/24"),
    ...link("ibp5", "10.9.0.2/24", "10.9.0.0/24"),
    "route default via 10.0.0.254 dev eth1",
  ];
  const links = (types, probes) => members(types, probes).map(({ link }) => `${link.name} ${link.address}`);

  it("uses loopback on one machine", () =>
    assert.deepEqual(links([cpu("a"), cpu("a")], { a }), Array(2).fill("lo 127.0.0.1")));

  it("passes over an address that both hosts have", () =>
    assert.deepEqual(links([cpu("a"), cpu("b")], { a, b }), ["eno1 10.0.0.1", "eth1 10.0.0.2"]));

  it("prefers the address that ssh dialled, and a named interface to that", () => {
    assert.deepEqual(links([cpu("a"), cpu("b")], { a: [...a, "dialled 10.9.0.1"], b }), [
      "ib0 10.9.0.1",
      "ibp5 10.9.0.2",
    ]);
    assert.deepEqual(links([cpu("a", "nccl_socket_ifname: ib"), cpu("b")], { a: [...a, "dialled 10.0.0.1"], b }), [
      "ib0 10.9.0.1",
      "ibp5 10.9.0.2",
    ]);
  });

  it("follows a VPN's own routing table", () => {
    const vpn = (own, peer) => [`address 5: vpn0 inet ${own}/32`, `route ${peer} dev vpn0 table 52`];
    const probes = {
      a: [...a, ...vpn("100.64.0.1", "100.64.0.2"), "dialled 100.64.0.1"],
      b: [...b, ...vpn("100.64.0.2", "100.64.0.1")],
    };
    assert.deepEqual(links([cpu("a"), cpu("b")], probes), ["vpn0 100.64.0.1", "vpn0 100.64.0.2"]);
  });

  it("refuses a name that matches nothing, and hosts with no route", () => {
    assertEachMatches(
      problemsOf(() => links([cpu("a"), cpu("b", "nccl_socket_ifname: eth0")], { a, b })),
      [/no interface matches eth0; it has docker0 .*eth1 \(10.0.0.2\)/],
    );
    assertEachMatches(
      problemsOf(() => links([cpu("a"), cpu("b")], { a, b: docker })),
      [/have no route to it/],
    );
  });
});

describe("a tree that workers share", () => {
  const on = (hosts, more = "") =>
    `{num_workers: ${hosts.length}, compatible_ips: [${hosts}], local_devices: {cpu: 1}, ${more}}`;
  const ownersOf = (types, probes) => {
    const text = `available_node_types:\n${types.map((type, i) => `  t${i}: ${type}`).join("\n")}`;
    const owners = treeOwners(planOf(text).rankWorkers, new Map(Object.entries(probes)), ({ group }) => group.env.A);
    return [...owners].map(([sharer, owner]) => `${sharer.host} in ${owner.host}'s`);
  };
  const [nfs, otherDisk, otherSystem] = ["disk 0 token 1 9", "disk 0 another 1 9", "disk 0 token 2 9"];

  it("is the first's of each disk", () =>
    assert.deepEqual(
      ownersOf([on(["a", "b", "c", "d", "e"])], { a: nfs, b: otherDisk, c: nfs, d: otherDisk, e: nfs }),
      ["c in a's", "e in a's", "d in b's"],
    ));

  it("takes hosts that have said so, with one system and one model of GPU", () => {
    const gpu = (model) => `${nfs}\nnvidia 0, GPU-${model}, ${model}, 80 MiB`;
    for (const [a, b] of [
      ["", ""],
      [nfs, otherSystem],
      [gpu("H100"), gpu("A40")],
    ])
      assert.deepEqual(ownersOf([on(["a", "b"])], { a, b }), []);
    assert.deepEqual(ownersOf([on(["a", "b"])], { a: gpu("A40"), b: `${gpu("A40")}\nnvidia 1, GPU-1, A40, 80 MiB` }), [
      "b in a's",
    ]);
  });

  it("has a host's second worker too, unless no other host shares it", () => {
    const types = [on(["a", "b"]), on(["a"])];
    assert.deepEqual(ownersOf(types, { a: nfs, b: nfs }), ["b in a's", "a in a's"]);
    assert.deepEqual(ownersOf(types, { a: nfs, b: otherDisk }), []);
  });

  it("takes one build, whatever the node type", () => {
    assert.deepEqual(ownersOf([on(["a"]), on(["b"])], { a: nfs, b: nfs }), ["b in a's"]);
    assert.deepEqual(ownersOf([on(["a"]), on(["b"], "env: {A: b}")], { a: nfs, b: nfs }), []);
  });
});

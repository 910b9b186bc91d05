import assert from "node:assert/strict";
import fc from "fast-check";
import { planCluster } from "../../plan/plan";
import { assertPortsFit } from "../../plan/tunnels";
import { hubFacts, portsWiring } from "../../plan/wiring";
import { load, planOf, problemsOf, SEEDED } from "../support/files";

const aws = (keys = "", count = 2) =>
  `aws_nodes:\n  w: {KeyName: k, InstanceType: c5.large, count: ${count}, ${keys}}\n`;
const gcp = (keys = "") => `gcp_nodes:\n  project: p\n  g: {machine_type: e2-small, count: 1, ${keys}}\n`;
const HEAD = "provider: {head_ip: h}\nworker_start_ray_commands: [ray start]\n";
const workers = (hosts, keys = "", count = hosts.length) =>
  `available_node_types:\n  t: {num_workers: ${count}, compatible_ips: ${JSON.stringify(hosts)}, ${keys}}\n`;
const RANKS = "local_devices: {cpu: 1}";

describe("cloud sections and tunnels in a file", () => {
  const refused: [string, RegExp][] = [
    [aws("KernelId: aki-1"), /^2: aws_nodes.w.KernelId is not a known key .* cannot express it/],
    [aws("Placement: {Affinity: host}"), /Placement.Affinity is not a known key/],
    [aws("blockdevicemappings: []"), /did you mean BlockDeviceMappings\?/],
    [aws("MetadataOptions: {HttpTokens: optional}"), /HttpTokens cannot be "optional".*IMDSv2/],
    [aws("NetworkInterfaces: [{}, {}]"), /NetworkInterfaces lists several/],
    [aws("TagSpecifications: [{ResourceType: instance, Tags: [{Key: muster-id}]}]"), /Key is reserved/],
    [aws("max_lifetime: 12"), /max_lifetime cannot be "12" \| write a time .* with its unit/],
    [aws("max_lifetime: 1h, InstanceInitiatedShutdownBehavior: stop"), /cannot go with max_lifetime/],
    [aws("spot: maybe"), /spot cannot be "maybe".*true, false or preferred/],
    [aws().replace("c5.large", "[]"), /InstanceType .*a list of up to 32/],
    [aws().replace("c5.large", "[c5.large, large]"), /InstanceType.*an EC2 instance type/],
    [aws("spot: false, InstanceMarketOptions: {MarketType: spot}"), /spot contradicts InstanceMarketOptions/],
    [aws("spot: preferred, DisableApiTermination: true"), /DisableApiTermination is refused by EC2 for a spot/],
    [gcp("zone: [us-east1-b, us-west1-a]") + "  subnetwork: s", /has zones in several regions/],
    [gcp("zone: [us-east1-b, us-east1-c], disks: [{source: d}]"), /source is in one zone/],
    [gcp("spot: preferred, scheduling: {preemptible: true}"), /cannot go with spot: preferred/],
    [aws("", 1e9), /count cannot be/],
    [aws() + "  regoin: us-east-1", /^3: aws_nodes.regoin is not a known key \| did you mean region\?/],
    [aws() + "  ssh_allow: [10.0.0.1/8]", /ssh_allow\[0\] cannot be "10.0.0.1\/8"/],
    [aws() + gcp().replace(" g:", " w:"), /aws_nodes.w is also a type of gcp_nodes/],
    [gcp("deletion_protection: true"), /deletion_protection is not a known key .* keep destroy from ending/],
    [gcp("disks: [{boot: true, disk_encryption_key: {}}]"), /disks\[0\].disk_encryption_key is not a known key/],
    [gcp("disks: [{source: d, auto_delete: true}]"), /auto_delete cannot be expressed/],
    [gcp("min_cpu_platform: a, minCpuPlatform: b"), /minCpuPlatform is also set on line 3/],
    [gcp("spot: true, scheduling: {on_host_maintenance: MIGRATE}"), /cannot go with a spot VM/],
    [gcp("labels: {Team: x}"), /labels.Team is not a label that GCP takes/],
    [gcp().replace("  project: p\n", ""), /gcp_nodes.project is missing/],
    [
      aws() + 'auth: {overrides: {"@w:2": {ssh_user: u}}}',
      /^3: auth.overrides.@w:2 is @w:2, but .* declare 2 of type w/,
    ],
    [aws() + 'provider: {head_ip: "@x:0"}', /declare 0 of type x/],
    [
      aws() +
        'cluster: {controller: {host: c, path: p}, workers: [{host: "@w:5", path: p, local_devices: all, nccl_socket_ifname: e}]}',
      /cluster.workers\[0\].host is @w:5/,
    ],
    [HEAD + "tunnel_defaults: {ray_worker_port_mni: 1}", /^3: .*did you mean ray_worker_port_min\?/],
    [
      HEAD + "auth: {overrides: {h: {tunnel: {mdoe: routed}}}}",
      /^3: auth.overrides.h.tunnel.mdoe .*did you mean mode\?/,
    ],
    [HEAD + "tunnel_defaults: {tunnel_ip: 127.0.0.9}", /tunnel_ip is not a known key/],
    [HEAD + "tunnel_defaults: {}\naws_tunnel_defaults: {}", /the old name of tunnel_defaults/],
    [HEAD + "tunnel_defaults: {tool_port_min: 18020}", /tool_port_min\/max \(18020 to 18010\) ends before it starts/],
    [
      HEAD + "tunnel_defaults: {gcs_tunnel_port: 16800}",
      /^3: gcs_tunnel_port \(16800\) overlaps ray_node_manager_port/,
    ],
    [
      HEAD + aws() + workers(["@w:0"], "", 11),
      /head_worker_port_min\/max \(40000 to 40099\) overlaps .* of t-10 on @w:0/,
    ],
    [
      HEAD + aws() + workers(["a", "@w:0"], RANKS) + "tunnel_defaults: {mode: ports}",
      /^7: mode: ports cannot be used: @w:0 carries ranks, which dial each other .* \| write mode: routed/,
    ],
    [
      HEAD +
        workers(["a", "b"]) +
        "auth:\n  overrides:\n    a: {tunnel: {head_node_manager_port: 1000}}\n    b: {tunnel: {head_node_manager_port: 1001}}",
      /^8: head_node_manager_port differs from that on line 7/,
    ],
  ];
  for (const [text, pattern] of refused)
    it(`refuses ${pattern.source.slice(0, 60)}`, () => assert.match(problemsOf(text).join("\n"), pattern));

  it("warns of a placeholder in a hook, which is not replaced there", () => {
    const { warnings } = load(HEAD + aws() + 'setup_commands: ["ping @w:0", "docker pull a@sha256:12"]');
    assert.deepEqual(
      warnings.map(({ line, message }) => `${line}: ${message}`),
      ["5: @w:0 stands for a VM only where a host is named, and is plain text here"],
    );
  });

  it("logs in by the override, else the type, else auth", () => {
    const auth = 'auth: {ssh_user: a, ssh_private_key: /a, ssh_port: 2222, overrides: {"@w:1": {ssh_user: o}}}';
    const { logins } = load(aws("ssh_user: t") + gcp("ssh_private_key: /g") + auth);
    assert.deepEqual(
      [...logins].map(([host, { user, identityFile, port }]) => [host, user, identityFile, port]),
      [
        ["@w:0", "t", "/a", undefined],
        ["@w:1", "o", "/a", undefined],
        ["@g:0", "a", "/g", undefined],
      ],
    );
  });

  const chosen: Record<string, [string, string]> = {
    "forwards for Ray alone": [HEAD + aws() + workers(["a", "@w:0"]), "h: @w:0 ports"],
    "routes for ranks that span": [HEAD + aws() + workers(["a", "@w:0"], RANKS), "h: @w:0 routed, by way of it a"],
    "the first owned worker as hub": [aws() + workers(["@w:0", "a", "b"], RANKS), "a: @w:0 routed, by way of it b"],
    "forwards for ranks within one cloud": [
      HEAD + aws() + workers(["@w:0", "@w:1"], RANKS),
      "h: @w:0 ports, @w:1 ports",
    ],
    "nothing within one cloud": [aws() + workers(["@w:0", "@w:1"], RANKS), ""],
    "a rented hub between two clouds": [
      aws() + gcp() + workers(["@w:0", "@w:1", "@g:0"], RANKS),
      "@w:0: @w:1 routed, @g:0 routed",
    ],
    "nothing for a direct VM": [
      aws() + workers(["a", "@w:0"], RANKS) + 'auth: {overrides: {"@w:0": {tunnel: false}}}',
      "",
    ],
    "the default mode for a host's own block": [
      HEAD + workers(["a"]) + "tunnel_defaults: {mode: routed}\nauth: {overrides: {a: {tunnel: true}}}",
      "h: a routed",
    ],
  };
  for (const [title, [text, expected]] of Object.entries(chosen)) {
    it(`chooses ${title}`, () => {
      const { hub, spokes = [], neighbours = [] } = planOf(text).tunnels ?? {};
      const parts = [
        ...spokes.map(({ host, mode }) => `${host} ${mode}`),
        ...neighbours.map(({ host }) => `by way of it ${host}`),
      ];
      assert.equal(hub ? `${hub}: ${parts.join(", ")}` : "", expected);
    });
  }

  it("pins the head's ports while the count is 0, so that the first VM does not restart it", () => {
    assert.deepEqual(planOf(HEAD + aws("", 0)).tunnels.pinned, {});
  });

  it("never has two of nine stacks, or two workers, listen on one address and port of the head", () => {
    const { tunnels } = planOf(HEAD + aws() + workers(["@w:0", "@w:1"], "", 18));
    const listeners = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((slot) => {
      assertPortsFit(tunnels, slot);
      const forwards = tunnels.spokes.flatMap((spoke) =>
        Object.values(portsWiring(hubFacts(`slot ${slot}\naddress H`), tunnels, spoke).lines).flat(),
      );
      return forwards.filter((each) => each.startsWith("-L")).map((each) => each.split(":", 2).join());
    });
    assert.deepEqual([listeners.length, new Set(listeners).size], Array(2).fill(9 * 18 * 38));
  });

  it("renumbers no tunnel that stays, and gives none the numbers of one that is leaving", () => {
    const some = fc.shuffledSubarray(
      [0, 1, 2, 3, 4].map((index) => `@w:${index}`),
      { minLength: 1 },
    );
    const property = fc.property(some, some, (first, second) => {
      const before = planOf(HEAD + aws("", 5) + workers(first));
      const after = planCluster(load(HEAD + aws("", 5) + workers(second)), before.workers, before.tunnels.spokes);
      const all = [...before.tunnels.spokes, ...after.tunnels.spokes];
      const pairs = [
        all.map(({ host, number }) => [host, number]),
        all.flatMap(({ host, workers }) => workers.map(({ key, inCluster }) => [`${key}${host}`, inCluster])),
      ];
      for (const list of pairs)
        assert.deepEqual(
          [new Map(list).size, new Set(list.map(([, n]) => n)).size],
          Array(2).fill(new Set(list.map(String)).size),
        );
    });
    fc.assert(property, SEEDED);
  });
});

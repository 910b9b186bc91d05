import assert from "node:assert/strict";
import fc from "fast-check";
import { missingWorkers } from "../../run/network/ray-check";
import { place } from "../../plan/placement";
import { assertEachMatches, load, planOf, problemsOf, SEEDED } from "../support/files";

const warningsOf = (text) => load(text).warnings.map(({ line, message, fix }) => `${line}: ${message} | ${fix}`);

describe("CHIA's dialect", () => {
  it("warns once for each key that has no effect, with a guess at a near miss", () => {
    const text = `provider: {head_ip: h, worker_ips: [a]}
setup_comands: [x]
upscaling_speed: 1
available_node_types:
  t: {compatible_ips: [a], podman: {image: i}, balance_level: even}
auth: {overrides: {b: {ssh_port: 2}}}`;
    assertEachMatches(warningsOf(text).sort(), [
      /^1: provider.worker_ips is ignored/,
      /^2: setup_comands is ignored \| did you mean setup_commands\?/,
      /^3: upscaling_speed is ignored/,
      /^5: .*balance_level cannot be "even", so its default applies/,
      /^5: .*podman is ignored \| .*there is no container/,
      /^6: auth.overrides.b is for no host of this file/,
    ]);
  });

  it("takes a variable for a count, a flag and a key, and leaves a bare one alone", () => {
    const text = `provider: {head_ip: "\${H}"}
auth: {overrides: {"\${H}": {ssh_proxy_command: nc $GATE %p}}}
file_mounts: {"/home/\${H}": .}
available_node_types:
  t: {num_workers: "\${N}", compatible_ips: [a], docker: {image: i, pull_before_run: "\${PULL}"}}`;
    const { groups, logins, head } = load(text, { H: "h", N: "3", PULL: "false" });
    assert.deepEqual([groups[0].count, groups[0].setup.container.pull, head.setup.mounts[0].to], [3, false, "/home/h"]);
    assert.deepEqual(logins.get("h").options, ["ProxyCommand=nc $GATE %p"]);
  });

  it("forwards the agent only where the file asks for it", () => {
    const { logins } = load(`provider: {head_ip: h}
auth: {overrides: {c: {ssh_forward_agent: yes}}}
available_node_types:
  t: {compatible_ips: [a], docker: {image: i, run_options: ["-v $SSH_AUTH_SOCK:/ssh-agent"]}}
  u: {compatible_ips: [b, c]}`);
    assert.deepEqual(
      [...logins].filter(([, login]) => login.forwardAgent).map(([host]) => host),
      ["a", "c"],
    );
  });

  const types = "available_node_types: {t: {compatible_ips: [a]}}\n";
  const refused: [string, RegExp][] = [
    [
      `${types}worker_start_ray_commands: [ray start]`,
      /provider.head_ip is missing, and worker_start_ray_commands needs a head/,
    ],
    [`${types}setup_commands:\n  - echo note: this`, /^3: setup_commands\[0\] cannot be a mapping \| .*in quotes/],
    ["provider: {type: Local, head_ip: h, worker_ips: [a]}", /provider.type is Local/],
    [types.replace("{compatible", "{resources: {sim: 0.5}, compatible"), /Ray takes no fractions/],
    [`${types}docker: {container_name: c}`, /^2: docker has no image/],
    [
      types.replace("[a]", '["@w:2"]') + "aws_nodes: {w: {count: 2, KeyName: k, InstanceType: c5.large}}",
      /is @w:2, but .* declare 2 of type w/,
    ],
    [types.replace("{compatible", "{num_workers: , compatible"), /num_workers has no value/],
  ];
  for (const [text, pattern] of refused)
    it(`refuses ${pattern.source}`, () => assertEachMatches(problemsOf(text), [pattern]));

  it("gives floDl's listed workers the hooks for every node, and neither Ray nor a container", () => {
    const { nodes } = planOf(`provider: {head_ip: h}
docker: {image: i}
setup_commands: [a, "", ~]
worker_start_ray_commands: [b]
cluster: {controller: {host: c, path: /}, workers: [{host: w, path: /, local_devices: all, nccl_socket_ifname: ""}]}`);
    assert.deepEqual(
      [nodes[1].setup.setup, nodes[1].setup.start, nodes[1].container],
      [[{ key: "setup_commands[0]", typed: "a" }], [], undefined],
    );
  });
});

describe("placement after an edit", () => {
  const group = fc.record({
    count: fc.nat(6),
    pool: fc.shuffledSubarray([..."abcde"], { minLength: 1 }),
    balance: fc.constantFrom("cluster", "worker"),
  });
  const groups = fc
    .array(group, { minLength: 3, maxLength: 3 })
    .map((list) => list.map((keys, i) => ({ ...keys, type: `t${i}` })));
  const names = (workers) => workers.map(({ key, host }) => `${key}@${host}`);

  it("keeps as many workers where they are as the file allows, and is then at rest", () => {
    const property = fc.property(groups, groups, (first, second) => {
      const before = place(first);
      const after = place(second, before);
      for (const { type, count, pool } of second) {
        const [old, now] = [before, after].map((workers) =>
          workers.filter((worker) => worker.type === type && pool.includes(worker.host)),
        );
        assert.equal(new Set(now.map(({ index }) => index)).size, count);
        assert.equal(names(now).filter((name) => names(old).includes(name)).length, Math.min(count, old.length));
      }
      assert.deepEqual(names(place(second, after)), names(after));
    });
    fc.assert(property, SEEDED);
  });
});

describe("checking that workers have joined", () => {
  const worker = (report) => ({ title: "w", resources: { sim: 2 }, report });
  const node = (keys) => ({ id: "1", alive: true, answers: true, address: "a:1", resources: { sim: 2 }, ...keys });
  const why = (report, ...listed) => [...missingWorkers([worker(report)], listed, "h:1").values()].join();

  it("passes a worker that is listed, by its id or, on an older Ray, by its resources", () => {
    assert.deepEqual(
      [why("id 1\ngcs h:1", node({})), why("gcs h:1", node({ id: "0", resources: {} }), node({}))],
      ["", ""],
    );
  });

  it("gives the likely cause for one that is not", () => {
    assert.match(why("", node({})), /started no Ray/);
    assert.match(why("id 1\ngcs h:1", node({ alive: false })), /joined and then died/);
    assert.match(why("id 1\ngcs h:1", node({ answers: false })), /the head cannot reach it at a:1/);
    assert.match(why("id 1\ngcs h:1", node({ resources: { sim: 1 } })), /joined without sim: 2/);
  });
});

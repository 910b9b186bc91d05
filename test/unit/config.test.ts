import assert from "node:assert/strict";
import * as path from "node:path";
import fc from "fast-check";
import { assertDeployable, loadFile } from "../../config/load";
import { InputError } from "../../config/problems";
import { parseSource } from "../../config/source";
import { assertEachMatches, load, planOf, problemsOf, SEEDED } from "../support/files";
import { scratch } from "../support/process";

const TYPES = "available_node_types: {t: {compatible_ips: [a], local_devices: all}}\n";
const cluster = (controller = "", worker = "") => `cluster:
  controller: {host: c, path: /p, ${controller}}
  workers:
    - {host: a, local_devices: [0, 1], nccl_socket_ifname: eth0, path: /p, ${worker}}`;

describe("reading a file", () => {
  it("reports every error at once, each with its line and a fix", () => {
    const problems = problemsOf(`cluster:
  master_addr: x
  controller:
    host: ""
    port: 70000
    path: /p
    env: {A: b}
  workers:
    - host: a
      local_devices: "0,1"
      nccl_socket_ifname: ""
      path: /p
      ranks: [0]
    - host: a
      local_devices: [1, 1]
      nccl_socket_ifnam: eth0
      path: /p
      env: {CUDA_VISIBLE_DEVICES: "0", 2X: y}
publish:
  source: ftp://x/y
  bin: ../out`);
    assertEachMatches(problems, [
      /^2: cluster.master_addr is not a known key \| write controller: \{host/,
      /^4: cluster.controller.host cannot be ""/,
      /^5: cluster.controller.port cannot be "70000" \| write a port from 1 to 65535/,
      /^7: cluster.controller.env is not a known key \| move it to cluster.env/,
      /^10: cluster.workers\[0\].local_devices cannot be "0,1" \| write all, a list/,
      /^11: .*nccl_socket_ifname is blank/,
      /^13: .*ranks cannot be .* follow from local_devices/,
      /^14: cluster.workers\[1\].nccl_socket_ifname is missing/,
      /^14: .*host repeats "a"/,
      /^15: .*lists a device twice/,
      /^16: .* \| did you mean nccl_socket_ifname\?/,
      /^18: .*CUDA_VISIBLE_DEVICES is reserved \| choose devices with local_devices/,
      /^18: .*2X is not a variable's name/,
      /^20: publish.source cannot be that value \| write a folder, file/,
      /^21: publish.bin cannot be "..\/out"/,
    ]);
  });

  const refused = {
    "target_ranks: 1": /target_ranks is below the quorum of 2/,
    "start: manual, target_ranks: 2": /cannot go with start: manual/,
    "join_timeout: 900, max_join_timeout: 600": /is below join_timeout, 900/,
    [`open_admission: true, token: ${"a".repeat(32)}`]: /cannot be true beside a token/,
    "token: hunter2": /^(?!.*hunter2).*32 hex digits/,
    "discovery: true": /needs min_rank_start/,
    "min_rank_start: 0": /cannot be "0"/,
    "discovery: true, min_rank_start: 1, tunnel_only: true": /has no tunnel/,
  };
  for (const [join, pattern] of Object.entries(refused)) {
    it(`refuses join: {${join}}`, () => assertEachMatches(problemsOf(cluster(`join: {${join}}`)), [pattern]));
  }

  it("refuses a host that ssh would take for an option", () => {
    assertEachMatches(problemsOf(TYPES.replace("[a]", "[-oProxyCommand=x]")), [/compatible_ips\[0\] cannot be/]);
    assertEachMatches(problemsOf(cluster().replace("host: a", "host: -a")), [/which ssh cannot dial/]);
  });

  it("refuses two workers that list one GPU of one machine", () => {
    const second = "\n    - {host: b, ssh: {target: a}, local_devices: [1], nccl_socket_ifname: eth0, path: /p}";
    assertEachMatches(problemsOf(cluster() + second), [/^5: a and b both list GPU 1 of one machine/]);
  });

  it("keeps text as typed, and reads numbers and flags in YAML 1.1's spellings", () => {
    const model = load(`${TYPES.replace("local_devices", "num_workers: 010, local_devices")}
env: {A: 1.10, B: yes, C: 0x10, D: ""}
publish: {source: ., bin: b, args: [1e-3, 007, no, 12:30, "null"]}
run: {wait: On, unreachable_timeout: 1_000}`);
    assert.deepEqual(model.publish.args, ["1e-3", "007", "no", "12:30", "null"]);
    assert.deepEqual(model.groups[0].env, { A: "1.10", B: "yes", C: "0x10", D: "" });
    assert.deepEqual([model.groups[0].count, model.run.wait, model.run.unreachable_timeout], [8, true, 1000]);
  });

  it("expands variables once, and leaves hooks and env for later", () => {
    const text = `${TYPES}env: {K: "\${KEY}"}\npublish: {source: ., bin: b, build: "make \${LATER}", args: ["\${A}", "$\${A}", $A]}`;
    const model = load(text, { A: "${B}$&", B: "no" });
    assert.deepEqual(model.publish.args, ["${B}$&", "${A}", "$A"]);
    assert.equal(model.publish.build, "make ${LATER}");
    assertDeployable(model, { preview: true });
    assertEachMatches(
      problemsOf(() => assertDeployable(model, { preview: false })),
      [/^2: env.K uses \$\{KEY\}, which is not set/],
    );
    assertEachMatches(problemsOf(text), [/^3: publish.args\[0\] uses \$\{A\}/]);
    assertEachMatches(problemsOf(TYPES.replace("[a]", '["${constructor}"]')), [/uses \$\{constructor\}/]);
  });

  it("follows anchors and merge keys, and keeps types in file order", () => {
    const { workers } = planOf(`available_node_types:
  "2": &base {compatible_ips: [a, b], num_workers: 2}
  "1": {num_workers: 1, <<: *base}`);
    assert.deepEqual(
      workers.map(({ type, host }) => type + host),
      ["2a", "2b", "1a"],
    );
  });

  it("lets a worker's ssh block win over its override, and that over auth", () => {
    const text = `${cluster("", "ssh: {user: own}")}\nauth: {ssh_user: all, ssh_port: 1, ssh_private_key: ~/k, overrides: {a: {ssh_port: 2}}}`;
    assert.deepEqual(load(text).logins.get("a"), {
      target: "a",
      user: "own",
      port: 2,
      identityFile: "~/k",
      options: [],
      forwardAgent: false,
    });
  });

  it("plans what it cannot bring up, and says so by name", () => {
    const model = load(`${TYPES.replace("all", "{cpu: 1}")}run: {launcher: flodl}\ntailnet: {}`);
    const problems = problemsOf(() => assertDeployable(model, { preview: true }));
    assertEachMatches(problems, [/launcher is flodl, whose agents take no ranks without a GPU/, /tailnet is not/]);
  });
});

describe("files as people save them", () => {
  const text = `${TYPES}publish:\n  source: .\n  bin: b\n  build: |\n    make\n    make test\n`;
  const read = (content) => loadFile(path.join(scratch({ "c.yaml": content }), "c.yaml"), { variables: {} });

  it("reads a byte-order mark, CRLF and document markers as it does a clean file", () => {
    for (const variant of [`\ufeff${text}`, text.replaceAll("\n", "\r\n"), `---\n${text}...\n`, `${text}---\n`]) {
      assert.equal(read(variant).publish.build, "make\nmake test\n");
    }
  });

  const mistakes: [string, string | Buffer, RegExp][] = [
    ["UTF-16", Buffer.from(`\ufeff${text}`, "utf16le"), /^1: the file is not UTF-8/],
    ["a tab", text.replace("  bin", "\tbin"), /^4: .*indent with spaces/],
    ["a no-break space", text.replace("  bin", "\u00a0 bin"), /^4: U\+00A0 looks like a space/],
    ["curly quotes", text.replace("bin: b", "bin: “b”"), /^4: .*curly quotes/],
    ["a bare variable in brackets", text.replace("[a]", "[${A}]"), /^1: .*put quotes around a variable/],
    ["a repeated key", `${text}  bin: c`, /^8: publish.bin is also set on line 4/],
    ["two documents", `${text}---\n${text}`, /^9: a second YAML document/],
    ["nothing", "# nothing yet", /^1: the file is empty/],
    ["a word for a list", text.replace("[a]", "a"), /^1: .*compatible_ips cannot be "a" \| write a list/],
    ["an unknown tag", text.replace("bin: b", "bin: !ENV b"), /^4: invalid YAML/],
    ["too many workers", TYPES.replace("local_", "num_workers: 1e9, local_"), /num_workers cannot be "1e9"/],
    ["too many bytes", "#".repeat(3 << 20), /larger than the limit/],
    ["too many tokens", `a: [${"1,".repeat(1_000_000)}]`, /more than the limit of \d+ YAML tokens/],
    ["deep nesting", `a: ${"[".repeat(100_000)}`, /nesting is deeper than the limit/],
    [
      "an alias bomb",
      `a0: &a0 x\n${Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join("\n")}`,
      /expands to more than the limit/,
    ],
  ];
  for (const [name, content, pattern] of mistakes) {
    it(`names the cause for ${name}`, () => assert.match(problemsOf(() => read(content))[0], pattern));
  }

  it("answers any damage to a file with a result or an InputError", () => {
    const whole = `${text}${cluster("join: {start: auto}")}`;
    const damage = fc.tuple(
      fc.nat(whole.length),
      fc.nat(12),
      fc.constantFrom(..."[]{}:,-&*!|>'\"#\n ~?".split(""), "", "<<: ", "__proto__: ", "null"),
    );
    const property = fc.property(fc.array(damage, { minLength: 1, maxLength: 3 }), (edits) => {
      try {
        planOf(
          edits.reduce((source, [at, cut, insert]) => source.slice(0, at) + insert + source.slice(at + cut), whole),
        );
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
    });
    fc.assert(property, { ...SEEDED, numRuns: 1500 });
  });
});

describe("overlays", () => {
  const folder = scratch({
    "site.yml": "cluster:\n  env: {SITE: x, DROPPED: y}",
    "fdl.yml": `inherit-from: site.yml\n${cluster("port: 5")}`,
    "fdl.big.yml": "cluster:\n  controller: {port: null}\n  env: {DROPPED: null}",
    "loop.yml": "inherit-from: ./loop.yml",
  });
  const read = (name, variables = {}) => loadFile(path.join(folder, name), { variables }).topology;

  it("merge mappings and remove nulls, whether named directly or by FDL_ENV", () => {
    assert.deepEqual([read("fdl.yml").controller.port, read("fdl.yml").env], [5, { SITE: "x", DROPPED: "y" }]);
    assert.deepEqual(
      [read("fdl.big.yml").controller, read("fdl.big.yml").env],
      [{ host: "c", path: "/p" }, { SITE: "x" }],
    );
    assert.deepEqual(read("fdl.yml", { FDL_ENV: "big" }), read("fdl.big.yml"));
  });

  it("refuse a missing overlay and a cycle", () => {
    assertEachMatches(
      problemsOf(() => read("fdl.yml", { FDL_ENV: "small" })),
      [/no fdl.small.yml/],
    );
    assertEachMatches(
      problemsOf(() => read("loop.yml")),
      [/leads back/],
    );
  });
});

describe("sources", () => {
  it("keep no credentials in their origin", () => {
    assert.equal(parseSource("git+https://me:p@ss@git.example/a#v1").origin, "git+https://git.example/a#v1");
    assert.equal(parseSource("git+https://token@git.example:8443/a#v1").origin, "git+https://git.example:8443/a#v1");
    assert.equal(parseSource("git+ssh://git:pw@git.example/a#v1").origin, "git+ssh://git@git.example/a#v1");
  });

  it("take rsync's forms with and without a port or a colon", () => {
    const parts = (typed) => Object.values(parseSource(typed)).slice(2);
    assert.deepEqual(parts("rsync://me@h:22:/a b"), ["me@h", 22, "/a b"]);
    assert.deepEqual([parts("rsync://h:/a"), parts("rsync://h/a")], Array(2).fill(["h", undefined, "/a"]));
  });

  it("refuse what is ambiguous or could pass for an option", () => {
    const bad = [
      "git+https://h/a",
      "git+https://h/a#--upload-pack=x",
      "git+ssh://-oX/a#b",
      "git+https://me:pa/ss@h/a#b",
      "file://rel",
      "https://h/a",
      "git@h:a/b",
      "rsync://-e/a",
    ];
    assert.deepEqual(bad.filter(parseSource), []);
  });
});

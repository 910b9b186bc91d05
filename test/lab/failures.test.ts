import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, filesUnder, ok } from "../support/process";
import { RECORDER } from "../support/recorder";
import { scenario } from "../support/scenario";

const file = ({ hosts = ["node1", "node2"], env, run = "", publish = "" }) => `
available_node_types:
  trainer: {num_workers: ${hosts.length}, compatible_ips: [${hosts}], local_devices: {cpu: 2}}
env: {${env}}
publish: {source: src, bin: rank.sh, ${publish}}
run: {${run}}
`;

describeInLab("when things go wrong", 2, (lab) => {
  const CANARY = "canary-5f2c91d7";
  beforeEach(() => lab.write("desk", RECORDER));
  async function givenRunning() {
    await lab.write("desk", { "stays.yaml": file({ env: "ACT: stay" }) });
    await ok(lab.muster("up stays.yaml -y"));
  }

  scenario("keeps a failed run until it is rerun", (stage) => {
    stage("names the first rank that failed, stops the others, and shows no secret", async () => {
      await lab.write("desk", {
        "fails.yaml": file({
          env: 'ACT: fail-on-2, TOKEN: "${TOKEN}"',
          run: "wait: true",
          publish: 'build: "echo ${TOKEN}"',
        }),
      });
      const { output } = await exits(1, lab.muster("up fails.yaml -y", { TOKEN: CANARY }));
      assert.match(
        output,
        /The first to fail was rank 2 on node2: exit status 7\.\s+Its last lines:\s+rank 2 is up\s+CUDA out of memory, token \[secret\]/,
      );
      assert.match(output, /^\[node2:2\] CUDA out of memory, token \[secret\]$/m);
      const { run, ranks } = await lab.status("fails.yaml");
      assert.equal(run.state, "failed");
      assert.deepEqual(
        ranks.map(({ state, exit_code }) => `${state} ${exit_code}`),
        ["stopped 143", "stopped 143", "failed 7", "stopped 143"],
      );
      for (const host of ["node1", "node2"])
        await eventually(async () => assert.deepEqual(await lab.processes(host), []), 5);

      assert.ok(!output.includes(CANARY));
      const stored = [...filesUnder(lab.home("desk")), ...filesUnder(lab.home("node1", ".muster"))];
      assert.deepEqual(
        stored.filter((name) => readFileSync(name).includes(CANARY)).map((name) => name.replace(/.*\/logs\//, "")),
        ["rank-2.log"],
        "only the rank's own log has what the rank printed",
      );
    });

    stage("previews without the variable, and needs it for up", async () => {
      const { output } = await ok(lab.muster("preview fails.yaml --diff"));
      assert.match(output, /Run \w+ has failed, first at rank 2 on node2/);
      assert.doesNotMatch(output, /to (update|replace)/);
      assert.match(
        (await exits(2, lab.muster("up fails.yaml -y"))).output,
        /fails.yaml:4: env.TOKEN uses \$\{TOKEN\}, which is not set/,
      );
    });

    stage("does not repeat a failed run until it is asked to", async () => {
      const runs = () => lab.ask("node2", "ls seen | wc -l");
      assert.match((await exits(1, lab.muster("up fails.yaml -y", { TOKEN: CANARY }))).output, /rank 2 on node2/);
      assert.equal(await runs(), "1");
      await exits(1, lab.muster("up fails.yaml -y --rerun", { TOKEN: CANARY }));
      assert.equal(await runs(), "2");
      await ok(lab.muster("down fails.yaml -y"));
    });
  });

  it("spares a running job under on_change: keep, and starts the next once it has ended", async () => {
    const keeping = (args, hosts = undefined) =>
      lab.write("desk", {
        "keep.yaml": file({ hosts, env: "ACT: until-told", run: "on_change: keep", publish: `args: [${args}]` }),
      });
    const ranks = () => lab.processes("node2", /^bash .*rank.sh/).then((lines) => lines.slice(0, 2));
    await keeping("first");
    await ok(lab.muster("up keep.yaml -y"));
    const [{ run }, before] = [await lab.status("keep.yaml"), await ranks()];

    assert.equal(before.length, 2);

    await keeping("second", ["node1"]);
    assert.match(
      (await exits(1, lab.muster("up keep.yaml -y"))).output,
      /takes node2 away from run \w+, which run.on_change: keep spares/,
    );
    await keeping("second");
    assert.match((await ok(lab.muster("up keep.yaml -y"))).output, new RegExp(`Leaving run ${run.id} .* to finish`));
    assert.deepEqual(await ranks(), before);

    for (const host of ["node1", "node2"]) await lab.ask(host, "touch finish");
    await eventually(async () =>
      assert.deepEqual((await lab.status("keep.yaml")).run, { id: run.id, state: "succeeded" }),
    );
    for (const host of ["node1", "node2"]) await lab.ask(host, "rm finish");
    assert.deepEqual(
      changes((await ok(lab.muster("up keep.yaml -yv"))).output).filter((c) => /launch|publish/.test(c)),
      ["replace launch"],
    );
    assert.match((await ranks()).join(), /rank.sh second.*rank.sh second/);
  });

  it("cleans every other host when one is cut off, says what remains, and finishes once it is back", async () => {
    await givenRunning();
    await lab.control("cut", "node2");
    const { output } = await exits(1, lab.muster("down stays.yaml -y"));
    assert.match(output, /node2 was not cleaned: ssh: connect to host node2/);
    assert.match(output, /its folder \.muster\/stays\/node2\/\w+, may remain/);
    assert.match(output, /muster down --stack stays --forget node2/);
    assert.deepEqual([await lab.processes("node1"), await lab.ask("node1", "find . -name .muster")], [[], ""]);

    await lab.control("heal", "node2");
    await ok(lab.muster("down stays.yaml -y"));
    await eventually(async () => assert.deepEqual(await lab.processes("node2", /^(?!bash -s$)/), []), 5);
  });

  it("destroys a half-failed up, without being held up by a host that it never reached", async () => {
    await lab.write("desk", { "typo.yaml": file({ hosts: ["node1", "ndoe2"], env: "ACT: stay" }) });
    assert.match((await exits(1, lab.muster("up typo.yaml -y"))).output, /ndoe2 could not be reached/);
    await lab.ask("desk", "echo 'not: [yaml' >typo.yaml");
    await ok(lab.muster("down typo.yaml -y"));
    for (const host of ["desk", "node1"]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
  });

  it("refuses a worker that holds another nonce, and fetches it anew at the next up", async () => {
    // node2's build waits until node1 holds the run, and then swaps node1's nonce. With copies, each has a build.
    const tamper = `[ $(hostname) = node2 ] || exit 0; until sed -i 's/^run:.*/run: 00/' ${lab.shared}/.muster/*/node1/*/runs/*/*/tree/.fdl-run.yml; do sleep 0.3; done`;
    const text = file({
      env: "ACT: stay",
      publish: `build: ${JSON.stringify(tamper)}`,
      run: "checkpoint: {path: ck, shared: false}",
    }).replace("local_devices", `path: ${lab.shared}, local_devices`);
    await lab.write("desk", { "stale.yaml": text });
    const { output } = await exits(1, lab.muster("up stale.yaml -y"));
    assert.match(output, /node1 .*is refused: it (holds|fetched) run 00/);
    assert.deepEqual([...(await lab.processes("node1", /100000/)), ...(await lab.processes("node2", /100000/))], []);
    assert.equal((await lab.status("stale.yaml")).run.state, "waiting");
    await ok(lab.muster("up stale.yaml -y"));
    assert.equal((await lab.status("stale.yaml")).run.state, "running");
  });

  it("gives a host up when told to", async () => {
    await givenRunning();
    await lab.ask("node2", "sudo pkill sshd");
    assert.equal((await lab.status("stays.yaml")).run.state, "unreachable");
    await ok(lab.muster("down stays.yaml -y --forget node2"));
    assert.deepEqual((await lab.status("stays.yaml")).hosts, []);
    assert.deepEqual(await lab.processes("node1"), []);
  });
});

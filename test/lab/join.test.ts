import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

const TOKEN = "0123456789abcdef0123456789abcdef";
const JOB = `#!/bin/bash
echo "$(cat edition) $* as $RANK of $WORLD_SIZE at $MASTER_ADDR, $SCOPE\${MUSTER_TOKEN-}" | tee -a ~/trained result
[[ ! -e ~/fail ]] || { rm ~/fail; sleep 2; exit 3; }
[[ $1 != stay || $TORCHELASTIC_RESTART_COUNT != 0 ]] || exec sleep 86400`;

describeInLab("a standing fleet", 3, (lab) => {
  const write = (args, { join = {}, workers = [], build = "cp source edition", run = {} } = {}) =>
    lab.write("desk", {
      "job/go": JOB,
      "job/source": args,
      "c.yaml": yaml.stringify({
        cluster: {
          controller: {
            host: "desk",
            path: "~",
            join: { discovery: true, token: TOKEN, min_rank_start: 3, target_ranks: 3, ...join },
          },
          workers: workers.map((host) => ({ host, path: "~", local_devices: { cpu: 1 }, nccl_socket_ifname: "eth0" })),
          env: { SCOPE: "cluster" },
        },
        publish: { source: "job", bin: "go", args: [args], build },
        run: { wait: true, collect: ["result"], ...run },
      }),
    });
  const up = () => lab.muster("up c.yaml -y");
  const command = (flags) => `${lab.checkout}/bin/muster join desk ${flags}`;
  const dial = (host, flags) => lab.shell(host, `setsid -f ${command(flags)} &>joiner.log`, { MUSTER_TOKEN: TOKEN });
  const says = (host, pattern) => eventually(() => assert.match(lab.read(host, "joiner.log"), pattern));
  const trained = (host) =>
    existsSync(lab.home(host, "trained")) ? lab.read(host, "trained").trim().split("\n").sort() : [];
  /** Speaks the joiners' protocol from node3. */
  const asJoiner = async (script) =>
    JSON.parse(
      await lab.ask(
        "node3",
        `${STAGE}/bin/node -e 'const client = new (require("${lab.checkout}/dist/sources/joiners/protocol").Client)({ host: "desk", port: 1337, identity: "joiner", key: "${TOKEN}" });
         (${script}).catch((error) => error.status ?? error.code).then((result) => { console.log(JSON.stringify(result)); client.close(); })'`,
      ),
    );

  scenario("follows one publish after another", (stage) => {
    stage("trains nothing while a publish is under way, or after one has failed", async () => {
      await dial("node1", "--persist --devices cpu:2");
      await dial("node2", "--persist --devices cpu:1");
      await says("node1", /No answer from the controller/);
      await write("one", { build: "touch ~/building; until [ -e ~/break ]; do sleep 0.1; done; exit 1" });
      const failing = exits(1, up());
      await eventually(() => lab.ask("desk", "test -e building"));
      for (const host of ["node1", "node2"]) await says(host, /No run is published\. Waiting/);
      await lab.ask("desk", "touch break");
      await failing;
      assert.equal(await asJoiner('client.ask("/tree")'), "ECONNRESET");
      assert.equal(await asJoiner('client.ask("/run")'), null);
      assert.deepEqual([trained("node1"), trained("node2")], [[], []]);
    });

    stage("runs two publishes in a row on two persistent joiners, each with its own code and args", async () => {
      for (const args of ["one", "two"]) {
        await write(args);
        await ok(up());
        const { run, ranks, results } = await lab.status("c.yaml");
        const [first] = ranks;
        const lines = ranks.map(
          ({ rank }) => `${args} ${args} as ${rank} of 3 at 10.77.0.1${first.host.at(-1)}, cluster\n`,
        );
        assert.deepEqual([run.state, ranks.map(({ host }) => host).sort()], ["succeeded", ["node1", "node1", "node2"]]);
        const read = (file) => readFileSync(`${lab.home("desk")}${results.replace("/home/lab", "")}/${file}`, "utf8");
        assert.deepEqual(
          ranks.map(({ rank }) => read(`logs/rank-${rank}.log`)),
          lines,
        );
        assert.equal(read("node2/joined/result"), lines[ranks.findIndex(({ host }) => host === "node2")]);
      }
      assert.deepEqual([trained("node1").length, trained("node2").length], [4, 2]);
      await says("node2", /Fetching run \w{32}, published \d+ s ago\./);
      assert.equal(
        await lab.ask("desk", `grep -rl ${TOKEN} .local; ps -eww -o args= | grep -c '${TOKEN.slice(0, -1)}[f]' || :`),
        "0",
      );
    });

    stage(
      "refuses a stale joiner and a wrong token, frees a dead joiner's seat, and forms the world of the others",
      async () => {
        const stale = (await lab.status("c.yaml")).run.id;
        await write("three", { workers: ["node3"], build: false, join: { target_ranks: undefined, start: "manual" } });
        await lab.write("desk", { "job/edition": "unbuilt" });
        const opening = ok(up());
        for (const host of ["node1", "node2"]) await says(host, /nothing has built this tree yet[^]*Seated/);

        const hello = `{ session: crypto.randomUUID(), name: "old", nonce: "${stale}", vendor: "cpu", devices: [0], probe: "", path: "" }`;
        assert.match(
          (await asJoiner(`client.ask("/hello", ${hello})`)).refusal,
          new RegExp(`it holds run ${stale}, and the published run is`),
        );
        const stranger = await exits(
          2,
          lab.shell("node3", command("--devices cpu:1 --name stranger"), { MUSTER_TOKEN: "f".repeat(32) }),
        );
        assert.match(stranger.output, /The controller does not have this token/);
        assert.equal(await asJoiner('client.ask("/start")'), 404, "a joiner's key is not the operator's");
        // A message that is read is found to be no hello. One past the limit is not read.
        assert.equal(await asJoiner('client.ask("/hello", "x".repeat(2e6))'), 400);
        assert.notEqual(await asJoiner('client.ask("/hello", "x".repeat(3e6))'), 400);

        await lab.ask("node2", "pkill -KILL -f 'muster joi[n]'");
        await ok(lab.muster("start c.yaml"));
        assert.match((await opening).output, /old is refused: it holds run/);
        assert.deepEqual(
          (await lab.status("c.yaml")).ranks.map(({ host, state }) => `${host} ${state}`),
          ["node3 succeeded", "node1 succeeded", "node1 succeeded"],
        );
        assert.deepEqual(trained("node3"), ["unbuilt three as 0 of 3 at 10.77.0.13, cluster"]);
      },
    );

    stage("repeats a fetch that a publish has overlapped", async () => {
      // Its tar waits, with the whole of the old tree read, until the next publish is there.
      await lab.write("node2", {
        "bin/tar":
          '#!/bin/sh\ncat >~/stream; touch ~/fetching; until [ -e ~/go-on ]; do sleep 0.1; done; exec /bin/tar "$@" <~/stream',
      });
      const once = lab.shell("node2", `PATH=~/bin:$PATH; ${command("--devices cpu:1")}`, { MUSTER_TOKEN: TOKEN });
      await eventually(() => lab.ask("node2", "test -e fetching"));
      await lab.ask("node1", "rm joiner.log; touch fail");
      await write("stay", { run: { max_restarts: 1 } });
      const running = ok(up());
      await eventually(async () => assert.deepEqual((await asJoiner('client.ask("/run")')).manifest.args, ["stay"]));
      await lab.ask("node2", "touch go-on");
      assert.match((await ok(once)).output, /A publish overlapped the fetch, so it is repeated/);
      await running;
      assert.deepEqual(
        [(await lab.status("c.yaml")).restarts, trained("node2").filter((line) => /stay/.test(line)).length],
        [1, 2],
      );
      assert.equal(await lab.ask("node2", "find . -name .muster"), "", "a joiner that is done leaves nothing");
    });
  });

  it("fails at max_join_timeout without a quorum", async () => {
    await dial("node1", "--persist --devices cpu:2");
    await write("stay", { join: { join_timeout: 1, max_join_timeout: 6 } });
    assert.match((await exits(1, up())).output, /The quorum was not met within max_join_timeout, 6 s: \d ranks joined/);
  });

  it("names a port that something else listens on", async () => {
    await lab.ask(
      "desk",
      "setsid -f python3 -m http.server 1337 &>/dev/null; until ss -Hltn sport 1337 | grep .; do sleep 0.1; done",
    );
    await write("stay");
    assert.match(
      (await exits(1, up())).output,
      /Port 1337 is in use on this machine. Give this stack its own controller.port/,
    );
  });

  it("says so when a joiner's results cannot be stored, and does not wait for ever", async () => {
    await dial("node1", "--persist --devices cpu:2");
    await write("stay", { join: { min_rank_start: 2, target_ranks: 2 }, run: { wait: false } });
    await ok(up());
    const { results } = await lab.status("c.yaml");
    await lab.ask("desk", `touch ${results}/node1`);
    await lab.ask("node1", "pkill -f '^sleep 86400'");
    await eventually(async () =>
      assert.match((await lab.muster("status c.yaml")).output, /NOT copied back from node1: it could not send them/),
    );
    assert.match(await lab.ask("node1", "cat .muster/*/*/*/outbox/*/joined/joined/result"), /^stay stay/);
  });

  it("stops the joiners' ranks at destroy, and has their results", async () => {
    await dial("node1", "--persist --devices cpu:2");
    // What to collect is named only once the run is going.
    for (const collect of [[], ["result"]]) {
      await write("stay", { join: { min_rank_start: 1, target_ranks: 2 }, run: { wait: false, collect } });
      await ok(up());
    }
    const { results } = await lab.status("c.yaml");
    await ok(lab.muster("down c.yaml -y"));
    assert.deepEqual(await lab.processes("node1", /sleep 86400/), []);
    assert.match(
      await lab.ask("desk", `cat ${results}/node1/joined/result ${results}/logs/rank-1.log`),
      /^stay stay as \d of 2[^]*\nstay stay as 1 of 2.*$/,
    );
    await eventually(async () => assert.deepEqual(await lab.processes("desk"), []), 5);
    await lab.ask("node1", "pkill -f 'muster joi[n]'");
    await eventually(
      async () =>
        assert.deepEqual([await lab.processes("node1"), await lab.ask("node1", "find . -name .muster")], [[], ""]),
      10,
    );
  });
});

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { IMAGE, RUN_OPTIONS, startDocker } from "../support/ray";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

const TOKEN = "0123456789abcdef0123456789abcdef";
const JOB = `#!/bin/bash
echo "$(cat edition) $* as $RANK of $WORLD_SIZE at $MASTER_ADDR, $SCOPE\${MUSTER_TOKEN-}" | tee -a ~/trained result
[[ ! -e ~/fail ]] || { rm ~/fail; sleep 2; exit 3; }
[[ $1 != stay || $TORCHELASTIC_RESTART_COUNT != 0 ]] || exec sleep 86400`;

describeInLab("a standing fleet", 3, (lab) => {
  const write = (args, { join = {}, workers = [], build = "cp source edition", run = {}, ...rest } = {}) =>
    lab.write("desk", {
      "job/go": JOB,
      "job/source": args,
      "c.yaml": yaml.stringify({
        cluster: {
          controller: {
            host: "desk",
            path: "~",
            join: {
              discovery: true,
              token: TOKEN,
              min_rank_start: 3,
              target_ranks: 3,
              join_timeout: 90,
              max_join_timeout: 90,
              ...join,
            },
          },
          workers: workers.map((host) => ({ host, path: "~", local_devices: { cpu: 1 }, nccl_socket_ifname: "eth0" })),
          env: { SCOPE: "cluster" },
        },
        publish: { source: "job", bin: "go", args: [args], build },
        run: { wait: true, collect: ["result"], ...run },
        ...rest,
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
        `${STAGE}/bin/node -e 'const client = new (require("${lab.checkout}/dist/host/listener-client").Client)({ host: "desk", port: 1337, identity: "joiner", key: "${TOKEN}" });
         (${script}).catch((error) => error.status ?? error.code).then((result) => { console.log(JSON.stringify(result)); client.close(); })'`,
      ),
    );

  scenario("follows one publish after another", (stage) => {
    stage("trains nothing while a publish is under way, or after one has failed", async () => {
      await dial("node1", "--persist --devices cpu:2");
      await dial("node2", "--persist --devices cpu:1");
      await says("node1", /No answer from the controller/);
      await write("one", { build: "touch ~/building; until [ -e ~/break ]; do sleep 0.3; done; exit 1" });
      const failing = exits(1, up());
      await eventually(() => lab.ask("desk", "test -e building"));
      for (const host of ["node1", "node2"]) await says(host, /Dialled in\. Waiting for a run/);
      await lab.ask("desk", "touch break");
      await failing;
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
      "refuses a namesake and a wrong token, frees a dead joiner's seat, and forms the world of the others",
      async () => {
        await write("three", { workers: ["node3"], build: false, join: { target_ranks: undefined, start: "manual" } });
        await lab.write("desk", { "job/edition": "unbuilt" });
        const opening = ok(up());
        for (const host of ["node1", "node2"])
          await says(host, /nothing has built this tree yet[^]*Waiting for the world/);

        const namesake = await exits(
          1,
          lab.shell("node3", command("--devices cpu:1 --name node1"), { MUSTER_TOKEN: TOKEN }),
        );
        assert.match(namesake.output, /a worker named node1 has joined already/);
        const twice = await exits(1, lab.shell("node1", command("--devices cpu:1"), { MUSTER_TOKEN: TOKEN }));
        assert.match(twice.output, /Another muster join offers this machine/);
        const hello = (name) =>
          `client.ask("/dial", { session: "${randomUUID()}", isSpent: true, box: { name: "${name}", devices: "all", path: "", folder: "/x" } })`;
        const first = hello("other");
        assert.equal(
          await asJoiner(`${first}.then(() => ${first.replace("other", "node1")})`),
          400,
          "one cannot become another",
        );
        const stranger = await exits(
          2,
          lab.shell("node3", command("--devices cpu:1 --name stranger"), { MUSTER_TOKEN: "f".repeat(32) }),
        );
        assert.match(stranger.output, /The controller does not have this token/);
        assert.equal(await asJoiner('client.ask("/start")'), 404, "a joiner's key is not the operator's");
        assert.equal(await asJoiner('client.openShell({ name: "node1" })'), "ECONNRESET", "nor does it get a shell");
        // A message that is read is found to be no hello. One past the limit is not read.
        assert.equal(await asJoiner('client.ask("/dial", "x".repeat(2e6))'), 400);
        assert.notEqual(await asJoiner('client.ask("/dial", "x".repeat(3e6))'), 400);

        await lab.ask("node2", "pkill -KILL -f 'muster joi[n]'");
        await ok(lab.muster("start c.yaml"));
        await opening;
        assert.deepEqual(
          (await lab.status("c.yaml")).ranks.map(({ host, state }) => `${host} ${state}`),
          ["node3 succeeded", "node1 succeeded", "node1 succeeded"],
        );
        assert.deepEqual(trained("node3"), ["unbuilt three as 0 of 3 at 10.77.0.13, cluster"]);
      },
    );

    stage("restarts a joiner's ranks with the others, and still knows of them once it has left", async () => {
      const once = lab.shell("node2", command("--devices cpu:1"), { MUSTER_TOKEN: TOKEN });
      await lab.ask("node1", "touch fail");
      await write("stay", { run: { max_restarts: 1 } });
      await Promise.all([ok(up()), ok(once)]);
      assert.equal(await lab.ask("node2", "find . -name .muster"), "", "a joiner that is done leaves nothing");
      const { run, restarts } = await lab.status("c.yaml");
      assert.deepEqual(
        [run.state, restarts, trained("node2").filter((line) => /stay/.test(line)).length],
        ["succeeded", 1, 2],
      );
      assert.match(
        (await ok(lab.muster("logs c.yaml --host node2"))).stdout,
        /^\[node2:\d\] stay .*\n.*restart 1\n.* stay .*\n$/,
      );
      assert.match((await ok(up())).output, /succeeded/);
      assert.equal(trained("node1").filter((line) => /stay/.test(line)).length, 4, "and the run is not repeated");
    });
  });

  scenario("gives joiners hooks, mounts, a container and checkpoints", (stage) => {
    const job = `#!/bin/sh
echo had $(cat ckpt/* 2>/dev/null), "in $BOX, after $(cat /tmp/hooked)"
mkdir -p ckpt && echo "$1-$RANK" >ckpt/rank-$RANK && exec sleep 86400`;
    const publish = async (args) => {
      await write(args, {
        join: { min_rank_start: 2, target_ranks: 2 },
        run: { wait: false, collect: undefined, checkpoint: { path: "ckpt", every: 1 } },
        file_mounts: { "~/mounted": "job/source" },
        initialization_commands: ["echo init >>~/hooks"],
        setup_commands: ["echo setup >>/tmp/hooked"],
        docker: { image: `${IMAGE}:1`, run_options: [`${RUN_OPTIONS} -e BOX=container`] },
      });
      await lab.write("desk", { "job/go": job });
    };
    const logged = (pattern) =>
      eventually(async () => assert.match((await ok(lab.muster("logs c.yaml"))).stdout, pattern));

    stage("up", async () => {
      for (const host of ["node1", "node2"]) {
        await startDocker(lab, host);
        await dial(host, "--persist --devices cpu:1");
      }
      await publish("one");
      await ok(up());
      await logged(/^(\[node\d:\d\] had , in container, after setup\n){2}$/);
      assert.equal(await lab.ask("node2", "cat hooks mounted"), "init\none");
      const { results } = await lab.status("c.yaml");
      await eventually(async () =>
        assert.equal(await lab.ask("desk", `cat ${results}/checkpoints/latest/*`), "one-0\none-1"),
      );
    });

    stage("a later run resumes with every worker's part, and no hook runs again", async () => {
      await publish("two");
      await ok(lab.muster("up c.yaml -y --resume"));
      await logged(/^(\[node\d:\d\] had one-0 one-1, in container, after setup\n){2}$/);
      assert.equal(await lab.ask("node2", "cat hooks mounted"), "init\ntwo");
    });

    stage("Ctrl-C on one stops the run, and leaves nothing there", async () => {
      await lab.ask("node2", "pkill -INT -f 'muster joi[n]'");
      await eventually(async () => assert.deepEqual(await lab.processes("node2", /muster|sleep/), []), 90);
      assert.equal(await lab.ask("node2", "find . -name .muster; docker ps -aq"), "");
      await eventually(async () => assert.equal((await lab.status("c.yaml")).run.state, "stopped"));
    });

    stage("down cleans the other, which goes on waiting", async () => {
      await ok(lab.muster("down c.yaml -y"));
      assert.equal(await lab.ask("node1", "find . -name .muster; docker ps -aq"), "");
      assert.equal((await lab.processes("node1", /muster join/)).length, 1);
    });
  });

  it("tells a joiner and up of a hook that fails there", async () => {
    await write("one", { join: { join_timeout: 1, max_join_timeout: 6 }, setup_commands: ["echo no room; false"] });
    const [said, theirs] = await Promise.all([
      exits(1, up()),
      exits(1, lab.shell("node1", command("--devices cpu:3"), { MUSTER_TOKEN: TOKEN })),
    ]);
    for (const { output } of [said, theirs]) assert.match(output, /setup_commands\[0\][^]*no room/);
    assert.equal(await lab.ask("node1", "find . -name .muster"), "");
  });

  it("fails at max_join_timeout without a quorum", async () => {
    await dial("node1", "--persist --devices cpu:2");
    await write("stay", { join: { join_timeout: 1, max_join_timeout: 6 } });
    assert.match((await exits(1, up())).output, /The quorum was not met within max_join_timeout, 6 s: \d ranks joined/);
  });

  it("names a port that something else listens on", async () => {
    await lab.ask(
      "desk",
      "setsid -f python3 -m http.server 1337 &>/dev/null; until ss -Hltn sport 1337 | grep .; do sleep 0.3; done",
    );
    await write("stay");
    assert.match(
      (await exits(1, up())).output,
      /Port 1337 is in use on this machine. Give this stack its own controller.port/,
    );
  });

  it("leaves a joiner its results while they cannot be stored, and has them once it dials again", async () => {
    const joining = lab.shell("node1", command("--devices cpu:2"), { MUSTER_TOKEN: TOKEN });
    await write("stay", { join: { min_rank_start: 2, target_ranks: 2 }, run: { wait: false } });
    await ok(up());
    const { results } = await lab.status("c.yaml");
    await lab.ask("desk", `touch ${results}/node1`);
    await eventually(() => lab.ask("node1", "pkill -f '^sleep 86400'"));
    assert.match((await exits(1, joining)).output, /NOT copied back from node1[^]*They are kept in/);
    await lab.ask("desk", `rm ${results}/node1`);
    const moved = await exits(1, lab.shell("node1", command("--devices cpu:2 --path other"), { MUSTER_TOKEN: TOKEN }));
    assert.match(moved.output, /has results in \/home\/lab\/\.muster/);
    await exits(1, lab.shell("node1", command("--devices cpu:2"), { MUSTER_TOKEN: TOKEN }));
    assert.match(await lab.ask("desk", `cat ${results}/node1/joined/result`), /^stay stay/);
    assert.equal(await lab.ask("node1", "find . -name .muster"), "");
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

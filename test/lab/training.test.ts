import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { Manifest } from "../../library";
import { inLong } from "../support/files";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { changes, eventually, exits, filesUnder, FIXTURES, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("real training jobs", 3, (lab) => {
  inLong(it)("trains examples/pytorch-ddp on 2, 1 and 3 ranks to the weights of one process", async () => {
    const example = `${lab.checkout}/examples/pytorch-ddp`;
    await ok(lab.muster(`up ${example}/cluster.yaml -y`, { PYTHON: `${PYTHON_BIN}/python` }));
    assert.deepEqual(
      ["node1", "node2", "node3"].map((host) => lab.logins(host)),
      [1, 1, 1],
    );
    const { run, ranks } = await lab.status(`${example}/cluster.yaml`);
    assert.equal(run.state, "succeeded");
    assert.deepEqual(
      ranks.map(({ host }) => host),
      ["node1", "node1", "node2", "node3", "node3", "node3"],
    );

    const weightsIn = (text) => JSON.parse(/^weights (.*)$/m.exec(text)[1]);
    const single = (steps) =>
      lab.ask("desk", `${PYTHON_BIN}/python ${example}/train/train.py --single --steps ${steps}`).then(weightsIn);
    const distance = (a, b) => Math.max(...a.map((value, i) => Math.abs(value - b[i])));
    const [expected, oneStepShort] = await Promise.all([single(30), single(29)]);
    assert.ok(distance(expected, oneStepShort) > 1e-3, "the tolerance must tell one step from the next");
    for (const { rank, host } of ranks) {
      const log = filesUnder(lab.home(host, ".muster")).find((file) => file.endsWith(`rank-${rank}.log`));
      assert.ok(distance(expected, weightsIn(readFileSync(log, "utf8"))) < 1e-5, `rank ${rank}`);
    }
    await ok(lab.muster(`down ${example}/cluster.yaml -y`));
  });

  describe("a cargo project", () => {
    const main = readFileSync(`${FIXTURES}/crate/src/main.rs`, "utf8");
    const file = (args) => `
cluster:
  controller: {host: desk, path: /home/lab}
  workers:
    - {host: node1, local_devices: {cpu: 1}, nccl_socket_ifname: eth0, path: work}
    - {host: node2, local_devices: {cpu: 1}, nccl_socket_ifname: eth0, path: work}
publish: {source: ./crate, bin: target/release/train, args: [${args}], to: served}`;
    const manifest = () => Manifest.read(lab.home("desk", "served/tree"));
    const ranks = async () => [
      ...(await lab.processes("node1", /release\/train/)),
      ...(await lab.processes("node2", /release\/train/)),
    ];
    const logsShow = (pattern) =>
      eventually(async () => assert.match((await ok(lab.muster("logs rust.yaml"))).stdout, pattern));

    scenario("is published, edited, broken and mended", (stage) => {
      stage("publishes with the default recipe, runs, and warns of another rustc", async () => {
        await lab.write("desk", {
          "rust.yaml": file("--lr, 0.10"),
          "crate/Cargo.toml": readFileSync(`${FIXTURES}/crate/Cargo.toml`),
          "crate/src/main.rs": main,
          "crate/target/release/train": "stale",
        });
        await lab.write("node2", {
          ".profile": "PATH=~/bin:$PATH",
          "bin/rustc": '#!/bin/sh\n[ "$1" = -V ] && echo "rustc 0.0.1" || exec /usr/bin/rustc "$@"',
        });
        const { output } = await ok(lab.muster("up rust.yaml -y"));
        assert.match(output, /node2 built with rustc 0\.0\.1, and the publish with rustc 1\./);
        assert.doesNotMatch(output, /node1 built with/);
        await logsShow(/^\[node1:0\] edition one, rank 0, args \["--lr", "0.10"\]\n\[node2:1\] edition one, rank 1/);
        const { run, published_epoch, ...rest } = manifest();
        const rustc = await lab.ask("desk", "rustc -V");
        assert.deepEqual(rest, {
          bin: "target/release/train",
          args: ["--lr", "0.10"],
          origin: "./crate",
          rustc,
          built: true,
        });
        assert.ok(published_epoch >= Math.floor(statSync(lab.home("desk", "rust.yaml")).mtimeMs / 1000));
        assert.ok(published_epoch <= Math.ceil(statSync(lab.home("desk", "served/tree/.fdl-run.yml")).mtimeMs / 1000));
        assert.deepEqual((await lab.status("rust.yaml")).run, { id: run, state: "running" });
        assert.ok(!existsSync(lab.home("desk", "served/tree/target")), "build output is not published");
      });

      stage("changes nothing on a second up", async () => {
        const before = [manifest(), await ranks()];
        await lab.ask("desk", "touch crate/src/main.rs; echo ' # a comment' >>rust.yaml");
        assert.deepEqual(changes((await ok(lab.muster("up rust.yaml -yv"))).output), []);
        assert.deepEqual([manifest(), await ranks()], before);
      });

      stage("names the job that new args would end, and then restarts only the run", async () => {
        const [{ run }, before] = [manifest(), await ranks()];
        await lab.write("desk", { "rust.yaml": file("--lr, 0.2") });
        const preview = await exits(3, lab.muster("preview rust.yaml --exit-code"));
        assert.match(preview.output, new RegExp(`This change ends run ${run} \\(2 ranks: 2 running\\)`));
        assert.deepEqual([manifest().run, await ranks()], [run, before]);

        const changed = changes((await ok(lab.muster("up rust.yaml -yv"))).output);
        assert.deepEqual(
          changed.filter((change) => !/^update .*(probe|build|publish)$/.test(change)),
          ["replace launch"],
        );
        assert.notEqual(manifest().run, run);
        assert.deepEqual(
          (await ranks()).map((line) => line.replace(/^\d+ /, "")),
          Array(2).fill("./target/release/train --lr 0.2"),
        );
      });

      stage("shows the compiler's error, leaves no manifest and spares the running job", async () => {
        const before = await ranks();
        await lab.write("desk", { "crate/src/main.rs": main.replace("args);", "arguments);") });
        const { output } = await exits(1, lab.muster("up rust.yaml -y"));
        assert.match(output, /error\[E0425\]: cannot find value `arguments`/);
        assert.equal(manifest(), undefined);
        assert.deepEqual(await ranks(), before);

        // The state still holds the old inputs, so only the missing manifest says that there is work to do.
        await lab.write("desk", { "crate/src/main.rs": main });
        assert.deepEqual(changes((await ok(lab.muster("up rust.yaml -yv"))).output), ["update publish"]);
        assert.equal(manifest().built, true);
        assert.deepEqual(await ranks(), before);
      });

      stage("runs the fix, even when the file's date is older than the last build", async () => {
        await lab.write("desk", { "crate/src/main.rs": main.replace("edition one", "edition two") });
        await lab.ask("desk", "touch -d 2020-01-01 crate/src/main.rs");
        await ok(lab.muster("up rust.yaml -y"));
        await logsShow(/edition two, rank 0.*\n.*edition two, rank 1/);
        await ok(lab.muster("down rust.yaml -y"));
        assert.equal(await lab.ask("desk", "ls -A served"), "");
      });
    });
  });
});

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { IS_LONG } from "../support/files";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { eventually, ok } from "../support/process";
import { makeController } from "../support/recovery";
import { contentsOf } from "../support/results";
import { assertUndisturbed, HELD_TRAINING } from "../support/training";

const CASES = [
  {
    title: "shards, one of them half written as its host is destroyed",
    sharded: true,
    tear: "node1",
    loss: "stop",
    from: 20,
    ends: ["node3", "node2"],
  },
];
/** CI has these without --via, in resumed-training.test.ts and recovery.test.ts. */
const REPEATS = [
  { title: "shards, and no spare", sharded: true, pool: 2, loss: "stop", from: 40, ends: ["node2"] },
  { title: "rank 0 saving alone, and its host destroyed", loss: "stop", from: 40, ends: ["node3", "node2"] },
  { title: "shards, and the old host returning", sharded: true, loss: "cut", from: 40, ends: ["node3", "node2"] },
];

describeInLab("PyTorch under --via, with the desk unplugged", 4, (lab) => {
  const RESULTS = ".local/share/muster/results/c";

  for (const { title, sharded, tear, pool = 3, loss, from, ends } of [
    ...CASES,
    ...(IS_LONG ? REPEATS : []),
  ] as typeof CASES)
    it(`ends with the weights of an undisturbed run, with ${title}`, async () => {
      await makeController(lab, "node4", ["node1", "node2", "node3"]);
      if (tear) await lab.write(tear, { tear: "" });
      await lab.write("desk", {
        ...HELD_TRAINING,
        "c.yaml": yaml.stringify({
          available_node_types: {
            w: {
              num_workers: 2,
              compatible_ips: ["node1", "node2", "node3"].slice(0, pool),
              local_devices: { cpu: 1 },
            },
          },
          env: { GO: `${lab.shared}/go` },
          publish: { source: "train", bin: "held.py", args: ["--steps", "80", ...(sharded ? ["--sharded"] : [])] },
          run: {
            ...{ interpreter: `${PYTHON_BIN}/python`, checkpoint: { path: "checkpoints", every: "1s" } },
            ...{ on_lost_host: "recover", unreachable_timeout: "6s", min_ranks: 1, on_end: "down" },
          },
        }),
      });
      await ok(lab.muster("up c.yaml -y --via node4"));
      await lab.control("cut", "desk");

      const [run] = readdirSync(lab.home("node4", RESULTS)).filter((name) => /^\w{32}$/.test(name));
      const there = (...rest) => lab.home("node4", RESULTS, run, ...rest);
      await eventually(() => {
        assert.ok(existsSync(lab.home("node1", "held")));
        assert.equal(readdirSync(there("checkpoints/latest")).sort().at(-1), `step-0000${from}`);
        // The log follows the checkpoint home, and what has not come is lost with its host.
        assert.match(readFileSync(there("logs/rank-0.log"), "utf8"), /step 0:/);
      }, 120);
      if (tear)
        await eventually(() => assert.match(readFileSync(there("daemon.log"), "utf8"), /shard-000.pt is cut short/));
      await lab.control(loss as "stop", "node1");
      await eventually(() => assert.match(readFileSync(there("daemon.log"), "utf8"), /This is recovery 1/), 120);
      await lab.ask("node2", `touch ${lab.shared}/go`);
      if (loss === "cut") await lab.control("heal", "node1");
      await eventually(async () => {
        for (const host of [...ends, ...(loss === "cut" ? ["node1", "node4"] : [])])
          assert.equal(await lab.ask(host, "find . -name .muster"), "", readFileSync(there("daemon.log"), "utf8"));
      }, 180);

      await lab.control("heal", "desk");
      assert.match((await ok(lab.muster("wait c.yaml"))).stdout, new RegExp(`Run ${run} succeeded`));
      await ok(lab.muster("pull c.yaml"));
      const results = contentsOf(lab.home("desk", RESULTS, run));
      assert.deepEqual(
        JSON.parse(results["run.json"]).ranks.map(({ host }) => host),
        ends,
      );
      assert.match(
        results["logs/rank-0.log"],
        new RegExp(`step 0:[^]*muster: recovery 1[^]*resuming at step ${from}\\n`),
      );
      await assertUndisturbed(
        lab,
        ends.map((_, rank) => results[`logs/rank-${rank}.log`]),
      );
    });
});

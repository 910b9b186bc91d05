import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BLOWS, LOSSES, planLosses, type Loss } from "../faults/losses";
import { inLong, SEEDED } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { Troupe } from "../support/recovery";
import { contentsOf } from "../support/results";
import { scenario } from "../support/scenario";

const WALKS = Number(process.env.FAULT_WALKS ?? 1);
const SEED = Number(process.env.FAULT_SEED ?? SEEDED.seed);
const HOSTS = ["node1", "node2", "node3"];

describeInLab("a lost host and a killed daemon", 3, (lab) => {
  const troupe = new Troupe(lab);
  const attempts = async () => (await troupe.said()).split("starts again on").length;

  async function play(run, round, { loss, blow, rank, delay }: Loss) {
    await Promise.all([0, 1].map((each) => troupe.tell(each, `echo ${round} >ck/shard-$RANK`)));
    const saved = { "shard-0": String(round), "shard-1": String(round) };
    await eventually(() => assert.deepEqual(contentsOf(troupe.results(run, "checkpoints/latest/")), saved));
    const [before, tried, { isEarly, strike }] = [await troupe.status(), await attempts(), BLOWS[blow] ?? {}];
    const { host } = before.ranks[rank];
    if (isEarly) await strike(lab);
    const bringBack = await LOSSES[loss](lab, host);
    if (strike && !isEarly) {
      await eventually(async () => assert.ok((await attempts()) > tried));
      await sleep(delay).then(() => strike(lab));
    }
    // Nothing but status is typed.
    const after = await eventually(async () => {
      const status = await troupe.status();
      assert.deepEqual(
        [status.run, status.recoveries > before.recoveries],
        [{ id: run, state: "running" }, true],
        await troupe.said(),
      );
      return status;
    }, 240);
    await bringBack();
    const hosts = after.ranks.map((each) => each.host);
    if (!hosts.includes(host)) await troupe.isClean(host);
    await eventually(async () => {
      for (const each of HOSTS) {
        const ranks = Number(await lab.ask(each, "ps -u lab -o sess=,args= | grep '/g[o] ' | sort -u | wc -l"));
        assert.equal(ranks, Number(hosts.includes(each)), each);
      }
      for (const each of [0, 1]) {
        const starts = await troupe.starts(each);
        assert.match(starts[0], /has:$/);
        assert.equal(
          starts.at(-1),
          `rank ${each} of 2 on ${hosts[each]}, restart 0, has: shard-0:${round} shard-1:${round}`,
        );
      }
    }, 20);
    troupe.assertNoOverlap();
    assert.equal((await lab.processes("desk", /step\.js daemon/)).length, 1);
    console.log(
      `      rank ${rank}'s host was ${loss}, and the daemon ${blow}: the run went on, on ${hosts.join(" and ")}`,
    );
  }

  for (let seed = SEED; seed < SEED + WALKS; seed++) {
    inLong(scenario)(`leave one run going, from its last checkpoint, with seed ${seed}`, (stage) => {
      let run;
      stage("up", async () => {
        await troupe.write({ on_lost_host: "recover", unreachable_timeout: 6, checkpoint: { path: "ck", every: 1 } });
        run = await troupe.up();
      });
      planLosses(seed).forEach((loss, round) => stage(JSON.stringify(loss), () => play(run, round, loss)));
      stage("down", async () => {
        await ok(lab.muster("down c.yaml -y"));
        for (const host of HOSTS) await troupe.isClean(host);
        assert.match(readFileSync(troupe.results(run, "logs/rank-0.log"), "utf8"), /^rank 0 of 2 on node1/);
      });
    });
  }
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import * as yaml from "yaml";
import { quote } from "../../host/shell";
import { groupBy } from "../../plan/collections";
import { SEEDED } from "../support/files";
import { A100, addUser, installGpus } from "../support/gpus";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, ok } from "../support/process";

const JOBS = Number(process.env.CROWD_JOBS ?? 4);
const SEED = Number(process.env.CROWD_SEED ?? SEEDED.seed);
const [HOSTS, CONTROLLERS, USERS] = [
  ["node1", "node2", "node3"],
  ["desk", "node4"],
  ["user1", "user2", "user3"],
];
/** Workers, and the GPUs of each. A host has 4. */
const SIZES = [
  [1, 1],
  [1, 1],
  [1, 2],
  [1, 3],
  [1, 4],
  [2, 2],
  [2, 3],
  [3, 2],
  [3, 4],
];

// Each rank notes when it had which GPU.
const RANK = `#!/bin/bash
IFS=, read -ra gpus <<<"$CUDA_VISIBLE_DEVICES"
note() { echo "$EPOCHREALTIME $1 $2 $HOSTNAME:\${gpus[LOCAL_RANK]} $MASTER_PORT" >>$3; }
note began $1 $3; for ((i = 0; i < $2; i++)); do sleep 1; note held $1 $3; done; note ended $1 $3`;

describeInLab("a crowd of jobs", 4, (lab) => {
  const as = ({ user, controller }, script) =>
    lab.shell(
      controller,
      `sudo -iu ${user} bash -s <<<${quote(`PATH=${STAGE}/bin:${lab.checkout}/bin:$PATH; ${script}`)}`,
    );

  it(`never share a GPU and all run, though their controllers are killed: ${JOBS} with seed ${SEED}`, async () => {
    const record = `${lab.shared}/record`;
    await lab.ask("desk", `chmod a+rx ${lab.shared}; touch ${record}; chmod a+rw ${record}`);
    for (const host of HOSTS) await installGpus(lab, host, Array(4).fill(A100));
    for (const user of USERS) await addUser(lab, user, [...HOSTS, ...CONTROLLERS]);
    const shape = fc.record({
      user: fc.constantFrom(...USERS),
      controller: fc.constantFrom(...CONTROLLERS),
      size: fc.constantFrom(...SIZES),
      pool: fc.shuffledSubarray(HOSTS, { minLength: 3 }),
      seconds: fc.integer({ min: 5, max: 25 }),
      fate: fc.constantFrom("none", "none", "none", "none", "none", "withdrawn", "killed", "killed"),
      delay: fc.nat(8000),
      outage: fc.constantFrom(2, 10, 45),
    });
    const jobs = fc
      .sample(shape, { seed: SEED, numRuns: JOBS, unbiased: true })
      .map((job, at) => ({ ...job, name: `job${at}` }));
    // So that a small crowd has to wait too.
    Object.assign(jobs[0], { size: [3, 4], seconds: 20, fate: "none" });
    const [withdrawn, outages, tally] = [new Set<string>(), [], { queued: 0, kills: 0 }];

    for (const job of jobs) {
      const { name, size, pool, seconds, fate } = job;
      const file = yaml.stringify({
        available_node_types: { w: { num_workers: size[0], compatible_ips: pool, local_devices: { gpu: size[1] } } },
        publish: { source: "src", bin: "go", args: [name, String(seconds), record] },
        run: { queue: true },
      });
      await ok(
        as(job, `mkdir -p src; echo ${quote(RANK)} >src/go; chmod +x src/go; echo ${quote(file)} >${name}.yaml`),
      );
      const { output } = await ok(as(job, `muster up ${name}.yaml -y`));
      tally.queued += Number(output.includes("is queued"));
      if (fate === "none") continue;
      await sleep(job.delay);
      if (fate === "withdrawn") {
        withdrawn.add(name);
        await ok(as(job, `muster down ${name}.yaml -y`));
        continue;
      }
      // All that this user has on the controller: daemons, their operations and their connections.
      await lab.shell(job.controller, `sudo pkill -KILL -u ${job.user}`);
      tally.kills++;
      outages.push(sleep(1000 * job.outage));
      outages.push(outages.at(-1).then(() => as(job, "muster ls")));
    }
    await Promise.all(outages);
    for (const controller of CONTROLLERS) for (const user of USERS) await ok(as({ user, controller }, "muster ls"));

    const lines = () =>
      readFileSync(record, "utf8")
        .trim()
        .split("\n")
        .map((line) => {
          const [at, what, job, gpu, port] = line.split(" ");
          return { at: Number(at), what, job, gpu, start: `${job} ${port}` };
        });
    const due = jobs.filter(({ name }) => !withdrawn.has(name));
    await eventually(
      async () => {
        const ends = groupBy(
          lines().filter(({ what }) => what === "ended"),
          ({ start }) => start,
        );
        const missing = due.filter(
          ({ name, size }) =>
            ![...ends.values()].some((own) => own[0].job === name && own.length === size[0] * size[1]),
        );
        if (missing.length > 0) await sleep(2000);
        assert.deepEqual(
          missing.map(({ name }) => name),
          [],
        );
      },
      120 + 40 * JOBS,
    ).catch(async (error) => {
      for (const controller of CONTROLLERS)
        error.message += (
          await lab.shell(controller, "sudo sh -c 'tail /home/user?/.muster/*/.controller/*/daemon.log'")
        ).stdout;
      throw error;
    });

    for (const [gpu, own] of groupBy(lines(), (line) => line.gpu)) {
      const turns = own.sort((a, b) => a.at - b.at).filter((line, at) => line.start !== own[at - 1]?.start);
      assert.equal(new Set(turns.map(({ start }) => start)).size, turns.length, `two jobs had ${gpu} at once`);
    }
    assert.ok(tally.queued > 0, "no job had to wait");
    const starts = new Set(lines().flatMap(({ job, start }) => (withdrawn.has(job) ? [] : start))).size;
    console.log(
      `      ${tally.queued} were queued, ${withdrawn.size} withdrawn, and ${due.length} ran, in ${starts} starts, with ${tally.kills} kills`,
    );
  }).timeout(0);
});

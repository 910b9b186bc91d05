import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { STAGE, type Lab } from "./lab";
import { eventually, ok } from "./process";
import { namesIn } from "./results";
import { OFFLINE } from "./user";

/**
 * A rank that does what it is told: it runs each file that appears as SHARED/do-RANK-N, once, in its own shell.
 * It notes in SHARED/beats when and where it was alive, and says at its start what its checkpoint's folder holds.
 */
export const PUPPET = `#!/bin/bash
echo "rank $RANK of $WORLD_SIZE on $HOSTNAME, restart $TORCHELASTIC_RESTART_COUNT, has: $(cd "\${MUSTER_CHECKPOINT_DIR:-/var/empty}" 2>/dev/null && grep -r . | sort | xargs)"
[[ ! -e ~/stubborn ]] || trap '' TERM
while :; do
  echo "$EPOCHREALTIME $HOSTNAME $RANK $MASTER_PORT" >>$1/beats
  for order in "$1/do-$RANK-"*; do [[ -e $order ]] && mv "$order" "$1/doing-$RANK" && . "$1/doing-$RANK"; done
  sleep 0.1
done`;

/** One stack of puppets, whose file is c.yaml. */
export class Troupe {
  private orders = 0;

  constructor(readonly lab: Lab) {}

  write(run, type = {}, rest = {}) {
    return this.lab.write("desk", {
      "job/go": PUPPET,
      "c.yaml": yaml.stringify({
        available_node_types: {
          w: { num_workers: 2, compatible_ips: ["node1", "node2", "node3"], local_devices: { cpu: 1 }, ...type },
        },
        publish: { source: "job", bin: "go", args: [this.lab.shared] },
        run,
        ...rest,
      }),
    });
  }

  /** The result is the run's id. */
  async up(flags = "") {
    await ok(this.lab.muster(`up c.yaml -y ${flags}`));
    return (await this.status()).run.id;
  }

  status() {
    return this.lab.status("c.yaml");
  }

  /** Returns once the rank has begun on it. */
  async tell(rank, script) {
    const file = path.join(this.lab.shared, `do-${rank}-${String(this.orders++).padStart(4, "0")}`);
    writeFileSync(`${this.lab.shared}/order`, script);
    renameSync(`${this.lab.shared}/order`, file);
    await eventually(() => assert.ok(!existsSync(file), `rank ${rank} takes no orders`));
  }

  results(run, ...rest) {
    return this.lab.home("desk", ".local/share/muster/results/c", run, ...rest);
  }

  /** Until the controller's latest set has just these files. */
  hasSet(run, names) {
    return eventually(() => assert.deepEqual(namesIn(`${this.results(run, "checkpoints/latest")}/`), names));
  }

  /** What each start of this rank has said. */
  async starts(rank) {
    return (
      (await ok(this.lab.muster(`logs c.yaml --rank ${rank}`))).stdout
        .match(/rank \d+ of .*/g)
        ?.map((line) => line.trim()) ?? []
    );
  }

  /** Until the run is going on these hosts, in rank order, after so many recoveries. */
  runsOn(hosts, recoveries, seconds = 120) {
    return eventually(async () => {
      const status = await this.status();
      assert.deepEqual(
        [status.run.state, status.ranks.map(({ host }) => host), status.recoveries],
        ["running", hosts, recoveries],
        await this.said(),
      );
      return status;
    }, seconds);
  }

  async said() {
    return (await this.lab.shell("desk", "cat .muster/c/.controller/*/daemon.{log,out}")).stdout;
  }

  says(pattern, seconds = 120) {
    return eventually(async () => assert.match(await this.said(), pattern), seconds);
  }

  /** No start of the ranks began before the last one's were all gone. */
  assertNoOverlap() {
    const spans = new Map<string, number[]>();
    for (const [at, , , port] of readFileSync(`${this.lab.shared}/beats`, "utf8")
      .trim()
      .split("\n")
      .map((line) => line.split(" ")))
      spans.set(port, [
        Math.min(spans.get(port)?.[0] ?? Infinity, Number(at)),
        Math.max(spans.get(port)?.[1] ?? 0, Number(at)),
      ]);
    const inOrder = [...spans.values()].sort((a, b) => a[0] - b[0]);
    inOrder
      .slice(1)
      .forEach(([from], index) => assert.ok(from > inOrder[index][1], `start ${index + 1} ran beside the one before`));
  }

  isClean(host) {
    return eventually(
      async () =>
        assert.deepEqual(
          [await this.lab.processes(host), await this.lab.ask(host, "find . -path '*/.muster*'")],
          [[], ""],
          await this.said(),
        ),
      90,
    );
  }
}

/** Gives a host muster and a key of its own, which the `others` let in. */
export async function makeController(lab: Lab, host, others) {
  await lab.write(host, { ...OFFLINE, ".profile": `PATH=${STAGE}/bin:${lab.checkout}/bin:$PATH` });
  const key = await lab.ask(host, "ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519 && cat .ssh/id_ed25519.pub");
  for (const other of others) await lab.ask(other, `echo '${key}' >>.ssh/authorized_keys`);
}

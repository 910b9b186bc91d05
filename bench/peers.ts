// muster beside CHIA, Ansible and bare ssh, with hooks that do nothing.
import { readFileSync } from "node:fs";
import type { Lab } from "../test/support/lab";
import { closeConnections, CHIA, Figures, hostsFrom, inLab, ROUNDS, writeTrivial } from "./measure";

/** A number of hosts, and after a slash the milliseconds of a round trip to them. */
const CASES = (process.env.BENCH_HOSTS ?? "4,16,64,4/40").split(",").map((each) => each.split("/").map(Number));

/** The lab's kernel may have no way to delay packets, so ssh is sent through a relay. */
async function putFarAway(lab: Lab, hosts: readonly string[], trip: number): Promise<void> {
  const config = hosts.map(
    (host, index) => `Host ${host}\nHostName 127.0.0.1\nPort ${2201 + index}\nHostKeyAlias ${host}\n`,
  );
  await lab.write("desk", { "far-link.js": readFileSync(`${__dirname}/far-link.js`), ".ssh/config": config.join("") });
  await lab.ask(
    "desk",
    `setsid -f node far-link.js ${trip} ${hosts.join(" ")} &>/dev/null; until ssh node1 true; do sleep 0.1; done`,
  );
}

const PLAYBOOK = `
- hosts: all
  gather_facts: false
  strategy: free
  tasks:
    - command: "true"
    - copy: {src: payload/, dest: /tmp/payload/}
    - shell: "true && true"`;

export async function peers(): Promise<void> {
  const [seconds, ratios] = [new Figures(), new Figures()];
  for (const [size, trip] of CASES) {
    const [column, hosts] = [`${size} HOSTS${trip ? `, ${trip} MS` : ""}`, hostsFrom(1, size)];
    await inLab(size, 0, async (lab) => {
      const time = (row: string, command: string): Promise<void> => seconds.time(row, column, lab, command);
      const muster = `${lab.checkout}/bin/muster`;
      const ranks = `available_node_types: {w: {num_workers: ${size}, compatible_ips: [${hosts}], local_devices: {cpu: 1}}}`;
      await writeTrivial(lab, size);
      if (trip) await putFarAway(lab, hosts, trip);
      await lab.write("desk", {
        "play.yaml": PLAYBOOK,
        "job.yaml": `${ranks}\npublish: {source: job, bin: go}`,
        "job/go": "#!/bin/sh\nexec sleep 86400\n",
      });
      await lab.ask("desk", `${muster} ls`);
      for (let round = 0; round < ROUNDS; round++) {
        await time("ssh HOST true, all at once", `printf '%s\\n' ${hosts.join(" ")} | xargs -P 0 -I@ ssh @ true`);
        for (const [row, verb] of [
          ["up", "up"],
          ["up again", "up"],
          ["down", "down"],
        ])
          await time(`chia ${row}`, `${CHIA} ${verb} trivial.yaml -y`);
        const settings = "ANSIBLE_PIPELINING=1 ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3 LC_ALL=C.UTF-8";
        await time("ansible-playbook", `${settings} ansible-playbook -f ${size} -i ${hosts}, play.yaml`);
        await lab.ask("desk", "pkill -x ssh || :");
        const ours = (verb: string): string => `${muster} ${verb} trivial.yaml -y --stack round-${round}`;
        await time("muster up", ours("up"));
        await time("muster up again", ours("up"));
        await closeConnections(lab);
        await time("muster up again, new logins", ours("up"));
        await closeConnections(lab);
        await time("muster down", ours("down"));
      }
      await lab.ask("desk", `${muster} up job.yaml -y`);
      for (let round = 0; round < ROUNDS; round++)
        await time("muster up, edited source", `echo >>job/go; ${muster} up job.yaml -y`);
    });
    const against = { up: "up", "up again": "up again", "up again, new logins": "up again", down: "down" };
    for (const [ours, theirs] of Object.entries({
      ...against,
      "up, edited source": "up again",
    }))
      ratios.add(ours, column, seconds.of(`muster ${ours}`, column) / seconds.of(`chia ${theirs}`, column));
  }
  seconds.print("SECONDS");
  ratios.print("MUSTER / CHIA");
}

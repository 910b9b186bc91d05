// muster beside CHIA, with a real Ray on a head and three workers.
import { PYTHON_BIN } from "../test/support/lab";
import { CHIA, Figures, inLab, ROUNDS } from "./measure";

const SMALL = "--dashboard-agent-listen-port=0 --num-cpus=1 --object-store-memory=500000000";
const type = (name: string, host: string): string =>
  `  ${name}: {resources: {${name}: 1}, compatible_ips: [${host}], worker_env_commands: *env}`;

const FILE = `
provider: {head_ip: node1}
auth: {ssh_user: lab, ssh_private_key: /home/lab/.ssh/id_ed25519}
head_env_commands: &env ["export PATH=\${BENCH_BIN}:$PATH RAY_USAGE_STATS_ENABLED=0"]
available_node_types:
${[type("red", "node2"), type("green", "node3"), type("blue", "node4")].join("\n")}
head_start_ray_commands: [ray stop, ray start --head --port=6379 --include-dashboard=True ${SMALL}]
worker_start_ray_commands: [ray stop, "ray start --address=$RAY_HEAD_IP:6379 ${SMALL}"]`;

export function ray(): Promise<void> {
  return inLab(4, 0, async (lab) => {
    const seconds = new Figures();
    lab.env = { BENCH_BIN: PYTHON_BIN, RAY_USAGE_STATS_ENABLED: "0" };
    await lab.write("desk", { "ray.yaml": FILE });
    const steps = { UP: "up", "UP AGAIN": "up", DOWN: "down" };
    for (let round = 0; round < ROUNDS; round++) {
      for (const [name, program, flags] of [
        ["chia", CHIA, ""],
        ["muster", `${lab.checkout}/bin/muster`, `--stack round-${round}`],
      ]) {
        for (const [column, verb] of Object.entries(steps))
          await seconds.time(name, column, lab, `${program} ${verb} ray.yaml -y ${flags}`);
        // CHIA leaves some of Ray's processes.
        for (const host of ["node1", "node2", "node3", "node4"])
          await lab.ask(host, "pkill -9 -f 'site-packages/ra[y]|^ray::' || :");
      }
    }
    for (const column of Object.keys(steps)) seconds.ratio("muster / chia", column, "muster", "chia");
    seconds.print("REAL RAY, SECONDS");
  });
}

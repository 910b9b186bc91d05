import { STAGE, type Lab } from "./lab";

// It answers each query from /etc/gpus, with a line "MODEL,MIB" for each GPU, and /tmp/programs, with "GPU,PID,NAME".
const DRIVER = `#!/bin/bash
i=0
case $1 in
  --query-compute-apps=gpu_uuid,pid,process_name) [[ ! -e /tmp/programs ]] || sed 's/^/GPU-/; s/,/, /g' /tmp/programs ;;
  --query-gpu=index,uuid,name,memory.total) while IFS=, read -r model size; do echo "$i, GPU-$((i++)), $model, $size MiB"; done </etc/gpus ;;
  --query-gpu=uuid,memory.used,utilization.gpu) while read -r _; do echo "GPU-$i, $((100 + i)) MiB, $((10 * i++)) %"; done </etc/gpus ;;
  --query-gpu=driver_version) cat /etc/driver/version ;;
  *) exit 2 ;;
esac`;

export const A100 = "NVIDIA A100-SXM4-40GB,40960";
export const H100 = "NVIDIA H100 80GB HBM3,81559";

/** For every user of the host. */
export async function installGpus(lab: Lab, host, cards: string[], version = "") {
  await lab.write(host, { driver: DRIVER });
  await lab.ask(
    host,
    `sudo install -D driver /etc/driver/nvidia-smi; printf '%s\\n' ${cards.map((card) => `'${card}'`).join(" ")} | sudo tee /etc/gpus
     yes ${version || "''"} | head -n ${cards.length} | sudo tee /etc/driver/version
     echo 'PATH=/etc/driver:${STAGE}/bin:${lab.checkout}/bin:$PATH' | sudo tee /etc/profile.d/driver.sh`,
  );
}

/** Another Unix user on these hosts, with the lab's key. */
export async function addUser(lab: Lab, user, hosts) {
  const key = lab.read("desk", ".ssh/id_ed25519");
  for (const host of hosts)
    await lab.ask(
      host,
      `sudo useradd -m -s /bin/bash -p '*' ${user} && sudo -u ${user} bash -ec 'cd; mkdir -p .ssh .cache/muster; : >.cache/muster/command-plugin-unavailable
        umask 077; echo "$0" >.ssh/id_ed25519; ssh-keygen -yf .ssh/id_ed25519 >.ssh/authorized_keys' '${key}'`,
    );
}

import { readFileSync } from "node:fs";
import { STAGE, type Lab } from "./lab";
import { FIXTURES } from "./process";

export const A100 = "NVIDIA A100-SXM4-40GB,40960";
export const H100 = "NVIDIA H100 80GB HBM3,81559";

/** For every user of the host. */
export async function installGpus(lab: Lab, host, cards: string[]) {
  await lab.write(host, { driver: readFileSync(`${FIXTURES}/nvidia-smi.sh`, "utf8") });
  await lab.ask(
    host,
    `sudo install -D driver /etc/driver/nvidia-smi; printf '%s\\n' ${cards.map((card) => `'${card}'`).join(" ")} | sudo tee /etc/gpus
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

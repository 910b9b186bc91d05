import { words } from "../../host/shell";
import type { Lab } from "./lab";

const CLOUD_INIT = "/opt/muster-test/cloud-init";

/** The user of Ubuntu's image on AWS, as a second name of the lab's. */
export function addUbuntu(lab: Lab, host) {
  return lab.ask(
    host,
    `echo ubuntu:x:2222:2222::/home/lab:/bin/bash | sudo tee -a /etc/passwd; echo 'ubuntu:*:19000::::::' | sudo tee -a /etc/shadow`,
  );
}

/**
 * Has Debian's cloud-init take in this user data, from a folder and with no look-up. It runs boot hooks, and leaves
 * the rest in ~/boot/lib/cloud/instance. What systemd-run is asked goes to /run/timers.
 */
export async function runCloudInit(lab: Lab, host, userData, id = "i-1") {
  await lab.write(host, {
    "boot/user-data": userData,
    "boot/meta-data": `instance-id: ${id}`,
    "boot/cloud.cfg":
      "{datasource_list: [NoCloud], network: {config: disabled}, preserve_hostname: true, system_info: {distro: debian}}",
    "boot/systemd-run": '#!/bin/sh\necho "$@" >>/run/timers',
  });
  const script = `mkdir -p /etc/cloud lib/cloud/seed/nocloud-net && cp cloud.cfg /etc/cloud && cp user-data meta-data lib/cloud/seed/nocloud-net
    mount --bind lib /var/lib && PATH=$PWD:$PATH PYTHONPATH=${CLOUD_INIT}/usr/lib/python3/dist-packages ${CLOUD_INIT}/usr/bin/cloud-init init`;
  await lab.ask(host, `cd boot && sudo unshare --mount bash -c ${words([script])}`);
}

/** In how many seconds each timer that was set would shut the host down. */
export async function timersOn(lab: Lab, host) {
  const [uptime, ...timers] = (await lab.ask(host, "cat /proc/uptime /run/timers")).split("\n");
  return timers.map((line) => Number(/--on-boot=(\d+) systemctl poweroff$/.exec(line)[1]) - parseFloat(uptime));
}

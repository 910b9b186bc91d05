import { PYTHON_BIN, type Lab } from "./lab";
import { eventually } from "./process";

export const RAY_ENV = `export PATH=${PYTHON_BIN}:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_DISABLE_IMPORT_WARNING=1`;

/** Bash that lets what follows it into the Ray of a stack whose head is on this host, and in no container. */
export const rayLogin = (stack = "*") => `${RAY_ENV}; . ~/.muster/${stack}/*/*/nodes/head/shim/login.sh`;

export const SMALL = "--num-cpus=0 --object-store-memory=80000000";
export const IMAGE = "127.0.0.1:5000/worker";

/** What the image lacks is mounted, so that it stays a few megabytes. */
export const RUN_OPTIONS = "-v /opt/muster-test:/opt/muster-test:ro";

/** Starts Docker and a registry on the host. What they hold outlasts a reboot. */
export async function bootDocker(lab: Lab, host) {
  await lab.write(host, {
    "registry.yml":
      "version: 0.1\nstorage: {filesystem: {rootdirectory: /home/registry}}\nhttp: {addr: '127.0.0.1:5000'}",
  });
  await lab.ask(
    host,
    `sudo mount -t cgroup2 none /sys/fs/cgroup && sudo mkdir -p /var/lib/docker /home/docker &&
     sudo mount --bind /home/docker /var/lib/docker && sudo mount -t tmpfs none /var/lib/containerd 2>/dev/null
     sudo setsid -f dockerd --bridge=none --iptables=false --ip-masq=false --group lab &>/tmp/dockerd.log
     sudo setsid -f docker-registry serve registry.yml &>/tmp/registry.log`,
  );
  await eventually(() => lab.ask(host, "docker version && : </dev/tcp/127.0.0.1/5000"));
}

/** As bootDocker, with IMAGE:1 and IMAGE:2 in the registry. Their user is not the host's. */
export async function startDocker(lab: Lab, host) {
  await bootDocker(lab, host);
  await lab.ask(
    host,
    `set -e; mkdir /tmp/image; cd /tmp/image; mkdir -p usr/bin etc home/ray; mkdir -m 1777 tmp; ln -s usr/bin bin
     for tool in bash sh cat chmod cp cut date env grep head hostname id ls mkdir mv od printenv rm setsid sleep tail touch tr uname; do cp -L "$(type -P $tool)" usr/bin; done
     cp -L --parents $(ldd usr/bin/* | grep -o ' /[^ ]*\\|/lib64/[^ ]*' | sort -u) /lib/*-linux-gnu/lib{m,dl,rt,util,pthread}.so.? /lib/*-linux-gnu/lib{stdc++,gcc_s}.so.? .
     printf 'root:x:0:0::/root:/bin/bash\\nray:x:1000:1000::/home/ray:/bin/bash\\n' >etc/passwd; chmod 777 home/ray
     for tag in 1 2; do
       echo $tag >etc/edition; tar -c --owner=0 . | docker import -c 'USER 1000' -c 'ENV HOME=/home/ray' - ${IMAGE}:$tag
       docker push ${IMAGE}:$tag; docker rmi ${IMAGE}:$tag
     done`,
  );
}

/** The pid of every raylet on these hosts, by the custom resource that it offers. */
export async function raylets(lab: Lab, hosts) {
  const found: Record<string, string> = {};
  for (const host of hosts) {
    const lines = (await lab.ask(host, "ps -eww -o pid=,args= | grep '^ *[0-9]* /[^ ]*/raylet ' || :")).split("\n");
    for (const line of lines.filter(Boolean)) {
      const name =
        /--static_resource_list=\S*?\b(alpha|beta|gamma|delta|other|node:__internal_head__),/.exec(line)?.[1] ??
        "plain";
      found[`${name.replace(/node:.*/, "head")}@${host}`] = line.trim().split(" ")[0];
    }
  }
  return found;
}

/** Runs a Ray task on each resource, and gives what a Python expression came to there. */
export async function onEachResource(lab: Lab, headHost, address, resources, expression, stack?: string) {
  await lab.write(headHost, {
    "tasks.py": `import json, os, socket, ray
ray.init(address="${address}", logging_level="error")
task = ray.remote(num_cpus=0)(lambda: ${expression})
print(json.dumps(ray.get([task.options(resources={name: 1}).remote() for name in ${JSON.stringify(resources)}], timeout=120)))`,
  });
  return JSON.parse((await lab.ask(headHost, `${rayLogin(stack)}; python tasks.py`)).split("\n").at(-1));
}

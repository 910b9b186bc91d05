import { PYTHON_BIN, type Lab } from "./lab";
import { eventually, ok } from "./process";

export const INDEX = "http://10.77.0.10:8099";

/** Serves the lab's package index from the desk. */
export async function serveIndex(lab: Lab) {
  await lab.ask("desk", "setsid -f python3 -m http.server -d /opt/muster-test/index 8099 &>/tmp/index.log");
  await eventually(() => lab.ask("desk", ": </dev/tcp/127.0.0.1/8099"));
}

/** Those hosts then know of the index, and have no uv. */
export async function useIndex(lab: Lab, hosts, more = "") {
  await serveIndex(lab);
  for (const host of hosts) await lab.write(host, { ".profile": `export UV_DEFAULT_INDEX=${INDEX} ${more}` });
}

/** For a host that may not reach the desk. It has PyTorch from an index of its own. */
export async function giveIndex(lab: Lab, host) {
  await lab.ask(host, "sudo setsid -f python3 -m http.server -b 127.0.0.1 -d /opt/muster-test/index 8099 &>/dev/null");
  await eventually(() => lab.ask(host, ": </dev/tcp/127.0.0.1/8099"));
  await lab.write(host, {
    ".profile": `export UV_DEFAULT_INDEX=http://127.0.0.1:8099 ${withTorch(lab)} PATH=${PYTHON_BIN}:$PATH`,
  });
}

/** The index's PyTorch fits only this Python. Hosts that share a cache share the compiled modules too. */
export const withTorch = (lab: Lab) =>
  `UV_PYTHON=${PYTHON_BIN}/python UV_CACHE_DIR=${lab.shared}/uv HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1`;

export const requestsTo = async (lab: Lab) => Number(await lab.ask("desk", "wc -l </tmp/index.log"));

/** muster, as typed in a folder of the desk. */
export const musterIn = (lab: Lab, folder, args, env = {}) =>
  lab.shell("desk", `cd ${folder} && ${lab.checkout}/bin/muster ${args}`, { ...lab.env, ...env });

export async function copyExample(lab: Lab, name) {
  await ok(lab.shell("desk", `cp -r ${lab.checkout}/examples/${name} .`));
}

/** A stand-in driver with this many GPUs, for a host whose .profile is written already or not needed. */
export async function giveGpus(lab: Lab, host, count) {
  await lab.write(host, {
    "bin/nvidia-smi": `#!/bin/bash\nfor ((i = 0; i < ${count}; i++)); do echo $i, GPU-$i, H100, 80 MiB; done`,
  });
  await lab.ask(host, `printf '\\n%s\\n' 'PATH=~/bin:$PATH' >>.profile`);
}

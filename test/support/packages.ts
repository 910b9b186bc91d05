import { readdirSync } from "node:fs";
import type { Lab } from "./lab";
import { eventually, FIXTURES, ok, run } from "./process";

export const SERVER = "http://10.77.0.10:8098";
export const CONDA = "/opt/muster-test/conda/bin";
export const NEWER_PYTHON = () => readdirSync(CONDA).find((name) => /^python3\.\d\d$/.test(name));

/** Says which versions it can import. */
export const VERSIONS = `import os, sys
from importlib import metadata, util
found = [f"{name}={metadata.version(name)}" for name in "engine inhouse mid fastattn vend six iniconfig torch".split() if util.find_spec(name) or any(metadata.distributions(name=name))]
print("has", *found, *[name for name in ("ENGINE_HOME", "OF_FILE") if name in os.environ], *["newer-python"][: sys.version_info >= (3, 12)])`;

/** Serves the packages of make-packages.py from the desk, to hosts that then have uv and know of that server. */
export async function servePackages(lab: Lab, hosts) {
  await ok(run("/usr/bin/python3", [`${FIXTURES}/make-packages.py`, `${lab.shared}/served`]));
  await lab.ask("desk", `setsid -f python3 -m http.server -d ${lab.shared}/served 8098 &>/tmp/index.log`);
  await eventually(() => lab.ask("desk", ": </dev/tcp/127.0.0.1/8098"));
  for (const host of hosts) {
    await lab.write(host, {
      ".profile": `export PATH=~/bin:/usr/bin:/bin:~/later UV_DEFAULT_INDEX=${SERVER}/default UV_PYTHON_DOWNLOADS=never\n`,
      ".config/pip/pip.conf": `[global]\nindex-url = ${SERVER}/default\ntrusted-host = 10.77.0.10\ndisable-pip-version-check = true`,
      ".condarc": `channel_alias: ${SERVER}/conda\nchannels: [conda-forge]\nnotify_outdated_conda: false\nnumber_channel_notices: 0`,
    });
    await lab.ask(
      host,
      `python3 -m zipfile -e /opt/muster-test/index/uv/*.whl /tmp/uv && install -D /tmp/uv/*/scripts/uv bin/uv && mkdir later && ln -s ${CONDA}/${NEWER_PYTHON()} later`,
    );
  }
}

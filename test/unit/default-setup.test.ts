import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { script } from "../../host/shell";
import { exits, ok, run, scratch } from "../support/process";

// Nothing is installed here. Each stand-in notes its arguments, and leaves the files that the real one would.
const noting = (body = "") => `#!/bin/sh\necho "\${0##*/} $*" >>"$HOME/calls"\n${body}`;
const installer = `mkdir -p "$4/bin" "$4/etc/profile.d"; cp "$HOME/copyPlan/conda" "$4/bin"
echo 'conda() { echo "$1 $2 works"; }' >"$4/etc/profile.d/conda.sh"`;

function newMachine(architecture, checksumPasses = true) {
  const home = scratch({
    ".bashrc": "case $- in *i*) ;; *) return ;; esac\n",
    ".profile": "# as it came\n",
    "copyPlan/installer": installer,
    "copyPlan/conda": noting(
      'mkdir -p "$HOME/miniconda3/envs/chia_env/bin"; cp "$HOME/copyPlan/python" "$HOME/miniconda3/envs/chia_env/bin"',
    ),
    "copyPlan/python": noting(),
    "bin/uname": `#!/bin/sh\necho ${architecture}`,
    "bin/sudo": noting(),
    "bin/cloud-init": noting(),
    "bin/curl": noting('cp "$HOME/copyPlan/installer" "$5"'),
    "bin/sha256sum": `#!/bin/sh\n${checksumPasses}`,
  });
  const env = { HOME: home, PATH: `${home}/bin:${process.env.PATH}` };
  return {
    setUp: () => run("bash", ["-ec", `${script("worker/default-setup")}\ndefault_setup`], { env }),
    shell: async (...args) => (await ok(run("bash", args, { env }))).stdout.trim(),
    read: (file) => readFileSync(`${home}/${file}`, "utf8"),
  };
}

describe("the default setup", () => {
  for (const architecture of ["x86_64", "aarch64"]) {
    it(`leaves a chia_env on ${architecture}, and can be repeated`, async () => {
      const vm = newMachine(architecture);
      await ok(vm.setUp());
      const files = [vm.read(".bashrc"), vm.read(".profile")];
      await ok(vm.setUp());
      assert.deepEqual([vm.read(".bashrc"), vm.read(".profile")], files);
      const calls = vm
        .read("calls")
        .split("\n")
        .filter((call) => /^(curl|conda)/.test(call));
      assert.deepEqual(
        calls.map((call) => call.replace(/^curl .*\//, "")),
        [`Miniforge3-25.3.1-0-Linux-${architecture}.sh`, "conda create -qy -n chia_env python=3.10.19 pip"],
      );
      assert.equal(await vm.shell("-c", "source ~/.bashrc && conda activate chia_env"), "activate chia_env works");
      assert.equal(await vm.shell("--login", "-c", "conda activate chia_env"), "activate chia_env works");
    });
  }

  it("runs no installer whose checksum is wrong", async () => {
    const vm = newMachine("x86_64", false);
    await exits(1, vm.setUp());
    assert.doesNotMatch(vm.read("calls"), /^conda/m);
  });
});

import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";

/** Prints nothing, and leaves an index in the folder with one version of the package `inhouse`. */
const MAKE_INDEX = `import os, sys, zipfile
folder, version = sys.argv[1] + "/inhouse", sys.argv[2]
os.makedirs(folder)
name, info = f"inhouse-{version}-py3-none-any.whl", f"inhouse-{version}.dist-info"
with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
    wheel.writestr("inhouse.py", f"print('inhouse {version}')")
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: inhouse\\nVersion: {version}\\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    wheel.writestr(f"{info}/RECORD", "")
open(f"{folder}/index.html", "w").write(f'<a href="{name}">{name}</a>')`;
const OWN = "file:///home/lab/own";

describeInLab("a package that is on the group's index and on the default one", 1, (lab) => {
  const installed = async (files) => {
    await lab.ask("desk", "mkdir -p repo; rm -rf repo/*");
    await lab.write("desk", Object.fromEntries(Object.entries(files).map(([name, text]) => [`repo/${name}`, text])));
    return (await ok(musterIn(lab, "repo", "run -H node1 -- python -m inhouse"))).stdout.trim();
  };

  scenario("is taken from the index that its declaration's own tool would choose", (stage) => {
    stage("takes the group's for a pyproject.toml", async () => {
      await lab.write("node1", {
        "index.py": MAKE_INDEX,
        ".profile": "export UV_DEFAULT_INDEX=file:///home/lab/public",
      });
      await lab.ask(
        "node1",
        `python3 index.py own 1.0 && python3 index.py public 9.0 &&
        python3 -m zipfile -e /opt/muster-test/index/uv/*.whl /tmp/uv && install -D /tmp/uv/*/scripts/uv .local/bin/uv`,
      );
      const project = `[project]\nname = "lm"\nversion = "1"\ndependencies = ["inhouse"]\n[[tool.uv.index]]\nurl = "${OWN}"`;
      assert.equal(await installed({ "pyproject.toml": project }), "inhouse 1.0");
    });

    stage("takes the highest for --extra-index-url, unless the project has a rule of its own", async () => {
      const files = {
        "requirements.txt": "-r needs/base.txt\r\n",
        "needs/base.txt": `--extra-index-url ${OWN}\ninhouse`,
      };
      assert.equal(await installed(files), "inhouse 9.0");
      assert.equal(
        await installed({ ...files, "pyproject.toml": '[tool.uv]\nindex-strategy = "first-index"' }),
        "inhouse 1.0",
      );
      await ok(musterIn(lab, "repo", "down -y"));
    });
  });
});

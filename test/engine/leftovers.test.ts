import assert from "node:assert/strict";
import { eventually, exits, isAlive, ok, ROOT } from "../support/process";
import { job, User } from "../support/user";

describe("what a destroy can do without", () => {
  it("ends a plugin that a killed Pulumi has left, and nothing that runs on this machine as a host", async () => {
    const user = new User({
      // As the official language host does, this one outlives its engine.
      "bin/pulumi":
        '#!/bin/sh\n[ "$1" != up ] || { sleep 100000 >/dev/null 2>&1 & echo $! >~/plugin; echo $$ >~/engine; }\nPATH=${PATH#*:} exec pulumi "$@"',
      "c.yaml": job("publish: {source: src, bin: go, build: '[ ! -e ~/rank ] || { touch ~/building; sleep 100000; }'}"),
      "src/go": "#!/bin/sh\necho $$ >~/rank; exec sleep 100000",
    });
    await ok(user.muster("up c.yaml -y"));
    await eventually(() => ok(user.shell("test -s rank")));
    user.env.PATH = `${user.home}/bin:${user.env.PATH}`;
    const waiting = user.shell(`${ROOT}/bin/muster up c.yaml -y --rerun >said 2>&1`);
    await eventually(() => ok(user.shell("test -e building")));
    await ok(user.shell("kill -KILL $(cat engine)"));
    await exits(1, waiting);
    const alive = async (name) => (await user.shell(isAlive(`$(cat ${name})`))).status === 0;
    assert.equal(await alive("plugin"), true);
    await ok(user.muster("preview c.yaml"));
    assert.deepEqual([await alive("plugin"), await alive("rank")], [false, true]);
    await ok(user.muster("down c.yaml -y"));
  });

  for (const hasMuster of [true, false])
    it(`cleans the host with plain pulumi and no work folder, ${hasMuster ? "by way of the project's muster" : "and no muster"}`, async () => {
      const user = new User({
        "c.yaml": job(
          "publish: {source: src, bin: go}\nrun: {wait: true}\nprovider: {head_ip: localhost}\nhead_teardown_commands: [touch ~/torn]",
        ),
        "src/go": "#!/bin/sh\necho 1 >model.pt",
        "project/Pulumi.yaml": "name: muster\nruntime: nodejs",
      });
      await ok(user.muster("up c.yaml -y"));
      const { stdout: settings } = await ok(user.muster("env"));
      const data = "~/.local/share/muster";
      await ok(
        user.shell(`${settings}\nrm -r .muster/c/.controller ${data}/results; cd project
          ${hasMuster ? `mkdir node_modules; ln -s ${ROOT} node_modules/muster` : ""}
          export PULUMI_BACKEND_URL=file://$HOME/.local/share/muster/state PULUMI_CONFIG_PASSPHRASE_FILE=${data}/passphrase
          pulumi destroy --yes --skip-preview --stack c --config-file ${data}/stacks/Pulumi.c.yaml`),
      );
      const { stdout } = await ok(
        user.shell("find . -name .muster -o -name torn -o -name model.pt | cut -d/ -f2 | sort"),
      );
      // The run's watcher may have copied the model once more.
      assert.match(stdout, hasMuster ? /^\.local\ntorn\n$/ : /^(\.local\n)?muster-kept\n$/);
    });
});

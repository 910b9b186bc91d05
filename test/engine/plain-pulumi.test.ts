import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import * as path from "node:path";
import { changes, ok, ROOT } from "../support/process";
import { copyCheckout, User } from "../support/user";

describe("plain pulumi in a checkout", () => {
  it("runs the dev stack one step at a time, takes stack config, and destroys it after the checkout has moved", async () => {
    const user = new User({}, { PULUMI_CONFIG_PASSPHRASE: "only for this test" });
    const clone = copyCheckout();
    symlinkSync(path.join(ROOT, "node_modules"), path.join(clone, "node_modules"));
    user.env.PULUMI_BACKEND_URL = `file://${user.home}`;
    const { stdout: settings } = await ok(user.muster("env"));
    const pulumi = (args, cwd = clone) => ok(user.shell(`${settings}\npulumi ${args} --non-interactive`, cwd));

    await pulumi("stack init dev");
    await pulumi("up --yes --parallel 1");
    const outputs = JSON.parse((await pulumi("stack output --json")).stdout);
    assert.match(outputs.runId, /^[0-9a-f]{32}$/);
    assert.deepEqual([outputs.worldSize, outputs.hosts], [3, ["localhost"]]);
    assert.deepEqual(outputs.ranks[2], {
      rank: 2,
      host: "localhost",
      worker: "trainer-0",
      localRank: 2,
      device: "cpu",
    });
    await pulumi("preview --expect-no-changes");

    // As a destroy that was cut short leaves it.
    await pulumi("destroy --yes --skip-preview --target '**::cluster-launch' --target-dependents");
    await pulumi("up --yes --skip-preview");
    assert.equal((await ok(user.muster("logs any.yaml --stack dev --rank 0"))).stdout.match(/ weights/g).length, 2);

    await pulumi(`config set muster:args '["--steps", 100]'`);
    assert.ok(changes((await pulumi("up --yes --skip-preview")).output).includes("replace launch"));
    const { stdout: log } = await ok(user.muster("logs any.yaml --stack dev --rank 0"));
    assert.match(log, /step 100: loss 0\.1019\n\S+ weights/);

    const moved = path.join(user.home, "moved");
    await ok(user.shell(`mv ${clone} ${moved}`));
    await ok(user.shell(`cp -R ${ROOT}/dist ${moved}; echo late >$(echo .muster/dev/*/*/output)/late`));
    await pulumi("destroy --yes --stack dev", moved);
    assert.equal(
      (await ok(user.shell("cat .local/share/muster/results/dev/*/localhost/output/late"))).stdout,
      "late\n",
    );
    assert.ok(!existsSync(path.join(user.home, ".muster")));
  });
});

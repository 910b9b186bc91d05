// This installs from the package registries, so only CI runs it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { ok, ROOT, run } from "../support/process";
import { cloneCheckout, copyCheckout, User } from "../support/user";

describe("the package, installed outside the checkout", function () {
  this.timeout(900_000);

  async function install(what) {
    const user = new User({ "app/package.json": "{}" });
    // The user's own npm settings and cache serve the install. muster itself gets a new home.
    // With no pulumi on PATH, no package's script downloads a plugin.
    const env = { ...process.env, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };
    const app = `${user.home}/app`;
    await ok(run("npm", ["install", "--prefer-offline", "--no-audit", what], { cwd: app, env }));
    const shell = (script) => ok(user.shell(`PATH=${app}/node_modules/.bin:$PATH; ${script}`, app));
    assert.equal((await shell(`node -p 'typeof require("muster").Cluster.create'`)).stdout, "function\n");
    assert.match(
      (await shell("muster init && muster preview && muster up -y && muster logs && muster report")).stdout,
      /unseen points: 99\.5%/,
    );
    await shell("muster down -y");
    assert.ok(!existsSync(`${user.home}/.muster`));
    return { shell, user };
  }

  it("runs the main job and the examples from npm pack, with types for a program of one's own", async () => {
    const folder = new User().home;
    await ok(run("npm", ["pack", "--pack-destination", folder], { cwd: await builtCopy() }));
    const { shell } = await install(`${folder}/muster-0.1.0.tgz`);
    await shell(
      `cp -r node_modules/muster/examples . && ${ROOT}/node_modules/.bin/tsc --strict --skipLibCheck --module node16 --target es2023 examples/library/index.ts`,
    );
    const { output } = await shell(
      `eval "$(muster env)"; cd examples/library; export PULUMI_BACKEND_URL=file://$HOME PULUMI_CONFIG_PASSPHRASE=test
       pulumi stack init dev && pulumi preview --non-interactive`,
    );
    assert.match(output, /lab-launch create/);
    const points = JSON.parse((await shell("muster sweep examples/node-sgd/sweep.yaml -y --json")).stdout);
    assert.deepEqual(
      points.map(({ metrics }) => metrics.accuracy > 0.99),
      [false, true],
    );
  });

  it("runs the main job from a git URL", async () => install(`git+file://${await cloneCheckout()}`));
});

async function builtCopy() {
  const clone = copyCheckout();
  await ok(run("ln", ["-s", `${ROOT}/node_modules`, clone]));
  return clone;
}

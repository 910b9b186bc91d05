// This installs from the package registries, so only CI runs it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { exits, ok, ROOT, run } from "../support/process";
import { cloneCheckout, copyCheckout, job, User } from "../support/user";

// With no pulumi on PATH, no package's script downloads a plugin.
const NO_PULUMI = { ...process.env, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };

describe("the package, installed outside the checkout", function () {
  this.timeout(900_000);

  async function install(what) {
    const user = new User({ "app/package.json": "{}" });
    // The user's own npm settings and cache serve the install. muster itself gets a new home.
    const app = `${user.home}/app`;
    await ok(run("npm", ["install", "--prefer-offline", "--no-audit", what], { cwd: app, env: NO_PULUMI }));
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

  it("is put into a repo by init --pulumi, where plain pulumi needs no checkout", async () => {
    const user = new User(
      {
        "repo/go": '#!/bin/sh\necho "$1" | tee out',
        "repo/cluster.yaml": job("publish: {source: ., bin: go}\nrun: {wait: true}"),
      },
      { PULUMI_CONFIG_PASSPHRASE: "only for this test" },
    );
    const [repo, checkout] = [`${user.home}/repo`, await builtCopy()];
    await ok(
      user.shell(`cp -R ${ROOT}/dist ${checkout}; ${checkout}/bin/muster init --pulumi; rm -r ${checkout}`, repo),
    );
    await ok(
      run("npm", ["install", "--prefix", "infra", "--prefer-offline", "--no-audit"], { cwd: repo, env: NO_PULUMI }),
    );
    const shell = (script, cwd = repo) => user.shell(`PATH=${repo}/infra/node_modules/.bin:$PATH; ${script}`, cwd);
    const pulumi = (script) => ok(shell(`eval "$(muster env)"; export PULUMI_BACKEND_URL=file://$HOME; ${script}`));
    for (const stack of ["a", "b"])
      await pulumi(`pulumi stack init ${stack}; pulumi config set muster:args '["${stack}"]'; pulumi up --yes`);
    await pulumi("pulumi preview --stack a --expect-no-changes");

    assert.equal((await pulumi("muster logs")).stdout, "[localhost:0] b\n");
    assert.match((await ok(shell("muster preview"))).output, /This folder has a Pulumi project/);
    // By its name, a stack is found from anywhere, with no word of its backend.
    assert.equal((await ok(shell("muster exec --stack a -- cat out", user.home))).stdout, "a\n");
    const [, advised] = /run this there: (.*)/.exec((await exits(2, shell("muster down --stack a -y"))).output);
    await pulumi(`${advised} --yes; pulumi destroy --yes`);
    assert.match((await pulumi("muster logs")).stdout, /\] b\n/);
    assert.ok(!existsSync(`${user.home}/.muster`));
  });

  it("runs the main job from a git URL", async () => install(`git+file://${await cloneCheckout()}`));
});

async function builtCopy() {
  const clone = copyCheckout();
  await ok(run("ln", ["-s", `${ROOT}/node_modules`, clone]));
  return clone;
}

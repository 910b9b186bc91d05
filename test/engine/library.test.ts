import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { exits, filesUnder, FIXTURES, ok, ROOT } from "../support/process";
import { User } from "../support/user";

describe("someone's own Pulumi program", () => {
  it("describes a cluster in code, on a host that is an output, with its own provider and transform", async () => {
    const user = new User(
      {
        "infra/Pulumi.yaml": "name: theirs\nruntime: {name: nodejs, options: {typescript: false}}",
        "infra/index.js": readFileSync(`${FIXTURES}/own-program.js`),
        "infra/job/go": '#!/bin/sh\necho "$1 ${#TOKEN}" >~/ran',
      },
      { PULUMI_CONFIG_PASSPHRASE: "only for this test" },
    );
    user.env.PULUMI_BACKEND_URL = `file://${user.home}`;
    await ok(
      user.shell(
        `mkdir infra/node_modules && ln -s ${ROOT}/node_modules/@pulumi infra/node_modules && ln -s ${ROOT} infra/node_modules/muster`,
      ),
    );
    const { stdout: settings } = await ok(user.muster("env"));
    const pulumi = (args) => ok(user.shell(`${settings}\ncd infra; pulumi ${args} --non-interactive`));

    await pulumi("stack init dev");
    // A stack with no cluster is none of muster's business.
    const beside = await ok(user.shell(`cd infra/job; : >cluster.yaml; ${ROOT}/bin/muster down -y; rm cluster.yaml`));
    assert.match(beside.stdout, /nothing to take down/);
    assert.match(
      (await pulumi("up --yes")).output,
      /lab-unknown-1.invalid-claim create[^]*lab-localhost-claim created/,
    );
    assert.equal(readFileSync(path.join(user.home, "ran"), "utf8"), "localhost 15\n");
    const { resources } = JSON.parse((await pulumi("stack export")).stdout).deployment;
    const ours = resources.filter(({ urn, custom }) => custom && urn.includes("muster:index:"));
    assert.equal(ours.length, 7);
    for (const { provider, additionalSecretOutputs } of ours)
      assert.deepEqual([/::own::/.test(provider), additionalSecretOutputs.includes("archive")], [true, true]);
    assert.deepEqual(
      filesUnder(`${user.home}/.pulumi`).filter((file) => readFileSync(file).includes("canary-9a4b21c0")),
      [],
    );
    await pulumi("preview --expect-no-changes");

    const muster = async (args) => (await ok(user.shell(`cd infra; ${ROOT}/bin/muster ${args}`))).stdout;
    assert.equal(JSON.parse(await muster("status --json")).run.state, "succeeded");
    assert.equal(await muster(`exec -- sh -c 'echo \${#TOKEN} | tee late'`), "15\n");
    const [, results] = / are in (.*)/.exec(await muster("pull late --cluster lab"));
    assert.equal(filesUnder(results).filter((file) => file.endsWith("/late")).length, 1);
    assert.match(
      (await exits(2, user.shell(`cd infra; ${ROOT}/bin/muster logs --cluster x`))).output,
      /these clusters: lab\./,
    );

    const [, advised] = /run this there: pulumi (.*)/.exec((await exits(2, user.muster("down --stack dev -y"))).output);
    await pulumi(`${advised} --yes --skip-preview`);
    assert.equal(readFileSync(path.join(user.home, "at-delete"), "utf8"), "clean\n", "the host outlives its cleaning");
    assert.ok(!existsSync(path.join(user.home, ".muster")));
  });
});

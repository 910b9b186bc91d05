import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { filesUnder, FIXTURES, ok, ROOT } from "../support/process";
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

    await pulumi("destroy --yes --skip-preview");
    assert.equal(readFileSync(path.join(user.home, "at-delete"), "utf8"), "clean\n", "the host outlives its cleaning");
    assert.ok(!existsSync(path.join(user.home, ".muster")));
  });
});

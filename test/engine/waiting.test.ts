import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { eventually, exits, ok, ROOT, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

const GO = `#!/bin/bash
echo "edition $1 has $TOKEN"; printf '\\r10%%'; printf '\\r20%%'; printf '\\r30%%'
until [[ -e ~/finish ]]; do sleep 0.3; done; printf '\\r100%%\\n'`;

describe("an up that waits for its run", () => {
  let user;
  const file = 'env: {TOKEN: "${TOKEN}"}\npublish: {source: job, bin: go}\nrun: {wait: true}';
  before(() => (user = new User({ "job/go": GO, "cluster.yaml": job(file) }, { TOKEN: "canary-5be0c1" })));
  const said = (edition) => readFileSync(`${user.home}/said-${edition}`, "utf8");

  /** Returns once it shows the progress bar. */
  async function waitingUp(edition) {
    writeFiles(user.home, { [`said-${edition}`]: "" });
    const ending = user.shell(`echo $$ >pid; exec ${ROOT}/bin/muster up -y -- ${edition} &>said-${edition}`);
    await eventually(() => assert.match(said(edition), /has \[secret\]\n\r10%\r20%/));
    return { ending };
  }

  scenario("shows its output, and holds no lock", (stage) => {
    stage("another up replaces the run", async () => {
      const first = await waitingUp(1);
      const second = await waitingUp(2);
      await exits(1, first.ending);
      assert.match(said(1), /^Run \w+ was (replaced|stopped)/m);
      assert.doesNotMatch(said(1), /edition 2/);
      await ok(user.shell("kill -TERM $(cat pid)"));
      await exits(1, second.ending);
    });

    stage("an interrupt has left the run going", async () => {
      assert.match(said(2), /Interrupted. The run goes on/);
      assert.equal((await user.status("cluster.yaml")).run.state, "running");
    });

    stage("an output that is closed is no success", async () => {
      const { output } = await exits(1, user.shell(`set -o pipefail; ${ROOT}/bin/muster up -y -- 2 | true`));
      assert.match(output, /Nothing reads the output any more. The run goes on/);
    });

    stage("down works beside it", async () => {
      const { ending } = await waitingUp(2);
      await ok(user.muster("down -y"));
      await exits(1, ending);
      assert.match(said(2), /^Run \w+ was stopped before it finished/m);
      assert.ok(!existsSync(`${user.home}/.muster`));
    });

    stage("it ends with the run", async () => {
      const { ending } = await waitingUp(3);
      writeFiles(user.home, { finish: "" });
      await ok(ending);
      assert.match(said(3), /100%\nRun \w+ succeeded.\nIts results are in \S+\n$/);
      await ok(user.muster("down -y"));
    });
  });
});

// This installs from the package registries, so only CI runs it.
import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { ok, ROOT } from "../support/process";
import { cloneCheckout, User } from "../support/user";

describe("npm start in a fresh clone, with an empty home folder and no rsync, ssh, git or python", () => {
  it("installs what it needs, trains, says how to go on, and leaves the checkout clean", async function () {
    this.timeout(900_000);
    const user = new User();
    rmSync(path.join(user.home, ".cache"), { recursive: true });
    const clone = await cloneCheckout();
    // Where Pulumi's own download cannot be reached, micromamba brings it.
    await ok(user.shell(`bash ${ROOT}/test/bare-path.sh ~/bare micromamba`));
    const bare = (script) => ok(user.shell(`PATH=~/bare; ${script}`, clone));

    const { output } = await bare("npm start");
    assert.match(output, /Installed Pulumi [\d.]+ through /);
    assert.match(output, /\[localhost:2\] rank 2 of 3[^]*^Run \w+ succeeded/m);
    assert.match(output, /accuracy on 1000 unseen points: 99\.5%/);
    console.log(`      ${/Installed Pulumi [\d.]+ through [^,]*/.exec(output)[0]}`);

    const [logs, down] = ["log", "down"].map((word) => new RegExp(`${word}: +(bin/muster .*)`).exec(output)[1]);
    assert.match((await bare(logs)).stdout, /\[localhost:2\] rank 2 of 3 holds 2000 points/);
    await bare(`${down} -y`);
    const { weights } = JSON.parse(readFileSync(/trained model is (.*)/.exec(output)[1], "utf8"));
    assert.ok(output.includes(`weights: ${weights.map((weight) => weight.toFixed(4)).join(" ")}`));
    assert.ok(!existsSync(path.join(user.home, ".muster")));
    assert.equal((await ok(user.shell("git status --porcelain", clone))).stdout, "");
  });
});

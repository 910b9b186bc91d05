// This installs from the package registries, so only CI runs it.
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import * as path from "node:path";
import { ok } from "../support/process";
import { copyCheckout, User } from "../support/user";

describe("npm start in a fresh clone, with an empty home folder", () => {
  it("installs what it needs, trains, says how to go on, and leaves the checkout clean", async function () {
    this.timeout(900_000);
    const user = new User();
    rmSync(path.join(user.home, ".cache"), { recursive: true });
    user.env.PATH = user.env.PATH.split(":")
      .filter((folder) => !existsSync(path.join(folder, "pulumi")))
      .join(":");
    const clone = await copyCheckout();

    const { output } = await ok(user.shell("npm start", clone));
    assert.match(output, /Installed Pulumi [\d.]+ through /);
    assert.match(output, /RANK +HOST.*\n0 +localhost .* succeeded +0\n1 .*\n2 /);
    assert.match(output, /accuracy on 1000 unseen points: 99\.5%/);
    console.log(`      ${/Installed Pulumi [\d.]+ through [^,]*/.exec(output)[0]}`);

    const [logs, down] = ["log", "down"].map((word) => new RegExp(`${word}: +(bin/muster .*)`).exec(output)[1]);
    assert.match((await ok(user.shell(logs, clone))).stdout, /\[localhost:2\] rank 2 of 3 holds 2000 points/);
    await ok(user.shell(`${down} -y`, clone));
    assert.ok(!existsSync(path.join(user.home, ".muster")));
    assert.equal((await ok(user.shell("git status --porcelain", clone))).stdout, "");
  });
});

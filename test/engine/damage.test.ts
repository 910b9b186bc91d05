import assert from "node:assert/strict";
import * as fs from "node:fs";
import { eventually, exits, filesUnder, isAlive, ok, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

describe("the files around a stack's state", () => {
  scenario("may all be empty or cut short", (stage) => {
    let user: User;
    const rank = () => fs.readFileSync(`${user.home}/rank`, "utf8").trim();
    const damage = (cut: (bytes: Buffer) => Buffer) => {
      const data = `${user.home}/.local/share/muster`;
      const lock = JSON.stringify({ pid: 1, username: "me", hostname: "here" });
      const names = ["a.json", "a.json.attrs", "b.json.1f.tmp"];
      writeFiles(`${data}/state/.pulumi/locks/organization/muster/c`, Object.fromEntries(names.map((n) => [n, lock])));
      writeFiles(`${data}/state/.pulumi`, { "meta.yaml.attrs": "{}", "stacks/muster/c.json.attrs": "{}" });
      const folders = [`${data}/state`, `${user.home}/.cache/muster/projects`, `${user.home}/.cache/muster/plugins`];
      const files = [`${data}/stacks/Pulumi.c.yaml`, ...folders.flatMap(filesUnder)];
      for (const file of files.filter((each) => !/\/c\.json(\.whole)?$/.test(each)))
        fs.writeFileSync(file, cut(fs.readFileSync(file)));
    };

    stage("up", async () => {
      user = new User({
        "c.yaml": job("publish: {source: src, bin: go}\nenv: {GIVEN: '${TOKEN}'}"),
        "src/go": "#!/bin/sh\necho $$ >~/rank; exec sleep 100000",
      });
      user.env.TOKEN = "a-secret";
      await ok(user.muster("up c.yaml -y"));
      await eventually(() => assert.match(rank(), /^\d+$/));
    });

    stage("an up keeps the stack and its run", async () => {
      const before = rank();
      damage((bytes) => bytes.subarray(0, bytes.length / 2 - 1));
      await ok(user.muster("up c.yaml -y"));
      await ok(user.shell(isAlive(before)));
      assert.equal(rank(), before);
    });

    stage("a down ends the run, even if the state itself is empty too", async () => {
      damage(() => Buffer.alloc(0));
      const state = `${user.home}/.local/share/muster/state/.pulumi/stacks/muster/c.json`;
      fs.rmSync(state);
      fs.writeFileSync(state, "");
      await ok(user.muster("down c.yaml -y"));
      await exits(1, user.shell(`${isAlive(rank())} || exit 1`));
    });
  });
});

import assert from "node:assert/strict";
import { eventually, exits, ok } from "../support/process";
import { job, User } from "../support/user";

describe("this machine as a host", () => {
  it("runs and stops ranks as on a Mac, with ps in place of /proc and no setsid, flock or timeout", async () => {
    const absent = Object.fromEntries(
      ["setsid", "flock", "timeout"].map((name) => [`bin/${name}`, `#!/bin/sh\ntouch ~/used-${name}; exit 127`]),
    );
    const user = new User({
      ...absent,
      "job.yaml": job("publish: {source: src, bin: go}"),
      "src/go":
        "#!/bin/sh\n(sleep 100000 & echo $! $$ >~/pids); echo m >model.pt; ln -s $PWD/model.pt latest; exec sleep 100000",
    });
    Object.assign(user.env, { OSTYPE: "darwin23", PATH: `${user.home}/bin:${user.env.PATH}` });
    await ok(user.muster("up job.yaml -y"));
    const alive = async () => (await user.shell(`ps -o stat= -p "$(tr ' ' , <pids)" | grep -vc Z || :`)).stdout.trim();
    await eventually(async () => assert.equal(await alive(), "2"));
    assert.equal((await user.status("job.yaml")).run.state, "running");
    await ok(user.muster("down job.yaml -y"));
    assert.equal(await alive(), "0");
    assert.equal(
      (await ok(user.shell("cd .local/share/muster/results/job/*/localhost/one-0; ls; cat latest"))).stdout,
      "latest\nmodel.pt\nm\n",
    );
    assert.equal((await user.shell("echo used-*")).stdout, "used-*\n");
  });

  it("fails when a script's ray start leaves no Ray", async () => {
    const user = new User({
      "bin/ray": "#!/usr/bin/env python3\nraise SystemExit('no room')",
      "head.yaml": "provider: {head_ip: localhost}\nhead_start_ray_commands: [sh ~/start]",
      start: "~/bin/ray start --head --port=0; true",
    });
    assert.match((await exits(1, user.muster("up head.yaml -y"))).output, /passed but left no Ray running[^]*no room/);
    await ok(user.muster("down head.yaml -y"));
  });
});

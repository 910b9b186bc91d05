import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import { eventually, exits, isAlive, ok, ROOT, writeFiles } from "../support/process";
import { job, User } from "../support/user";

describe("the muster command", () => {
  it("refuses bad input with status 2 before it starts Pulumi", async () => {
    const user = new User({ "bad.yaml": job("publish: {source: nowhere, bin: go}"), "good.yaml": job("") });
    assert.match(
      (await exits(2, user.muster("up bad.yaml -y"))).output,
      /^bad.yaml:2: publish.source names .*nowhere, which is not a folder\n {2}fix:/,
    );
    assert.match((await exits(2, user.muster("up good.yaml"))).output, /Pass -y/);
    assert.match((await exits(2, user.muster("up missing.yaml -y"))).output, /^missing.yaml:1: cannot be read/);
    await exits(2, user.muster("up good.yaml --stack a/b -y"));
    await exits(2, user.muster("plan good.yaml --jsno"));
    assert.ok(!existsSync(path.join(user.home, ".local")));
  });

  it("says in the plan which VMs a run that waits would rent", async () => {
    const user = new User({
      "c.yaml": `aws_nodes: {burst: {count: 1, after: 2h, KeyName: key, InstanceType: g5.xlarge}}
available_node_types: {w: {compatible_ips: [gpu1, "@burst:0"], local_devices: {gpu: 1}}}
publish: {source: ., command: "true"}`,
    });
    assert.match(
      (await ok(user.muster("plan c.yaml"))).stdout,
      /Once the run has waited 2\.0 h, this rents @burst:0\./,
    );
  });

  it("plans with no Pulumi and no ssh on PATH", async () => {
    const user = new User();
    await ok(user.shell(`mkdir bin && ln -s ${process.execPath} bin/node`));
    const { stdout } = await ok(
      user.muster(`plan ${ROOT}/examples/pytorch-ddp/cluster.yaml --json`, {
        PATH: `${user.home}/bin`,
        PYTHON: "python",
      }),
    );
    const { placement, world_size, rank_workers } = JSON.parse(stdout);
    assert.deepEqual(placement[2], { type: "large", index: 0, host: "node3" });
    assert.deepEqual([world_size, rank_workers.map(({ ranks }) => ranks)], [6, [[0, 1], [2], [3, 4, 5]]]);

    const { output } = await exits(
      1,
      user.muster("env", { PATH: `${user.home}/bin`, NODE_OPTIONS: `--require ${ROOT}/test/fixtures/no-network.js` }),
    );
    assert.match(
      output,
      /no way of installing it worked:\n {2}the official download: .*no network.*\n {2}conda-forge: .*\n {2}Go: /,
    );
  });

  it("prefers an installed command plugin and language host to its own", async () => {
    const user = new User({
      "official/pulumi": "#!/bin/sh\necho v3.200.0",
      "official/pulumi-language-nodejs": "#!/bin/sh",
      ".pulumi/plugins/resource-command-v1.2.1/pulumi-resource-command": "#!/bin/sh",
    });
    const env = { PATH: `${user.home}/official:${user.env.PATH}`, PULUMI_HOME: `${user.home}/.pulumi` };
    assert.doesNotMatch((await ok(user.muster("env", env))).stdout, /PATH/);
    writeFiles(user.home, { "official/pulumi": "#!/bin/sh\necho v3.100.0" });
    assert.match(
      (await exits(1, user.muster("env", env))).output,
      /is Pulumi 3.100.0, and muster needs 3.125.0 or later/,
    );
  });

  it("keeps files of one name apart, and never uses an empty passphrase", async () => {
    const user = new User({ "a/cluster.yaml": job(""), "b/cluster.yaml": job("") }, { PULUMI_CONFIG_PASSPHRASE: "" });
    await ok(user.muster("up a/cluster.yaml -y"));
    await ok(user.muster("preview a/cluster.yaml --exit-code"));
    assert.deepEqual(await user.status("b/cluster.yaml"), {
      stack: "b-cluster",
      run: null,
      restarts: 0,
      results: null,
      listener: null,
      machines: [],
      tunnels: [],
      ranks: [],
      ray_address: null,
      nodes: [],
      hosts: [],
    });
    assert.match((await ok(user.muster("down b/cluster.yaml -y"))).output, /nothing to take down/);

    const passphrase = path.join(user.home, ".local/share/muster/passphrase");
    assert.equal(statSync(passphrase).mode & 0o777, 0o600);
    assert.ok(readFileSync(passphrase, "utf8").length > 40);
    // A stack follows its file when that moves, and never passes to another file of the same name.
    await ok(user.shell("mv a moved; mv moved/cluster.yaml moved/renamed.yaml; echo ' # other' >>b/cluster.yaml"));
    assert.match(
      (await exits(2, user.muster("down b/cluster.yaml -y"))).output,
      /These are up.*: cluster\. Name one with --stack/,
    );
    await ok(user.muster("down moved/renamed.yaml -y"));
    assert.ok(!existsSync(path.join(user.home, ".muster")));
  });

  it("is misled neither by what a crash has left nor by a preview or a slip of the user's", async () => {
    const user = new User({
      "job.yaml": job("publish: {source: src, bin: go}"),
      "try.yaml": job(""),
      "src/go": "#!/bin/sh",
    });
    await ok(user.muster("up job.yaml -y"));
    await ok(
      user.shell(`cd .local/share/muster; sed -i.old 's/muster:fileDigest/muster:replay/' stacks/Pulumi.job.yaml; cd state/.pulumi
        head -c 4096 stacks/muster/job.json >part; mv part stacks/muster/job.json
        mkdir -p locks/organization/muster/job; : >locks/organization/muster/job/emptied.json`),
    );
    assert.match((await ok(user.muster("preview job.yaml --exit-code"))).output, /state was cut off[^]*No changes/);
    await ok(user.muster("preview try.yaml --stack job"));
    assert.match((await exits(2, user.muster("down job -y"))).output, /There is no file job.* pass --stack job/);
    await ok(user.muster("down job.yaml -y"));
    assert.ok(!existsSync(path.join(user.home, ".muster")));
  });

  it("has plugins that end if Pulumi has gone before they were ready", async () => {
    for (const plugin of ["command-provider", "language-host"]) {
      const script = `timeout 60 node ${ROOT}/dist/toolchain/${plugin}.js 127.0.0.1:1 | true; echo \${PIPESTATUS[0]}`;
      assert.equal((await new User().shell(script)).stdout, "1\n", plugin);
    }
  });

  it("keeps the job and its folder until a change of path has built, and through a rotated token", async () => {
    const file = (path, build) =>
      job(`publish: {source: src, bin: go, build: "${build} \${TOKEN}", args: ["\${PWD}"]}`).replace(
        "local_",
        `path: ${path}, local_`,
      );
    const user = new User(
      { "job.yaml": file("one", "true"), "src/go": '#!/bin/sh\necho $$ "$1" >~/pid; exec sleep 100000' },
      { TOKEN: "first-token" },
    );
    Object.assign(user.env, { PWD: user.home, CDPATH: ".:/" });
    const rank = () =>
      eventually(async () => (await ok(user.shell(`read -r pid pwd <pid; ${isAlive("$pid")}; echo $pid $pwd`))).stdout);
    await ok(user.muster("up job.yaml -y"));
    const first = await rank();
    assert.ok(first.endsWith(` ${user.home}\n`));
    await ok(user.muster("up job.yaml -y", { TOKEN: "second-token" }));

    writeFiles(user.home, { "job.yaml": file("two", "false") });
    assert.match(
      (await exits(1, user.muster("up job.yaml -y"))).output,
      /This deletes one\/.muster\/.*MUSTER_OUTPUT_DIR/,
    );
    assert.equal(await rank(), first);

    writeFiles(user.home, { "job.yaml": file("two", "true") });
    await ok(user.muster("up job.yaml -y"));
    assert.notEqual(await rank(), first);
    assert.equal((await ok(user.shell("ls -A one two"))).stdout, "one:\n\ntwo:\n.muster\n");
    await ok(user.muster("down job.yaml -y"));
    assert.equal((await ok(user.shell("find . -name .muster"))).stdout, "");
  });
});

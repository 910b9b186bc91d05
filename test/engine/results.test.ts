import assert from "node:assert/strict";
import * as fs from "node:fs";
import { eventually, exits, isAlive, ok, ROOT, writeFiles } from "../support/process";
import { contentsOf } from "../support/results";
import { job, User } from "../support/user";

const resultsOf = (user, stack, run, host = "localhost") =>
  contentsOf(`${user.home}/.local/share/muster/results/${stack}/${run}/${host}`);

async function onBarePath(user: User) {
  await ok(user.shell(`bash ${ROOT}/test/bare-path.sh ~/bare pulumi pulumi-language-nodejs pulumi-resource-command`));
  user.env.PATH = `${user.home}/bare`;
  assert.equal((await user.shell("type -P rsync ssh git python python3")).stdout, "");
  return user;
}

describe("a machine with only Node, bash and the basic tools", () => {
  it("trains with npm start, and has the model after down", async () => {
    const user = await onBarePath(new User());
    const { output } = await ok(user.shell("npm start", ROOT));
    await ok(user.shell(`${/down: +(bin\/muster .*)/.exec(output)[1]} -y`, ROOT));
    const { weights } = JSON.parse(fs.readFileSync(/trained model is (.*)/.exec(output)[1], "utf8"));
    assert.ok(output.includes(`weights: ${weights.map((weight) => weight.toFixed(4)).join(" ")}`));
    assert.ok(!fs.existsSync(`${user.home}/.muster`));
  });

  it("is told what to install for a remote host, before anything starts", async () => {
    const file = job("publish: {source: src, bin: go}").replace("localhost", "far.invalid");
    const user = await onBarePath(new User({ "c.yaml": file, "src/go": "#!/bin/sh" }));
    const { output } = await exits(1, user.muster("up c.yaml -y"));
    assert.match(
      output,
      /needs rsync to copy the source to far.invalid.*\n.*needs ssh to reach far.invalid.*\n {2}fix: .* install rsync openssh/,
    );
    assert.ok(!fs.existsSync(`${user.home}/.local`));
    assert.match((await exits(1, user.muster("doctor c.yaml"))).output, /install rsync/);
  });
});

describe("results on this machine", () => {
  it("are copied when they are written late, or named only at down, and what is left out is said first", async () => {
    const file = (collect) => job(`publish: {source: src, bin: go}\nrun: {wait: true, collect: ${collect}}`);
    const user = new User({
      "c.yaml": file('["*.json"]'),
      "src/go": "#!/bin/sh\necho 1 >m.json; echo 2 >model.pt; echo 345 >junk",
    });
    await ok(user.muster("up c.yaml -y"));
    const { run } = await user.status("c.yaml");
    await ok(user.shell(`${ROOT}/bin/muster exec c.yaml -- sh -c 'echo {} >eval.json'`));
    writeFiles(user.home, { "c.yaml": file('["*.pt"]') });
    const { output } = await ok(user.muster("down c.yaml -y"));
    assert.match(output, /^This discards 1 file \(4 bytes\).*\n +4 bytes +junk on localhost[^]*Stopping the ranks/);
    assert.deepEqual(resultsOf(user, "c", run.id), {
      "one-0/m.json": "1",
      "one-0/eval.json": "{}",
      "one-0/model.pt": "2",
    });
  });

  it("that are written as the ranks stop, and left out, are foretold and then counted", async () => {
    const user = new User({
      "c.yaml": job('publish: {source: src, bin: go}\nrun: {collect: ["*.pt"]}'),
      "src/go":
        "#!/bin/bash\necho 1 >early; trap 'echo 2 >final.pt; echo 34 >late; exit' TERM; touch ~/began; sleep 100000 & wait",
    });
    await ok(user.muster("up c.yaml -y"));
    await eventually(() => ok(user.shell("test -e began")));
    assert.match(
      (await ok(user.muster("down c.yaml -y"))).output,
      /^This discards 1 file .*\n.* early .*\nThe ranks are running[^]*\nBy the time .*\nThis discards 2 files \(5 bytes\).*\n.* late /,
    );
  });

  it("past the limit outlast the next run's writes, and can be sent elsewhere at down", async () => {
    const file = (rest) => job(`publish: {source: src, bin: go}\nrun: {wait: true, ${rest}}`);
    const user = new User({
      "c.yaml": file("collect_limit: 1"),
      "src/go": "#!/bin/sh\necho version $1 >$MUSTER_OUTPUT_DIR/model.pt",
    });
    for (const version of [1, 2]) await ok(user.muster(`up c.yaml -y -- ${version}`));
    writeFiles(user.home, { "c.yaml": file("results: roomy") });
    await ok(user.muster("down c.yaml -y"));
    assert.equal(
      (await ok(user.shell("cat roomy/c/*/localhost/output/model.pt | sort; find . -name muster-kept"))).stdout,
      "version 1\nversion 2\n",
    );
  });

  it("keep the user's edit through exec and down, and have what was written in .cache or above the folder", async () => {
    const user = new User({
      "c.yaml": job("publish: {source: src, bin: go}\nrun: {wait: true}"),
      "src/go":
        "#!/bin/bash\nmkdir .cache ../sets; cd ..; mkdir ../out; cd -; echo 1 | tee notes.txt .cache/model.pt ../sets/idx ../../out/m",
    });
    await ok(user.muster("up c.yaml -y"));
    const { run, results } = await user.status("c.yaml");
    writeFiles(results, { "localhost/one-0/notes.txt": "mine" });
    await ok(user.muster("exec c.yaml -- touch later ../later"));
    await ok(user.muster("down c.yaml -y"));
    assert.deepEqual(resultsOf(user, "c", run.id), {
      "one-0/notes.txt": "mine",
      "one-0/later": "",
      "one-0/.cache/model.pt": "1",
      "one-0.above/later": "",
      "one-0.above/sets/idx": "1",
      "one-0.above-2/out/m": "1",
    });
  });

  it("need a folder that can be written to, which is checked before any host is touched", async () => {
    const user = new User({
      "c.yaml": job("publish: {source: src, bin: go}\nrun: {results: file/in}"),
      "src/go": "#!/bin/sh",
      file: "",
    });
    const message = /c.yaml:3: results go to \S+file\/in, which cannot be written to/;
    assert.match((await exits(2, user.muster("up c.yaml -y"))).output, message);
    assert.match((await exits(1, user.muster("doctor c.yaml"))).output, message);
    assert.ok(!fs.existsSync(`${user.home}/.muster`));
  });

  it("come home under Pulumi's setting for compressed state, and past a dead copier's lock", async () => {
    const user = new User(
      {
        "c.yaml": job("publish: {source: src, bin: go}"),
        "src/go": "#!/bin/sh\necho 1 >model.pt; echo $$ >~/pid; exec sleep 100000",
      },
      { PULUMI_DIY_BACKEND_GZIP: "true" },
    );
    await ok(user.muster("up c.yaml -y"));
    const { run } = await user.status("c.yaml");
    // As an earlier release left the state under that setting.
    await ok(user.shell("cd .local/share/muster/state/.pulumi/stacks/muster; rm -f c.json.*; gzip c.json"));
    await ok(user.shell("cd .muster/c/.controller/*; mkdir copying.lock; touch -t 202001010000 copying.lock"));
    await ok(user.muster("down c.yaml -y"));
    await exits(1, user.shell(`test -s pid || exit 2; ${isAlive("$(cat pid)")} || exit 1`));
    assert.deepEqual(resultsOf(user, "c", run.id), { "one-0/model.pt": "1" });
  });
});

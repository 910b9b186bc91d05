import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { changes, eventually, exits, filesUnder, isAlive, ok, ROOT, run, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { job, User } from "../support/user";

const MUSTER = path.join(ROOT, "bin/muster");
const SHOW = "console.log(JSON.stringify(process.argv.slice(2))); process.exitCode = process.env.STATUS";
const WORDS = [
  "",
  "a b",
  "'",
  '"',
  "$(touch ~/owned)",
  "${HOME}",
  "$${X}",
  "${host:HOME}",
  "*",
  "~/x",
  "1.10",
  "“q”",
  "a\nb",
  "--",
  "-d",
];

describe("muster run", () => {
  let user;
  const inRepo = (folder, ...args) => run(MUSTER, args, { cwd: path.join(user.home, folder), env: user.env });
  const muster = (...args) => inRepo("repo", ...args);
  beforeEach(() => {
    user = new User({ "repo/show.js": SHOW, "repo/sub/x": "", "repo/.gitignore": "data/", "repo/data/a": "1" });
  });
  afterEach(async () => {
    for (const { stack } of JSON.parse((await ok(muster("ls", "--json"))).stdout))
      await ok(muster("down", "-y", "-s", stack));
    assert.deepEqual(filesUnder(path.join(user.home, ".muster")), []);
  });

  scenario("runs a folder with no file", (stage) => {
    stage("hands over its words as typed, and has only the rank's output on stdout", async () => {
      const { stdout, output } = await ok(muster("run", "--", "node", "show.js", ...WORDS));
      assert.equal(stdout, `${JSON.stringify(WORDS)}\n`);
      assert.doesNotMatch(output, /fix:/);
    });

    stage("exits as the rank does, and is found from the folder and below it", async () => {
      const { output } = await exits(7, muster("run", "--devices", "cpu:2", "STATUS=7", "node", "show.js"));
      assert.match(output, /^\[localhost:\d\] \[\]$/m);
      const { stack, run, ranks } = JSON.parse((await ok(inRepo("repo/sub", "status", "--json"))).stdout);
      assert.deepEqual([stack, run.state, ranks.length], ["repo", "failed", 2]);
    });

    stage("names an ignored file that the program has missed, and sends it once it is asked to", async () => {
      assert.match(
        (await exits(1, muster("run", "cat", "data/a"))).output,
        /add this line to .musterignore: !\/data$/m,
      );
      writeFiles(user.home, { "repo/.musterignore": "!/data" });
      assert.equal((await ok(muster("run", "cat", "data/a"))).stdout, "1\n");
    });

    stage("saves a file under which up has nothing to do, and spares it once it is the user's", async () => {
      await ok(muster("run", "--save", "--", "node", "show.js", ...WORDS));
      const { output } = await ok(muster("up", "-yv"));
      assert.deepEqual([changes(output), /Stack repo is up/.test(output)], [[], true]);
      fs.appendFileSync(path.join(user.home, "repo/cluster.yaml"), "# mine\n");
      assert.match((await exits(2, muster("run", "true"))).output, /Stack repo is up from .*cluster.yaml/);
      assert.match((await exits(2, muster("run", "-s", "b", "--save", "true"))).output, /would overwrite cluster.yaml/);
    });

    stage("goes on meaning that stack after a run of another that never began", async () => {
      await exits(1, muster("run", "-s", "b", "pyhton"));
      assert.equal(JSON.parse((await ok(muster("status", "--json"))).stdout).stack, "repo");
    });
  });

  it("leaves the run going with -d, spares it if the next cannot start, and stops one on Ctrl-C", async () => {
    const stay = ["sh", "-c", "echo $$ >~/pid; echo going; exec sleep 600"];
    const pidIs = (state) =>
      eventually(() => ok(user.shell(`p=$(cat pid); ${state === "gone" ? "!" : ""} ${isAlive("$p")}`)));
    assert.equal((await ok(muster("run", "-d", "--", ...stay))).stdout, "");
    await pidIs("alive");
    assert.match((await exits(1, muster("run", "--replace", "pyhton", "t.py"))).output, /There is no program pyhton/);
    await pidIs("alive");

    const child = spawn(MUSTER, ["run", "--replace", "--", ...stay], {
      cwd: path.join(user.home, "repo"),
      env: user.env,
      detached: true,
    });
    await once(child.stdout, "data");
    process.kill(-child.pid, "SIGINT");
    assert.equal((await once(child, "close"))[0], 130);
    await pidIs("gone");
    assert.equal(JSON.parse((await ok(muster("status", "--json"))).stdout).run.state, "stopped");
  });

  it("refuses what cannot be meant, before it makes a stack", async () => {
    const refusals = [
      [["run"], /Give a command/],
      [["run", "python train.py"], /bash -c 'python train.py'/],
      [["run", "-H", "a,a", "true"], /names a twice/],
      [["run", "-H", "a:22", "true"], /A port goes in that file/],
      [["run", "--devices", "cpu:0", "true"], /--devices cannot be/],
    ];
    for (const [args, pattern] of refusals) assert.match((await exits(2, muster(...args))).output, pattern);
    assert.match((await exits(2, inRepo("", "run", "true"))).output, /Go to your project's folder/);
    assert.equal((await ok(muster("ls", "--json"))).stdout.trim(), "[]");
  });
});

describe("a file's command", () => {
  const logsOf = async (user) => (await ok(user.muster("logs"))).stdout.replace(/^\[localhost:\d\] /gm, "");

  it("gets --set, the words after --, and its host's values, and keeps a variable's value out of what is stored", async () => {
    const user = new User({
      "src/show.js": SHOW,
      ".profile": "export own=hosts",
      "cluster.yaml": job(`env: {A: "x:\${host:own}:\${host:folder}", B: "\${host:A}/\${GIVEN}"}
publish:
  source: src
  command: |
    test '\${TOKEN}' = "$(printf %s%s s3cret -value)"
    node show.js "$B" \${host:own}
  args: ["\${SEED}", "\${host:RANK}", "$\${host:RANK}", "\${MUSTER_OUTPUT_DIR}"]
run: {wait: true}`),
    });
    const set = "--set SEED=1.10 --set TOKEN=s3cret-value --set GIVEN=${host:own}";
    await ok(user.muster(`up -y ${set} -- \${host:own} 010`));
    const [b, own, seed, rank, literal, output, ...more] = JSON.parse(await logsOf(user));
    assert.deepEqual([b, own, seed, rank, literal], ["x:hosts:/${host:own}", "hosts", "1.10", "0", "${host:RANK}"]);
    assert.deepEqual([path.basename(output), more], ["output", ["${host:own}", "010"]]);
    assert.deepEqual(
      filesUnder(user.home).filter((file) => fs.readFileSync(file).includes("s3cret-value")),
      [],
    );
    assert.equal((await ok(user.muster("exec -- printenv A"))).stdout, "x:hosts:\n");
    await ok(user.muster(`preview --exit-code ${set} -- \${host:own} 010`));
    await exits(3, user.muster(`preview --exit-code ${set.replace("s3cret", "other")} -- \${host:own} 010`));
    assert.match((await exits(2, user.muster(`up -y ${set} --set SEDE=2`))).output, /has no \$\{SEDE\}/);
    await ok(user.muster("down -y"));
  });

  it("refuses to have each rank call torchrun, and under per: worker tells one process of them all", async () => {
    const file = (run) => `available_node_types:
  a: {compatible_ips: [localhost], local_devices: {cpu: 2}}
  b: {compatible_ips: [localhost], local_devices: {cpu: 1}}
publish: {source: src, command: bash go.sh}\nrun: {wait: true, ${run}}`;
    const user = new User({
      "cluster.yaml": file(""),
      "src/go.sh": `false && torchrun t.py
echo "\${RANK-no} $MUSTER_NODE_RANK/$MUSTER_NODE_COUNT $MUSTER_DEVICE_COUNT $PET_NPROC_PER_NODE" $MUSTER_NODE_ADDRESSES $(cat $MUSTER_HOSTFILE)`,
    });
    assert.match((await exits(1, user.muster("preview"))).output, /go.sh calls torchrun.*\s+fix: .*per: worker/);
    writeFiles(user.home, { "cluster.yaml": file("per: worker") });
    assert.doesNotMatch((await ok(user.muster("up -y"))).output, /calls torchrun/);
    const all = "127.0.0.1 127.0.0.1 127.0.0.1 slots=2 127.0.0.1 slots=1";
    assert.equal(await logsOf(user), `no 0/2 2 2 ${all}\nno 1/2 1 1 ${all}\n`);

    const { run } = await user.status("cluster.yaml");
    writeFiles(user.home, { "cluster.yaml": file("per: worker").replace("bash go.sh", "exit 3") });
    await ok(user.muster(`up -y --run ${run.id}`));
    assert.match((await ok(user.muster("runs"))).stdout, /succeeded .* bash go.sh/);
    await ok(user.muster("down -y"));
  });

  it("is not ended by a report in its source, and a preview names the files that would end it", async () => {
    const user = new User({
      "repo/c.yaml": job("publish: {source: ., command: sleep 600}"),
      "repo/a": "",
      "repo/b": "",
    });
    const inRepo = (line) => ok(user.shell(line.replaceAll("muster", MUSTER), path.join(user.home, "repo")));
    await inRepo(
      "muster up c.yaml -y; muster report c.yaml; muster report c.yaml -o seen.html; muster preview c.yaml --exit-code",
    );
    const { output } = await inRepo("echo 1 >a; mv b c; ln -s /etc/passwd far; muster preview c.yaml");
    assert.match(output, /Changed in the source since that run began: a, b \(gone\), c \(new\), far \(new\)\./);
    assert.match(output, /1 link to what is not published.*: far\.\n.*!\/far/);
    await inRepo("muster down c.yaml -y");
  });
});

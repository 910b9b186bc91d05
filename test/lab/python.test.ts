import assert from "node:assert/strict";
import { IS_LONG } from "../support/files";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { INDEX, musterIn, requestsTo, serveIndex, useIndex } from "../support/python";
import { IMAGE, RUN_OPTIONS, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";

/** Says what it can import, again and again if it is to stay. */
const REPORT = `import importlib.util, sys, time
while True:
    print("EDITION", sys.prefix.count(".python"), *[name for name in ("six", "iniconfig") if importlib.util.find_spec(name)])
    if "stay" not in sys.argv: break
    time.sleep(0.2)`;
const report = (edition) => REPORT.replace("EDITION", edition);
const UV = "/opt/muster-test/index/uv";

describeInLab("publish.python", 2, (lab) => {
  const run = (args, env = {}) => musterIn(lab, "repo", `run ${args}`, env);
  const inRepo = (files) =>
    lab.write("desk", Object.fromEntries(Object.entries(files).map(([name, text]) => [`repo/${name}`, text])));
  const installUv = (host) =>
    lab.ask(host, `python3 -m zipfile -e ${UV}/*.whl /tmp/uv && install -D /tmp/uv/*/scripts/uv .local/bin/uv`);

  scenario("makes an environment once for each declaration, on hosts that have no uv", (stage) => {
    const lastLine = async () => (await ok(musterIn(lab, "repo", "logs --rank 0 -n 1"))).stdout;

    stage("installs what requirements.txt and the file that it includes name", async () => {
      await serveIndex(lab);
      await lab.write("node1", { ".config/pip/pip.conf": `[global]\nindex-url = ${INDEX}` });
      await lab.write("node2", { ".bashrc": `case $- in *i*) ;; *) return ;; esac\nexport UV_INDEX_URL=${INDEX}` });
      await inRepo({
        "pyproject.toml": "[tool.ruff]",
        "requirements.txt": "-r needs/base.txt\r\n",
        "needs/base.txt": "six",
        "t.py": report("one"),
      });
      const { stdout } = await ok(run("-H node1,node2 -- python t.py"));
      assert.deepEqual(stdout.trim().split("\n").sort(), ["[node1:0] one 1 six", "[node2:1] one 1 six"]);
      assert.equal(await lab.ask("desk", "find . -name pyvenv.cfg -o -name uv"), "");
    });

    stage("installs nothing after an edit of the code, and gives exec the environment", async () => {
      const before = await requestsTo(lab);
      await inRepo({ "t.py": report("two") });
      await ok(run("-d -H node1,node2 -- python t.py stay"));
      await eventually(async () => assert.equal(await lastLine(), "[node1:0] two 1 six\n"));
      assert.equal(await requestsTo(lab), before);
      assert.equal((await ok(musterIn(lab, "repo", "exec -- python t.py"))).stdout, "two 1 six\n");
    });

    stage("shows uv's error, and leaves the running job and its packages alone", async () => {
      const before = await lab.processes("node1", /t\.py/);
      await inRepo({ "needs/base.txt": "iniconfig\nno-such-package" });
      assert.match(
        (await exits(1, run("--replace -H node1,node2 -- python t.py"))).output,
        /no-such-package was not found/,
      );
      assert.deepEqual([await lab.processes("node1", /t\.py/), before.length], [before, 1]);
      assert.equal(await lastLine(), "[node1:0] two 1 six\n");
    });

    stage("makes another for new dependencies, which a job that is kept does not see", async () => {
      await inRepo({ "needs/base.txt": "iniconfig" });
      await lab.ask("desk", "sed '$a run: {on_change: keep}' .local/share/muster/folders/*/repo.yaml >repo/keep.yaml");
      await ok(lab.muster("up repo/keep.yaml -s repo -y"));
      assert.equal(await lab.ask("node1", "ls -d .muster/repo/*/*/runs/.python/node1-0-* | wc -l"), "2");
      assert.equal((await ok(lab.muster("logs -s repo --rank 0 -n 1"))).stdout, "[node1:0] two 1 six\n");
      await ok(lab.muster("up .local/share/muster/folders/*/repo.yaml -s repo -y"));
      assert.equal((await ok(run("--replace -H node1 -- python t.py"))).stdout, "two 1 iniconfig\n");
    });

    stage("uses the host's own Python if told to, and leaves nothing", async () => {
      assert.match((await ok(run("--no-python -H node1 -- python3 t.py"))).stdout, /^two 0/);
      await ok(musterIn(lab, "repo", "down -y"));
      assert.equal(await lab.ask("node1", "find . -path './.ssh*' -o -path './.config*' -o -print"), ".");
    });
  });

  for (const [backend, requires, folder] of [
    ["setuptools.build_meta", "setuptools", "lm"],
    ...(IS_LONG ? [["hatchling.build", "hatchling", "src/lm"]] : []),
  ])
    it(`runs each edit of a package that ${requires} installs, with a lock and without`, async () => {
      await useIndex(lab, ["node1", "desk"]);
      const edition = (name) => ({ [`${folder}/__init__.py`]: `import six\ndef main(): print("${name}")` });
      await inRepo({
        ...edition("one"),
        "pyproject.toml": `[project]\nname = "lm"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six"]\nscripts = {train = "lm:main"}
[build-system]\nrequires = ["${requires}"]\nbuild-backend = "${backend}"`,
      });
      for (const isLocked of [false, true]) {
        if (isLocked)
          await installUv("desk").then(() => lab.ask("desk", ". ./.profile; cd repo; ~/.local/bin/uv lock"));
        await inRepo(edition("one"));
        assert.equal((await ok(run("-H node1 -- train"))).stdout, "one\n");
        const before = await requestsTo(lab);
        await inRepo(edition("two"));
        assert.equal((await ok(run(`-H node1 -- ${isLocked ? "uv run " : ""}train`))).stdout, "two\n");
        assert.equal(await requestsTo(lab), before);
      }
    });

  it("makes one for a local run, unless an environment is active", async () => {
    await useIndex(lab, ["desk"]);
    await inRepo({ "requirements.txt": "iniconfig", "t.py": report("here") });
    await lab.ask("desk", "python3 -m venv --without-pip own");
    const active = { VIRTUAL_ENV: "/home/lab/own", PATH: `/home/lab/own/bin:${await lab.ask("desk", "echo $PATH")}` };
    assert.equal((await ok(run("-- python t.py", active))).stdout, "here 0\n");
    assert.equal(await requestsTo(lab), 0);
    assert.equal((await ok(run("-- python t.py"))).stdout, "here 1 iniconfig\n");
  });

  it("sends its own uv to a host whose index has none, and says what to do if it has none either", async () => {
    await lab.write("node1", {
      ".profile": "export UV_DEFAULT_INDEX=file:///none UV_FIND_LINKS=/opt/muster-test/index/six UV_NO_INDEX=1",
    });
    await inRepo({ "requirements.txt": "--no-index\nsix", "t.py": report("sent") });
    assert.match(
      (await exits(1, run("-H node1 -- python t.py"))).output,
      /uv is not installed here, and could not be fetched/,
    );
    await installUv("desk");
    const PATH = `/home/lab/.local/bin:${await lab.ask("desk", "echo $PATH")}`;
    assert.equal((await ok(run("-H node1 -- python t.py", { PATH }))).stdout, "sent 1 six\n");
  });

  it("makes one in a container and on a joiner, which then fetches only what changes", async () => {
    await Promise.all([serveIndex(lab), startDocker(lab, "node1")]);
    await inRepo({ "requirements.txt": "six", "t.py": report("one"), "old.py": "", "data.bin": Buffer.alloc(1 << 20) });
    await lab.write("desk", {
      "cluster.yaml": `
cluster:
  controller: {host: desk, path: "~", join: {discovery: true, min_rank_start: 2, target_ranks: 2, token: "${"ab".repeat(16)}"}}
  workers: []
available_node_types:
  boxed:
    compatible_ips: [node1]
    local_devices: {cpu: 1}
    docker: {image: "${IMAGE}:1", run_options: ["${RUN_OPTIONS} -v /usr:/usr:ro -v /lib:/lib:ro"]}
env: {UV_DEFAULT_INDEX: "${INDEX}", UV_PYTHON: ${PYTHON_BIN}/python}
publish: {source: repo, bin: t.py, python: true}
run: {wait: true}`,
    });
    const join = `${lab.checkout}/bin/muster join desk --devices cpu:1 --persist`;
    await lab.ask("node2", `MUSTER_TOKEN=${"ab".repeat(16)} setsid -f ${join} &>join.log`);
    const source = () => lab.ask("node2", "cd .muster/*/*/*/source && stat -c %i,%z data.bin && ls");
    await ok(lab.muster("up -y"));
    assert.equal((await ok(lab.muster("logs"))).stdout, "[node1:0] one 1 six\n[node2:1] one 1 six\n");

    const [requests, held] = [await requestsTo(lab), await source()];
    await inRepo({ "t.py": report("two") });
    await lab.ask("desk", "rm repo/old.py");
    await ok(lab.muster("up -y"));
    assert.equal((await ok(lab.muster("logs"))).stdout, "[node1:0] two 1 six\n[node2:1] two 1 six\n");
    assert.deepEqual([await requestsTo(lab), await source()], [requests, held.replace("old.py\n", "")]);
    await ok(lab.muster("down -y"));
    assert.equal(await lab.ask("node1", "ls -A | grep muster || :"), "");
  });
});

import assert from "node:assert/strict";
import { withArguments } from "../../config/job";
import { assertDeployable } from "../../config/load";
import { launcherIn } from "../../run/publish/launchers";
import { planPython } from "../../store/source/python";
import { rayJobOf } from "../../run/launch/ray-job";
import { siteOf } from "../../host/site";
import { assertEachMatches, load, problemsOf } from "../support/files";
import { scratch } from "../support/process";
import { snapshot } from "../support/source";
import { job } from "../support/user";

const warningsOf = (text) => load(text).warnings.map(({ line, message, fix }) => `${line}: ${message} | ${fix}`);

describe("what a file says is to be run", () => {
  const refusals = {
    "publish: {source: .}": /^2: publish.bin is missing \| .*publish.command/,
    "publish: {source: ., bin: a, command: b}": /publish.command stands beside publish.bin/,
    "publish: {source: ., command: b}\nrun: {interpreter: python}": /^3: run.interpreter is for publish.bin/,
    "publish: {source: ., command: b}\nrun: {per: worker, launcher: flodl}":
      /^3: run.per is worker, and run.launcher flodl/,
    "publish: {source: ., command: b}\nrun: {launcher: ray}": /^3: run.launcher is ray, and the file starts no Ray/,
    "publish: {source: ., bin: a, python: {verison: 3}}": /did you mean version\?/,
    "publish: {source: '${host:HOME}', bin: a}":
      /which no host can fill in \| write .* in env, path, publish.args or run/,
    "env: {A: '${host:no name}'}": /env.A uses \$\{host:no name\}, which no host can fill in/,
  };
  for (const [text, pattern] of Object.entries(refusals))
    it(`refuses ${JSON.stringify(text)}`, () => assert.match(problemsOf(job(text)).join("\n"), pattern));

  it("refuses arguments only after a command that would lose them", () => {
    const deploy = (command) => () =>
      assertDeployable(load(job(`publish: {source: ., command: ${JSON.stringify(command)}, args: [x]}`)), {
        preview: true,
      });
    for (const command of ["t # why", "t;", "t &", "for i in 1; do t; done", "(t)", "cat <<E\nx\nE", "t | 'a' # $@"])
      assertEachMatches(problemsOf(deploy(command)), [/no argument can follow \| write "\$@"/]);
    for (const command of ["t ' # x'", "t $(nproc)", "t\n# the end\n", 'for i in 1; do t "$@"; done', "t --until done"])
      deploy(command)();
  });

  it("puts arguments after a command that has another program's $1 or $*", () => {
    assert.equal(withArguments("t $(awk '{print $1 $*}')", ["x"]), `t $(awk '{print $1 $*}') "$@"`);
    assert.equal(withArguments(`t "it's" "$@" 'x'`, ["x"]), `t "it's" "$@" 'x'`);
  });

  it("warns of what only a shell would expand, with the spelling that works", () => {
    const text = `env: {LD_LIBRARY_PATH: "/x:$LD_LIBRARY_PATH", HF_HOME: ~/hf, FINE: "pa$sword \${host:HOME} a~/b"}
publish: {source: ., bin: t, args: [--out=$MUSTER_OUTPUT_DIR, $PRICE]}`;
    assertEachMatches(warningsOf(job(text)), [
      /^2: env.LD_LIBRARY_PATH has \$LD_LIBRARY_PATH.*\| write \$\{host:LD_LIBRARY_PATH\}/,
      /^2: env.HF_HOME has ~.*\| write \$\{host:HOME\}/,
      /^3: publish.args\[0\].*\$\{host:MUSTER_OUTPUT_DIR\}/,
    ]);
    assert.deepEqual(warningsOf(job("publish: {source: ., command: sh, args: [-c, echo $RANK]}")), []);
  });

  it("refuses two floDl agents on one machine", () => {
    const text = `available_node_types: {w: {compatible_ips: [a], num_workers: 2, local_devices: {gpu: 1}}}
publish: {source: ., bin: t}\nrun: {launcher: flodl}`;
    assertEachMatches(problemsOf(text), [/w 0 on a and w 1 on a are on one machine.*\| make them one worker/]);
  });
});

describe("a Ray file", () => {
  const FILE =
    "provider: {type: local, head_ip: h, external_head_ip: out, worker_ips: [w]}\nauth: {ssh_user: u, ssh_proxy_command: nc %h %p}";

  it("says nothing of keys that ask for nothing", () => {
    assert.deepEqual(warningsOf(`${FILE}\ncluster_synced_files: []\nfile_mounts_sync_continuously: False`), []);
    assertEachMatches(warningsOf(`${FILE}\ncluster_synced_files: [a]`), [/cluster_synced_files is ignored/]);
  });

  it("reaches its workers through the head's own route", () => {
    const route = (host) => siteOf({ name: "s", id: "i" }, host, load(FILE).logins.get(host), "~").ssh.join(" ");
    assert.equal(route("h"), "-l u -oProxyCommand=nc %h %p out");
    assert.match(route("w"), /^-l u -oProxyCommand=ssh -l u '-oProxyCommand=nc %%h %%p' .* -W '\[%h\]:%p' out w$/);
  });

  it("leaves out of a driver's upload the data that Ray would refuse, and any value of a variable", () => {
    const { tree } = snapshot(
      scratch({ "src/a b.bin": Buffer.alloc(201 << 20), "src/m.py": "", "src/c.json": "{}" }),
      "src",
    );
    const { runtime_env } = JSON.parse(rayJobOf({ PLAIN: "1", TOKEN: "${TOKEN}" }, tree));
    assert.deepEqual(runtime_env, { working_dir: ".", excludes: ["/a\\ b.bin"], env_vars: { PLAIN: "1" } });
  });
});

describe("a command that starts the ranks itself", () => {
  const folder = scratch({
    "go.sh": "# no torchrun here\necho using torchrun\nbash tools/inner",
    "tools/inner": "#!/usr/bin/env bash\npython -m torch.distributed.run \\\n --standalone t.py",
    "plain.sh": "pip install deepspeed torch\npython t.py --deepspeed ds.json --strategy deepspeed x # not torchrun",
    "tools/go.sh": 'bash "$(dirname "$0")/inner"',
    "t.py": '"""torchrun t.py"""',
    "a/Makefile": "ifeq ($(A),it's)\nexport RUN = torchrun\nendif",
    "b/Makefile": "RUN := python -m \\\n  torch.distributed.run",
    "c/Makefile": "train: data ; torchrun t.py",
    Makefile: "all:\n\t$(VENV)/bin/torchrun t.py",
  });
  const cases = {
    "torchrun t.py": ["torchrun", undefined, false],
    "uv run accelerate launch t.py": ["accelerate launch", undefined, true],
    "deepspeed t.py": ["deepspeed", undefined, false],
    "bash ./go.sh": ["torch.distributed.run", "tools/inner", true],
    make: ["torchrun", "Makefile", false],
    "bash tools/go.sh": ["torch.distributed.run", "tools/inner", true],
    "bash -c 'python prepare.py; torchrun t.py'": ["torchrun", undefined, false],
    'L=${L:-torchrun}; "$L" t.py': ["torchrun", undefined, false],
    "echo '#' && mpirun -n 2 t": ["mpirun", undefined, false],
    "echo 'then; torchrun t.py'": undefined,
    "bash <<E\ntorchrun t.py\nE": ["torchrun", undefined, false],
    'C="\ntorchrun t.py"; $C': ["torchrun", undefined, false],
    "for s in go.sh; do bash $s; done": ["torch.distributed.run", "tools/inner", true],
    "bash <go.sh": ["torch.distributed.run", "tools/inner", true],
    "su u --command 'true;torchrun t.py'": ["torchrun", undefined, false],
    "make -f a/Makefile": ["torchrun", "a/Makefile", false],
    "make -f b/Makefile": ["torch.distributed.run", "b/Makefile", false],
    "make -f c/Makefile": ["torchrun", "c/Makefile", false],
    "bash plain.sh": undefined,
    "python3 -u -m t launcher=torchrun --mode make": undefined,
    "python t.py --out torchrun-2 launcher=torchrun --like torchrun": undefined,
  };
  for (const [line, expected] of Object.entries(cases))
    it(`${expected ? "is" : "is not"} ${line}`, () => {
      const call = launcherIn(line, folder);
      assert.deepEqual(call && [call.launcher, call.script, call.staysAlone], expected);
    });
});

describe("a torchrun that meets on its own host", () => {
  for (const [line, waits] of [
    ["torchrun --standalone --nproc_per_node=1 t.py", true],
    ["torchrun --master_addr localhost t.py", true],
    ["torchrun --standalone --nnodes=1 t.py", false],
    ["if a; then torchrun --standalone t.py; else torchrun t.py; fi", false],
  ] as const)
    it(`${waits ? "waits" : "does not wait"} for the others in ${line}`, () =>
      assert.equal(launcherIn(line, scratch()).waitsInVain, waits));
});

describe("a Python environment's declaration", () => {
  const planOf = (files, wish = {}, cwd = undefined, line = "") =>
    planPython(snapshot(scratch(files), ".").tree, wish, cwd, line);
  const PROJECT = '[project]\nname = "x"\ndependencies = ["six"]';

  it("is a pyproject.toml that names packages, else requirements.txt, environment.yml or setup.py", () => {
    const rest = { "requirements.txt": "", "environment.yml": "", "setup.py": "install_requires" };
    const EMPTY = '[project]\nname = "x"\ndependencies = []';
    for (const [files, kind, line] of [
      [{ "uv.lock": "", "pyproject.toml": PROJECT }, "lock"],
      [{ "pyproject.toml": `${PROJECT}\n[dependency-groups]` }, "lock"],
      [{ "pyproject.toml": `${PROJECT}\n[tool.uv.pip]` }, "project"],
      [{ "pyproject.toml": `${PROJECT}\n[build-system]` }, "package"],
      [{ "pyproject.toml": "[tool.poetry.dependencies]" }, "poetry"],
      [{ "pyproject.toml": PROJECT, "poetry.lock": "" }, "poetry"],
      [{ "pyproject.toml": PROJECT, "poetry.lock": "", "uv.lock": "" }, "lock"],
      [{ "pyproject.toml": PROJECT, "poetry.lock": "", "uv.lock": "" }, "poetry", "poetry run x"],
      [{ "pyproject.toml": `${EMPTY}\n[dependency-groups]`, "uv.lock": "" }, "lock", "uv run x"],
      [{ "pyproject.toml": "[tool.ruff]" }, "requirements"],
      [{ "pyproject.toml": EMPTY, "uv.lock": "" }, "requirements"],
      [{ "pyproject.toml": EMPTY }, "lock", "uv run --extra a x"],
      [{ "pyproject.toml": PROJECT }, "conda", "A=1 conda run -n lm x"],
    ] as const)
      assert.equal(planOf({ ...files, ...rest }, {}, ".", line).kind, kind, JSON.stringify(files));
    assert.equal(planOf({ "environment.yaml": "", "setup.py": "install_requires" }).kind, "conda");
    assert.deepEqual(planOf({ ...rest, "requirements-dev.txt": "" }).without.files, [
      "environment.yml",
      "setup.py",
      "requirements-dev.txt",
    ]);
    assert.equal(
      planOf({ "pyproject.toml": "[tool.uv.workspace]", "a/b/pyproject.toml": PROJECT }, {}, "a/b").kind,
      "lock",
    );
    assert.throws(() => planOf(rest, { groups: ["train"] }), /asks for train/);
    assert.equal(planOf({ "requirements.txt": "", "a/b/t.py": "" }, {}, "a/b").folder, ".");
    assert.throws(() => planOf({ "t.py": "" }), /no published pyproject.toml, requirements.txt/);
    assert.throws(() => planOf({ "requirements.txt": "" }, { requirements: "gpu.txt" }), /names gpu.txt/);
  });

  it("takes the options of uv run, and none of the program's", () => {
    const optionsOf = (line) =>
      planOf({ "uv.lock": "", "pyproject.toml": PROJECT }, { extras: ["a"] }, ".", line).options.join(" ");
    assert.equal(
      optionsOf("uv run --with x --frozen --group=b --no-dev t.py --extra c"),
      "--extra a --frozen --group b --no-dev",
    );
    assert.equal(optionsOf("python t.py uv run --extra c"), "--extra a");
  });

  it("follows an include however it is spelt", () => {
    for (const line of [
      "-rb.txt",
      "--requirement=b.txt",
      "  -c   ./b.txt # pins",
      "-r base",
      '-r "a b.txt"',
      "-r a\\ b.txt",
    ]) {
      const included = ["a b.txt", "b.txt", "base"].find((name) => line.replace("\\", "").includes(name));
      const digests = ["", "six"].map((text) => planOf({ "requirements.txt": line, [included]: text }).digest);
      assert.notEqual(digests[0], digests[1], line);
    }
    for (const files of [
      { "requirements.txt": "lm\n-e ." },
      { "pyproject.toml": `${PROJECT}\nreadme = "a.txt"`, "a.txt": "(see it)." },
    ]) {
      const digests = ["", "#"].map((text) => planOf({ ...files, "lm/m.py": text }).digest);
      assert.equal(digests[0], digests[1]);
    }
  });

  it("changes with all that it draws on, and with nothing else", () => {
    const files = {
      "requirements.txt": "-r more/a.txt\n-e libs/live\n./libs/copied[x]\nw @ file:vendor/w.whl\ngit+https://host/x",
      "more/a.txt": "-c pins.txt",
      "libs/live/setup.py": "Extension('x'); open('deps.txt')",
      "libs/live/deps.txt": "",
      "libs/live/pyproject.toml": '[tool.uv.sources.other]\npath = "../other"\n[tool.hatch.version]\npath = "m.py"',
      "libs/other/m.py": "",
      ...Object.fromEntries(
        ["more/pins.txt", "libs/live/x.c", "libs/copied/m.py", "vendor/w.whl", ".python-version"].map((name) => [
          name,
          "",
        ]),
      ),
    };
    const inert = ["t.py", "libs/live/m.py", "more/notes.txt", "README.md"];
    const { digest } = planOf(files);
    for (const name of [...Object.keys(files), ...inert])
      assert.equal(
        planOf({ ...files, [name]: `${files[name] ?? ""}\n#` }).digest === digest,
        inert.includes(name),
        name,
      );
    assert.notEqual(planOf(files, { version: "3.12" }).digest, digest);
  });
});

import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { CONDA, SERVER, servePackages, VERSIONS } from "../support/packages";
import { ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";

const project = (more) => `[project]\nname = "lm"\nversion = "1"\n${more}\n`;
const PYTHONS = 'requires-python = ">=3.10"';
const CONFLICTING = project(`${PYTHONS}\ndependencies = ["mid"]
optional-dependencies = {cpu = ["engine==2.0"], cu128 = ["engine==1.0"]}
[tool.uv]\nconflicts = [[{extra = "cpu"}, {extra = "cu128"}]]`);
const GROUPS = project(
  `${PYTHONS}\ndependencies = ["six"]\n[dependency-groups]\ndev = ["iniconfig"]\ntrain = ["engine"]`,
);
const poetry = (more) => `[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.10"\n${more}\n`;
const CONDA_FILE =
  "name: lm\nchannels: [conda-forge]\nvariables: {OF_FILE: yes}\ndependencies: [python, pip, engine=1.0, {pip: [mid, -r more.txt]}]";
const setupPy = (more) => `import setuptools\nsetuptools.setup(name="lm", version="1", py_modules=[], ${more})`;
const utf16 = (text) => Buffer.from(`\ufeff${text}\r\n`, "utf16le");

const PIP = "uv venv -q --seed --python /usr/bin/python3 && . .venv/bin/activate && pip install -q";
const pip = (words) => `${PIP} ${words} && python t.py`;
const POETRY = `POETRY_VIRTUALENVS_IN_PROJECT=1 ~/poetry/bin/poetry`;
const SOURCES = `[[tool.poetry.source]]\nname = "default"\nurl = "${SERVER}/default"\n`;
const OWN = `[[tool.poetry.source]]\nname = "own"\nurl = "${SERVER}/own"\npriority = "explicit"`;

/** `first` is done in the repo beforehand, `typed` follows muster run, and `own` is what its owner would type without muster. */
const BY_UV = {
  "conflicting extras in a lock": {
    files: { "pyproject.toml": CONFLICTING },
    first: "uv lock -q",
    typed: "-- uv run --extra cu128 python t.py",
    own: "uv run -q --extra cu128 python t.py",
    has: "engine=1.0 mid=1.0",
  },
  "the same, chosen in a script": {
    files: { "pyproject.toml": CONFLICTING, "go.sh": "uv run -q --extra=cu128 t.py --group x" },
    first: "uv lock -q",
    typed: "-- bash go.sh",
    own: "bash go.sh",
    has: "engine=1.0 mid=1.0",
  },
  "a lock that is behind the index": {
    files: { "pyproject.toml": project(`${PYTHONS}\ndependencies = ["engine"]`) },
    first: "uv lock -q -P engine==1.0",
    own: "uv run -q t.py",
    has: "engine=1.0",
  },
  "a group, and no lock": {
    files: { "pyproject.toml": GROUPS },
    typed: "--group train -- python t.py",
    own: "uv run -q --group train t.py",
    has: /^engine=2.0 six=\S+ iniconfig=\S+$/,
  },
  "a command that leaves the default group out": {
    files: { "pyproject.toml": GROUPS },
    typed: "-- uv run --no-dev t.py",
    own: "uv run -q --no-dev t.py",
    has: /^six=\S+$/,
  },
  "an extra of a plain project": {
    files: {
      "pyproject.toml": project(
        'dependencies = ["mid"]\noptional-dependencies = {old = ["engine<2"], other = ["six"]}',
      ),
    },
    typed: "--extra old -- python t.py",
    own: "uv run -q --extra old t.py",
    has: "engine=1.0 mid=1.0",
    says: /from pyproject.toml, through uv. That leaves out the extra other \(see --extra\)/,
  },
  "a newer Python than the host's first": {
    files: { "pyproject.toml": project('requires-python = ">=3.12"\ndependencies = ["engine"]') },
    own: "uv run -q t.py",
    has: "engine=2.0 newer-python",
  },
  "an index of the group's own": {
    files: {
      "pyproject.toml": project(
        `dependencies = ["inhouse"]\n[tool.uv]\nindex-strategy = "first-index"\n[[tool.uv.index]]\nurl = "${SERVER}/own"`,
      ),
    },
    own: "uv run -q t.py",
    has: "inhouse=1.0",
  },
};

const BY_PIP = {
  "requirements in UTF-16": {
    files: { "requirements.txt": utf16("-r base.txt"), "base.txt": "engine==1.0" },
    own: pip("-r requirements.txt"),
    has: "engine=1.0",
  },
  "an edit of the file that those include": {
    files: { "requirements.txt": utf16("-r base.txt"), "base.txt": "engine==1.0\nmid" },
    own: pip("-r requirements.txt"),
    has: "engine=1.0 mid=1.0",
  },
  "requirements beside a locked project that names no package": {
    files: {
      "requirements.txt": "engine",
      "pyproject.toml": project('dependencies = []\n[tool.hatch.envs.test]\ndependencies = ["six"]'),
    },
    first: "uv lock -q",
    own: pip("-r requirements.txt"),
    has: "engine=2.0",
    says: /from requirements.txt, through uv. That leaves out pyproject.toml/,
  },
  "a setup.py with an extra": {
    files: { "setup.py": setupPy('install_requires=["mid"], extras_require={"old": ["engine<2"]}') },
    typed: "--extra old -- python t.py",
    own: pip("-e .[old]"),
    has: "engine=1.0 mid=1.0",
  },
  "a file that has to be named": {
    files: { "requirements/gpu.txt": "-c ../pins.txt\nmid", "pins.txt": "engine<2" },
    typed: "--requirements requirements/gpu.txt -- python t.py",
    own: pip("-r requirements/gpu.txt"),
    has: "engine=1.0 mid=1.0",
  },
  "--pre": { files: { "requirements.txt": "--pre\nengine" }, own: pip("-r requirements.txt"), has: "engine=3.0rc1" },
  "a further index": {
    files: { "requirements.txt": `--extra-index-url ${SERVER}/own\ninhouse` },
    own: pip("-r requirements.txt"),
    has: "inhouse=9.0",
  },
  "an editable from git": {
    files: { "vend/setup.py": setupPy('install_requires=["engine"]').replace('"lm"', '"vend"') },
    first: `git -C vend init -q && git -C vend add . && git -C vend -c user.name=t -c user.email=t@localhost commit -qm one &&
      mv vend ../vend && echo "-e git+file://$PWD/../vend#egg=vend" >requirements.txt`,
    own: pip("-r requirements.txt"),
    has: "engine=2.0 vend=1",
  },
  "a package whose build imports another": {
    files: { "requirements.txt": "engine==1.0\nfastattn" },
    own: pip("engine==1.0 setuptools wheel && pip install -q --no-build-isolation fastattn"),
    has: "engine=1.0 fastattn=1.0",
  },
  "a version from git's tag": {
    files: {
      "pyproject.toml": `[project]\nname = "vend"\ndynamic = ["version"]\ndependencies = ["engine"]\n[tool.setuptools_scm]\n[tool.setuptools]\npy-modules = []
[build-system]\nrequires = ["setuptools", "setuptools-scm"]\nbuild-backend = "setuptools.build_meta"`,
    },
    first: `git init -q && git add . && for n in 1 2; do git -c user.name=t -c user.email=t@localhost commit -qm $n --allow-empty; done && git tag v1.2 HEAD~`,
    own: pip("-e ."),
    has: /^engine=2.0 vend=1.3.dev1\+g\w+$/,
  },
};

const BY_POETRY = {
  "a lock of Poetry's that is behind the index": {
    files: { "pyproject.toml": poetry('engine = "1.0"') + SOURCES },
    first: `${POETRY} lock -q && sed -i 's/"1.0"/">=1"/' pyproject.toml && ${POETRY} lock -q`,
    own: `${POETRY} install -q && ${POETRY} run python t.py`,
    has: "engine=1.0",
  },
  "a source and an optional group of Poetry's": {
    files: {
      "pyproject.toml": `${poetry('inhouse = {version = "*", source = "own"}')}[tool.poetry.group.train]\noptional = true\ndependencies = {mid = "*"}\n${SOURCES}${OWN}`,
    },
    typed: "--group train -- poetry run python t.py",
    own: `${POETRY} install -q --with train && ${POETRY} run python t.py`,
    has: "engine=2.0 inhouse=1.0 mid=1.0",
  },
  "Poetry on a host that reaches only a mirror": {
    files: { "pyproject.toml": poetry('engine = "~1.0"') },
    own: `printf '${SOURCES}' >>pyproject.toml && ${POETRY} install -q && ${POETRY} run python t.py`,
    has: "engine=1.0",
  },
};

const OWN_CONDA = `${CONDA}/conda env create -q -y -p ./env -f environment.yml >/dev/null && ${CONDA}/conda run -p ./env python t.py`;
const BY_CONDA = {
  "environment.yml, with no conda on the host": {
    files: { "environment.yml": CONDA_FILE, "more.txt": "inhouse" },
    typed: "-- conda run -n lm --no-capture-output python t.py",
    own: OWN_CONDA,
    has: "engine=1.0 inhouse=9.0 mid=1.0 ENGINE_HOME OF_FILE",
  },
  "environment.yml, activated by a script through the host's conda": {
    files: {
      "environment.yml": CONDA_FILE,
      "more.txt": "",
      "go.sh": 'eval "$(conda shell.bash hook)" && conda activate lm && python t.py',
    },
    first: `ln -s ${CONDA}/conda ~/bin`,
    typed: "-- bash go.sh",
    own: OWN_CONDA,
    has: "engine=1.0 mid=1.0 ENGINE_HOME OF_FILE",
  },
};

/** One for each kind of declaration. */
const IN_CI = [
  "conflicting extras in a lock",
  "a group, and no lock",
  "requirements in UTF-16",
  "a setup.py with an extra",
  "a package whose build imports another",
  "a lock of Poetry's that is behind the index",
  "environment.yml, with no conda on the host",
];

describeInLab("a rank can import what the repo's own tool installs", 1, (lab) => {
  const onHost = (script) => lab.ask("node1", `. ./.profile && cd ${lab.shared} && ${script}`);
  const versionsIn = (text) => /^has (.*)$/m.exec(text)?.[1];

  async function compare({ files, first = ":", typed = "-- python t.py", own, has, says = undefined }) {
    await lab.ask("node1", "rm -rf new");
    await lab.write(
      "node1",
      Object.fromEntries(Object.entries({ ...files, "t.py": VERSIONS }).map(([name, text]) => [`new/${name}`, text])),
    );
    await onHost(`rm -rf repo own && cp -r ~/new repo && cd repo && ${first} && rm -rf .venv && cp -a . ../own`);
    const [ours, theirs] = await Promise.all([
      ok(musterIn(lab, `${lab.shared}/repo`, `run -H node1 ${typed}`)),
      onHost(`cd own && ${own}`),
    ]);
    assert.equal(versionsIn(ours.stdout), versionsIn(theirs));
    if (typeof has === "string") assert.equal(versionsIn(theirs), has);
    else assert.match(versionsIn(theirs), has);
    assert.match(ours.output, says ?? /The packages come from/);
  }

  for (const [tools, repos] of Object.entries({
    "uv and pip": { ...BY_UV, ...BY_PIP },
    "Poetry and conda": { ...BY_POETRY, ...BY_CONDA },
  }))
    scenario(tools, (stage) => {
      stage("the host", async () => {
        await servePackages(lab, ["node1"]);
        if (tools.includes("Poetry")) await onHost("uv venv -q ~/poetry && uv pip install -q --python ~/poetry poetry");
      });
      for (const [name, repo] of Object.entries(repos))
        (IN_CI.includes(name) ? stage : inLong(stage))(name, () => compare(repo));
    });
});

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { A100, installGpus } from "../support/gpus";
import { inLong, IS_LONG } from "../support/files";
import { describeInLab } from "../support/lab";
import { CONDA, SERVER, servePackages, VERSIONS } from "../support/packages";
import { eventually, exits, ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";

describeInLab("a run's packages", 2, (lab) => {
  const muster = (args) => musterIn(lab, "repo", args);
  const versionsIn = ({ stdout }) => [...stdout.matchAll(/has (.*)/g)].map(([, versions]) => versions);
  const run = async (args) => versionsIn(await ok(muster(`run ${args}`)));
  async function declare(files) {
    await lab.ask("desk", "mkdir -p repo && rm -rf repo/*");
    await lab.write(
      "desk",
      Object.fromEntries(Object.entries({ ...files, "t.py": VERSIONS }).map(([name, text]) => [`repo/${name}`, text])),
    );
  }
  const lastResults = async () => (await lab.status("-s repo")).results.replace("/home/lab", lab.home("desk"));

  scenario("are of one resolution, which nothing that a run installs changes", (stage) => {
    const DECLARATIONS = {
      "requirements.txt": "engine",
      "pyproject.toml":
        '[project]\nname = "lm"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["engine"]\n[dependency-groups]',
    };
    // node2 sees a release that node1 could not install, so it waits until node1 has settled the versions.
    const late = (results) =>
      `[[ $HOSTNAME = node1 || $MUSTER_OWNER != */build/* ]] || { export UV_FIND_LINKS=${SERVER}/later/engine/; until ls ${results}/*/*/packages/*.txt; do sleep 0.3; done; }`;
    stage("the hosts", () => servePackages(lab, ["node1", "node2"]));

    for (const [file, text] of Object.entries(DECLARATIONS).slice(0, IS_LONG ? undefined : 1))
      stage(`of ${file}, hosts that see different releases take the same, and so does up --run`, async () => {
        await declare({ [file]: text });
        await lab.write("desk", {
          "c.yaml": `available_node_types: {w: {num_workers: 2, compatible_ips: [node1, node2], local_devices: {cpu: 1}, worker_env_commands: ['${late(`${lab.shared}/${file}`)}']}}
publish: {source: repo, command: python t.py, python: true}\nrun: {wait: true, results: ${lab.shared}/${file}}`,
        });
        const both = versionsIn(await ok(lab.muster("up c.yaml -y")));
        assert.deepEqual(both, ["engine=2.0", "engine=2.0"]);
        const { run: first, results } = await lab.status("c.yaml");
        const kept = `${results.replace("/home/lab", lab.home("desk"))}/packages`;
        const pins = readdirSync(kept).find((name) => name.endsWith(".txt"));
        assert.equal(readFileSync(`${kept}/${pins}`, "utf8"), `${both[0].replace("=", "==")}\n`);

        await ok(lab.muster("down c.yaml -y"));
        await lab.ask(
          "desk",
          `sed -i 's/compatible_ips: .node1, node2./compatible_ips: [node2]/; s/num_workers: 2/num_workers: 1/' c.yaml`,
        );
        assert.deepEqual(versionsIn(await ok(lab.muster(`up c.yaml -y --run ${first.id}`))), [both[0]]);
        await ok(lab.muster("down c.yaml -y"));
      });

    inLong(stage)(
      "a spare that takes a worker over gets the run's versions, though it sees a later release",
      async () => {
        await declare({ "requirements.txt": "engine" });
        await lab.write("desk", {
          "c.yaml": `available_node_types: {w: {compatible_ips: [node1, node2], local_devices: {cpu: 1}, worker_env_commands: ['${late(`${lab.shared}/spare`)}']}}
publish: {source: repo, command: 'python t.py; [[ $HOSTNAME = node2 ]] || sleep 600', python: true}
run: {on_lost_host: recover, unreachable_timeout: 5, stop_timeout: 1, results: ${lab.shared}/spare}`,
        });
        await ok(lab.muster("up c.yaml -y"));
        await lab.control("cut", "node1");
        await ok(lab.muster("wait c.yaml"));
        assert.equal(versionsIn(await ok(lab.muster("logs c.yaml"))).at(-1), "engine=2.0");
        await lab.control("heal", "node1");
        await eventually(() => ok(lab.muster("down c.yaml -y")));
      },
    );

    stage("what a script installs is there for it alone", async () => {
      await declare({ "requirements.txt": "engine", "go.sh": "$1 install -q mid && python t.py" });
      for (const installer of ["pip", "'uv pip'"]) {
        assert.deepEqual(await run(`-H node1 -- bash go.sh ${installer}`), ["engine=2.0 mid=1.0"]);
        assert.deepEqual(await run("-H node1 -- python t.py"), ["engine=2.0"]);
      }
      assert.equal(await lab.ask("node1", "find .local -name 'mid*' 2>/dev/null; :"), "");
    });

    stage("conda's are installed again too", async () => {
      await declare({ "environment.yml": "dependencies: [python, pip, engine, {pip: [mid]}]" });
      assert.deepEqual(await run("-H node1 --save -- python t.py"), ["engine=1.5 mid=1.0 ENGINE_HOME"]);
      const kept = await lastResults();
      await lab.ask(
        "desk",
        `sed -i s/1.5/1.0/ ${kept.replace(lab.home("desk"), "/home/lab")}/packages/*.txt; echo 'run: {wait: true}' >>repo/cluster.yaml`,
      );
      for (const tool of IS_LONG ? ["micromamba", "conda"] : ["micromamba"]) {
        if (tool === "conda") await ok(muster("down -y")).then(() => lab.ask("node1", `ln -s ${CONDA}/conda bin`));
        assert.deepEqual(
          versionsIn(await ok(muster(`up -s repo -y --run ${kept.split("/").at(-1)}`))),
          ["engine=1.0 mid=1.0 ENGINE_HOME"],
          tool,
        );
      }
    });

    const GIT = "git -c user.name=t -c user.email=t@localhost";
    const vend = () => `git+file://${lab.shared}/vend`;
    for (const [name, files] of Object.entries({
      "-e": () => ({ "requirements.txt": `-e ${vend()}#egg=vend` }),
      "environment.yml": () => ({ "environment.yml": `dependencies: [python, pip, {pip: ["${vend()}"]}]` }),
    }).slice(0, IS_LONG ? undefined : 1))
      stage(`so is the commit that pip has taken for ${name}, and run.json has the project's own`, async () => {
        const release = (version) =>
          lab.ask(
            "desk",
            `git init -q ${lab.shared}/vend && cd ${lab.shared}/vend && echo 'import setuptools; setuptools.setup(name="vend", version="${version}", py_modules=[])' >setup.py &&
             git add . && ${GIT} commit -qm ${version}`,
          );
        await release(1);
        await declare(files());
        const commit = await lab.ask(
          "desk",
          `cd repo && git init -q && git add . && ${GIT} commit -qm one && echo '# edit' >>t.py && git rev-parse HEAD`,
        );
        await ok(muster("down -y"));
        const { stdout } = await ok(
          muster("run -H node1 --save -- bash -c 'python t.py; git rev-parse HEAD; git diff'"),
        );
        assert.match(stdout, new RegExp(`has vend=1\n${commit}\n.*\\+.*# edit`, "s"));
        const kept = await lastResults();
        const record = JSON.parse(readFileSync(`${kept}/run.json`, "utf8"));
        assert.deepEqual([record.commit, record.edited], [commit, true]);
        await release(2);
        await ok(muster("down -y"));
        await lab.ask("desk", "echo 'run: {wait: true}' >>repo/cluster.yaml");
        assert.deepEqual(versionsIn(await ok(muster(`up -s repo -y --run ${record.run}`))), ["vend=1"]);
      });

    stage("a torch that cannot use the run's GPUs is refused", async () => {
      await ok(muster("down -y"));
      await installGpus(lab, "node2", [`${A100},Enabled`, A100]);
      await lab.ask("node2", "ln -s /etc/driver/nvidia-smi bin; echo export UV_HTTP_RETRIES=0 >>.profile");
      for (const [wanted, why] of [
        ["torch", /torch 2.11.0 is built for CUDA 13.0, and this host's driver, 535.216.01, runs up to CUDA 12/],
        ["torch<2.5", /torch 2.4.0\+cpu is built for the CPU/],
      ] as const) {
        await declare({ "requirements.txt": wanted });
        assert.match((await exits(1, muster("run -H node2 -- python t.py"))).output, why);
      }
      assert.deepEqual(await run("-H node2 --devices cpu:1 -- python t.py"), ["torch=2.4.0+cpu"]);
      await declare({ "requirements.txt": "torch==2.5.0" });
      const { output } = await ok(muster("run -H node2 -- bash -c 'python t.py; echo on $CUDA_VISIBLE_DEVICES'"));
      assert.match(output, /passing over GPU 0, in MIG mode.*has torch=2.5.0\non 1\n/s);
    });
  });
});

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import * as yaml from "yaml";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, ok } from "../support/process";
import { IMAGE, onEachResource, RAY_ENV, raylets, RUN_OPTIONS, SMALL, startDocker } from "../support/ray";
import { scenario } from "../support/scenario";

const HOSTS = ["node1", "node2", "node3", "node4"];

describeInLab("a CHIA cluster through its life", 4, (lab) => {
  let file;
  const trace = (words) => `echo "${words}" >>${lab.shared}/trace`;
  const takeTrace = () => {
    const lines = readFileSync(`${lab.shared}/trace`, { encoding: "utf8", flag: "a+" }).split("\n").filter(Boolean);
    return lab.ask("desk", `sudo install -m 666 /dev/null ${lab.shared}/trace`).then(() => lines);
  };
  const save = () => lab.write("desk", { "ray.yaml": yaml.stringify(file) });
  const type = (name, host) => ({
    resources: { [name]: 1 },
    compatible_ips: [host],
    worker_env_commands: [RAY_ENV, `export ME=${name}`, trace("$ME env")],
    worker_setup_commands: [`read -r swallowed || export KEPT=${name}; ${trace("$ME worker_setup")}`],
  });

  /** Edits the file and runs up. Gives the raylets that ended and those that began. */
  async function edit(change, expectInPreview?: RegExp) {
    const before = await raylets(lab, HOSTS);
    await change();
    await save();
    if (expectInPreview)
      assert.match((await exits(3, lab.muster("preview ray.yaml --exit-code"))).output, expectInPreview);
    const { output } = await ok(lab.muster("up ray.yaml -yv"));
    const after = await raylets(lab, HOSTS);
    const only = (these, others) =>
      Object.keys(these)
        .filter((name) => these[name] !== others[name])
        .sort();
    return { ended: only(before, after), began: only(after, before), output };
  }
  const restarted = ({ ended, began }) => (assert.deepEqual(began, ended), ended);

  beforeEach(async () => {
    await startDocker(lab, "node3");
    await lab.ask("desk", `chmod 777 ${lab.shared}`);
    await takeTrace();
    await lab.write("desk", {
      "code/a.py": "one",
      "code/junk.log": "",
      "code/.git/HEAD": "",
      "code/.gitignore": "*.log",
    });
    lab.env = { TOKEN: "first-token-1234" };
    file = {
      provider: { head_ip: "node1" },
      auth: { ssh_user: "${USER}" },
      available_node_types: {
        alpha: type("alpha", "node2"),
        beta: type("beta", "node1"),
        gamma: {
          ...type("gamma", "node3"),
          docker: {
            image: `${IMAGE}:1`,
            container_name: "gamma-${USER}",
            run_options: [`${RUN_OPTIONS} -v ${lab.shared}:${lab.shared}`, "-e OWNER=$(id -u)"],
            run_setup_commands: [trace("gamma run_setup as $(id -u) for $OWNER")],
          },
        },
      },
      file_mounts: { "~/deep/code": "code/" },
      rsync_exclude: ["**/.git"],
      rsync_filter: [".gitignore"],
      initialization_commands: [`export LOST=1; ${trace("$(hostname) init")}`, trace("$(hostname) init again$LOST")],
      head_env_commands: [RAY_ENV, "export ME=head", trace("$ME env, mount $(cat ~/deep/code/a.py)")],
      setup_commands: [trace("$ME setup$RAY_HEAD_IP")],
      head_setup_commands: [trace("$ME head_setup")],
      head_start_ray_commands: [
        "ray stop",
        `ray start --head --port=6379 --include-dashboard=False ${SMALL}`,
        trace("$ME started"),
      ],
      worker_start_ray_commands: [
        `ray stop && ray start --address=$RAY_HEAD_IP:6379 \\\n  ${SMALL}\n${trace("$ME started for $RAY_HEAD_IP")}\n`,
      ],
      head_teardown_commands: [trace("$ME teardown with ${TOKEN}, raylets here: $(pgrep -cx raylet)")],
    };
  });

  scenario("takes each edit with the fewest restarts", (stage) => {
    stage("comes up in the documented order, with a worker on the head's host and one in a container", async () => {
      const { began } = await edit(() => {});
      assert.deepEqual(began, ["alpha@node2", "beta@node1", "gamma@node3", "head@node1"]);
      const lines = await takeTrace();
      assert.deepEqual(lines.slice(0, 6), [
        "node1 init",
        "node1 init again",
        "head env, mount one",
        "head setup",
        "head head_setup",
        "head started",
      ]);
      const of = (name, host) => lines.slice(6).filter((line) => line.startsWith(name) || line.startsWith(host));
      const session = (name) => [`${name} env`, `${name} setup`, `${name} worker_setup`, `${name} started for node1`];
      assert.deepEqual(of("alpha", "node2"), ["node2 init", "node2 init again", ...session("alpha")]);
      assert.deepEqual(of("beta", "node1"), ["node1 init", "node1 init again", ...session("beta")]);
      assert.deepEqual(of("gamma", "node3"), [
        "node3 init",
        "node3 init again",
        "gamma run_setup as 1000 for 2222",
        ...session("gamma"),
      ]);
      assert.equal(await lab.ask("node3", "ls -A deep/code"), ".gitignore\na.py");
      assert.deepEqual(
        HOSTS.map((host) => lab.logins(host)),
        [1, 1, 1, 0],
      );
    });

    stage("runs a task on each custom resource, in the environment that the hooks built", async () => {
      const { resources } = JSON.parse(lab.read("desk", ".local/share/muster/state/.pulumi/stacks/muster/ray.json"))
        .checkpoint.latest;
      assert.deepEqual(
        [resources[0].outputs.rayAddress, (await lab.status("ray.yaml")).ray_address],
        ["node1:6379", "node1:6379"],
      );
      const where = await onEachResource(
        lab,
        "node1",
        "node1:6379",
        ["alpha", "beta", "gamma"],
        '[socket.gethostname(), os.environ["KEPT"], os.path.exists("/.dockerenv") and os.getuid() == 1000]',
      );
      assert.deepEqual(where, [
        ["node2", "alpha", false],
        ["node1", "beta", false],
        ["node3", "gamma", true],
      ]);
      assert.deepEqual(
        (await lab.status("ray.yaml")).nodes.map(({ state, container }) => `${state} ${container}`),
        ["up null", "up null", "up null", "up gamma-lab-0"],
      );
    });

    stage("does nothing when nothing has changed, and previews the same without the hooks' variables", async () => {
      const result = await edit(() => {});
      assert.deepEqual([restarted(result), changes(result.output), await takeTrace()], [[], [], []]);
      await ok(lab.shell("desk", `${lab.checkout}/bin/muster preview ray.yaml --exit-code`));
    });

    stage("syncs a changed file and takes a rotated token, with no restart and no hook", async () => {
      const result = await edit(() => {
        lab.env = { TOKEN: "second-token-5678" };
        return lab.write("desk", { "code/a.py": "two" });
      });
      assert.deepEqual([restarted(result), await takeTrace(), lab.read("node2", "deep/code/a.py")], [[], [], "two"]);
    });

    stage("adds a host without moving a worker that a fresh placement would move", async () => {
      const { ended, began } = await edit(() => {
        file.available_node_types = { delta: type("delta", "node2"), ...file.available_node_types };
        Object.assign(file.available_node_types.alpha, { num_workers: 2, compatible_ips: ["node4", "node2"] });
      });
      assert.deepEqual([ended, began], [[], ["alpha@node4", "delta@node2"]]);
      assert.deepEqual(
        JSON.parse(await lab.ask("desk", `${lab.checkout}/bin/muster plan ray.yaml --json`)).placement[1],
        { type: "alpha", index: 0, host: "node4" },
      );
    });

    stage("removes a worker and a host, and leaves the others alone", async () => {
      const { ended, began } = await edit(() => {
        delete file.available_node_types.delta;
        Object.assign(file.available_node_types.alpha, { num_workers: 1, compatible_ips: ["node2"] });
      });
      assert.deepEqual([ended, began], [["alpha@node4", "delta@node2"], []]);
      assert.deepEqual([await lab.processes("node4"), await lab.ask("node4", "find . -name .muster")], [[], ""]);
    });

    stage("restarts only the type whose image has changed, and says so beforehand", async () => {
      const result = await edit(
        () => (file.available_node_types.gamma.docker.image = `${IMAGE}:2`),
        /warning: This restarts gamma 0 on node3: its image changed\.\n(?!.*restarts)/,
      );
      assert.deepEqual(restarted(result), ["gamma@node3"]);
      assert.equal(await lab.ask("node3", "docker exec gamma-lab-0 cat /etc/edition"), "2");
    });

    inLong(stage)("restarts only the types whose hook or resource has changed", async () => {
      const result = await edit(() => {
        file.available_node_types.alpha.resources.alpha = 2;
        file.available_node_types.beta.worker_setup_commands.push("true");
      });
      assert.deepEqual(restarted(result), ["alpha@node2", "beta@node1"]);
    });

    stage("brings back a worker that died and a host that rebooted", async () => {
      const { ended, began, output } = await edit(async () => {});
      assert.deepEqual([ended, began, changes(output)], [[], [], []]);
      const before = await raylets(lab, HOSTS);
      await lab.ask("node2", "pkill -9 -x raylet");
      // All that a reboot leaves of a container is a stopped one.
      await lab.ask("node3", "docker kill gamma-lab-0; sudo pkill -9 -f '^sshd: lab'");
      assert.deepEqual(
        (await lab.status("ray.yaml")).nodes.map(({ state }) => state),
        ["up", "down", "up", "down"],
      );
      const result = await edit(() => {}, /alpha 0 on node2: it is no longer running/);
      assert.deepEqual(result.began, ["alpha@node2", "gamma@node3"]);
      const after = await raylets(lab, HOSTS);
      assert.deepEqual([after["head@node1"], after["beta@node1"]], [before["head@node1"], before["beta@node1"]]);
    });

    stage("restarts the workers with a head that died, stopping them first", async () => {
      await takeTrace();
      const { began } = await edit(() => lab.ask("node1", "pkill -9 -x gcs_server"));
      assert.deepEqual(began, ["alpha@node2", "beta@node1", "gamma@node3", "head@node1"]);
      const lines = await takeTrace();
      assert.deepEqual(
        [lines.slice(0, 3).sort(), lines[3]],
        [["alpha env", "beta env", "gamma env"], "head env, mount two"],
      );
    });

    stage("goes down in the documented order, with the rotated token, and leaves nothing", async () => {
      rmSync(lab.home("desk", "ray.yaml"));
      await ok(lab.shell("desk", `${lab.checkout}/bin/muster down ray.yaml -y`));
      const lines = await takeTrace();
      assert.deepEqual(lines.slice(0, 3).sort(), ["alpha env", "beta env", "gamma env"]);
      assert.deepEqual(lines.slice(3), [
        "head env, mount two",
        "head teardown with second-token-5678, raylets here: 1",
      ]);
      for (const host of HOSTS) await eventually(async () => assert.deepEqual(await lab.processes(host), []), 5);
      assert.deepEqual([await raylets(lab, HOSTS), await lab.ask("node3", "docker ps -aq")], [{}, ""]);
      for (const host of ["node1", "node2"]) {
        assert.equal(await lab.ask(host, "find . /tmp/ray -name .muster -o -name ray_current_cluster"), "");
      }
    });
  });
});

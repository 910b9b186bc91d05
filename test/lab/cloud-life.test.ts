import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as yaml from "yaml";
import { Cloud, networkState } from "../support/cloud";
import { runCloudInit, timersOn } from "../support/first-boot";
import { inLong } from "../support/files";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { changes, eventually, exits, filesUnder, ok } from "../support/process";
import { giveIndex } from "../support/python";
import { scenario } from "../support/scenario";

const CANARY = "canary-0f-the-vm";

describeInLab("the life of rented VMs", [2, 3], (lab) => {
  let cloud;
  const sleepers = async (name) => lab.processes(cloud.hostOf(name), /^sleep 86400/);

  beforeEach(async () => {
    cloud = await new Cloud(lab, ["cloud1", "cloud2", "cloud3"]).open();
    // What a service on the internet would say of the desk and of the hub.
    const curl = (address) => `#!/bin/sh\necho "$@" >>~/asked; echo ${address}`;
    await lab.write("desk", { "plugins/curl": curl("198.51.100.7") });
    await lab.write("node1", { "bin/curl": curl("198.51.100.8"), ".bashrc": "PATH=~/bin:$PATH" });
  });
  afterEach(() => cloud.close());

  describe("examples/pytorch-ddp/burst.yaml", () => {
    const example = () => `${lab.checkout}/examples/pytorch-ddp`;
    const env = { KEY_NAME: "key", KEY_FILE: "~/.ssh/id_ed25519" };
    const muster = (verb) => lab.muster(`${verb} ${example()}/burst.yaml -y`, env);

    it("reports missing sudo before it rents or changes anything", async () => {
      await lab.ask("node2", "sudo rm /etc/sudoers.d/lab");
      const { output } = await exits(1, muster("up"));
      assert.match(
        output,
        /On node2, lab cannot use sudo without a password\. Tunnels need it there for .* mode: routed/,
      );
      assert.deepEqual([[...cloud.resources.keys()], await lab.ask("node1", "ip route | grep 198.1 || :")], [[], ""]);
    });

    scenario("goes from up to down", (stage) => {
      stage("trains on two owned and two rented hosts to the weights of one process", async () => {
        for (const host of ["node1", "node2"]) await giveIndex(lab, host);
        await lab.ask("node1", `printf '\\n%s\\n' 'PATH=~/bin:$PATH' >>.profile`);
        cloud.onBoot = (host, { userData }) => giveIndex(lab, host).then(() => runCloudInit(lab, host, userData));
        await ok(muster("up"));
        const { run, ranks, tunnels } = await lab.status(`${example()}/burst.yaml`);
        assert.equal(run.state, "succeeded");
        assert.deepEqual(
          ranks.map(({ host }) => host),
          ["node1", "node2", "@burst:0", "@burst:0", "@burst:1", "@burst:1"],
        );
        assert.deepEqual(
          tunnels,
          ["@burst:0", "@burst:1", "node2"].map((host) => ({ host, hub: "node1", state: "up" })),
        );

        const weightsIn = (text) => JSON.parse(/^weights (.*)$/m.exec(text)[1]);
        const expected = weightsIn(
          await lab.ask("desk", `${PYTHON_BIN}/python ${example()}/train/train.py --single --steps 30`),
        );
        for (const { rank, host } of ranks) {
          const home = lab.home(host.startsWith("@") ? cloud.hostOf(host.slice(1).replace(":", "+")) : host, ".muster");
          const weights = weightsIn(
            readFileSync(
              filesUnder(home).find((file) => file.endsWith(`rank-${rank}.log`)),
              "utf8",
            ),
          );
          assert.ok(Math.max(...weights.map((value, i) => Math.abs(value - expected[i]))) < 1e-5, `rank ${rank}`);
        }
      });

      stage("opens SSH to the operator and the hub alone", () => {
        assert.deepEqual(cloud.named("aws-default").inputs.ingress[0].cidrBlocks, [
          "198.51.100.7/32",
          "198.51.100.8/32",
        ]);
      });

      stage("sets a timer for max_lifetime, which a reboot does not put back", async () => {
        const host = cloud.hostOf("burst+0");
        await lab.ask(host, "echo $(($(date +%s) + 500)) | sudo tee /etc/muster-deadline-i-1");
        await runCloudInit(lab, host, cloud.named("burst+0").inputs.userData);
        const [first, second] = await timersOn(lab, host);
        assert.ok(Math.abs(first - 6900) <= 300 && Math.abs(second - 480) <= 20, `${first}, ${second}`);
        // It was stopped, and has been started for its results after its deadline.
        await lab.ask(host, "echo 1 | sudo tee /etc/muster-deadline-i-1");
        await runCloudInit(lab, host, cloud.named("burst+0").inputs.userData);
        assert.ok((await timersOn(lab, host))[2] > 3000);
        assert.equal(cloud.named("burst+0").inputs.instanceInitiatedShutdownBehavior, "terminate");
        await ok(muster("down"));
        assert.deepEqual([...cloud.resources.keys()], []);
      });
    });
  });

  describe("edits and accidents", () => {
    const setup = { skip_default_setup: true, setup_commands: ['echo "${TOKEN}" | tee -a token'] };
    const write = (count, east = {}, rest = {}) =>
      lab.write("desk", {
        "job/go": "#!/bin/sh\nexec sleep 86400",
        "c.yaml": yaml.stringify({
          provider: { head_ip: "node1" },
          aws_nodes: { east: { KeyName: "key", InstanceType: "c5.large", count, ...setup, ...east } },
          gcp_nodes: { project: "lab", spot: { machine_type: "e2-small", count: 1, spot: true, ...setup } },
          available_node_types: {
            aws: { num_workers: count, compatible_ips: Array.from({ length: count }, (_, i) => `@east:${i}`) },
            gcp: { compatible_ips: ["@spot:0"] },
          },
          worker_start_ray_commands: ["(sleep 86400 &>/dev/null &)"],
          ...rest,
        }),
      });
    const up = (flags = "", token = CANARY) => lab.muster(`up c.yaml -y ${flags}`, { TOKEN: token });
    async function givenUp(count, east = {}) {
      await write(count, east);
      await ok(up());
      cloud.news();
    }

    it("finds a wrong key pair before either cloud has launched anything", async () => {
      await write(1, { KeyName: "absent" });
      assert.match(
        (await exits(1, up())).output,
        /c.yaml:\d+: aws_nodes.east: the key pair absent could not be looked up in us-west-2/,
      );
      assert.deepEqual([...cloud.resources.keys()], []);
    });

    inLong(it)("gives up on ssh at ssh_timeout, says what is billed, and goes on with the same VMs", async () => {
      await write(1, { ssh_user: "nobody-here", ssh_timeout: 3 });
      const { output } = await exits(1, up());
      assert.match(output, /@east:0 did not let ssh in within its ssh_timeout of 3 s[^]*Permission denied/);
      assert.match(output, /Stack c is still billed for 2 VMs: .*@east:0 \(c5.large\)/);
      assert.deepEqual(cloud.news().sort(), ["create east+0", "create spot+0"]);
      assert.match(
        (await ok(lab.muster("ls"))).stdout,
        /^c +up .* 1 x aws c5.large, 1 x gcp e2-small [^]*Still billed: 2 VMs/m,
      );
      assert.match((await ok(lab.muster("status c.yaml"))).stdout, /^@east:0 +unreachable$/m);

      await write(1, { setup_commands: ["sleep 1000"], setup_timeout: 2 });
      assert.match(
        (await exits(1, up())).output,
        /On @east:0, aws_nodes.east.setup_commands\[0\] ran out of time[^]*setup_timeout is 2 s/,
      );
      assert.deepEqual(await lab.processes(cloud.hostOf("east+0"), /sleep 1000/), []);

      await write(1);
      const done = await ok(up());
      assert.deepEqual([cloud.news(), lab.read(cloud.hostOf("east+0"), "token")], [[], `${CANARY}\n`]);
      assert.equal(await lab.ask("desk", `grep -rl ${CANARY} .local .muster || :`), "");
      assert.ok(!done.output.includes(CANARY));
      assert.equal(await lab.ask("desk", "grep -c ^i- .ssh/known_hosts || :"), "0");
    });

    inLong(it)("touches only the new VM when count rises, whatever image or token has appeared", async () => {
      await givenUp(1);
      const before = [await sleepers("east+0"), await sleepers("spot+0")];
      cloud.release = 2;
      await write(2);
      assert.match(
        (await exits(3, lab.muster("preview c.yaml --markdown --exit-code"))).stdout,
        /`@east:1` is rented \(c5.large\)[^]*`@east:1` gets a tunnel[^]*h0 -\.-\|ports tunnel\| h3[^]*This rents @east:1 \(c5.large\)\./,
      );
      const { output } = await ok(up("-v", "another-token"));
      assert.deepEqual(cloud.news(), ["create east+1"]);
      assert.deepEqual(
        changes(output).filter((change) => !change.startsWith("update")),
        ["create aws-1@east+1", "create east+1-setup", "create east+1-tunnel"],
      );
      assert.deepEqual(
        ["east+0", "east+1"].map((name) => cloud.named(name).inputs.ami),
        ["ami-us-west-2-x86_64-1", "ami-us-west-2-x86_64-2"],
      );
      assert.deepEqual([await sleepers("east+0"), await sleepers("spot+0")], before);
      assert.equal(lab.read(cloud.hostOf("east+0"), "token"), `${CANARY}\n`);
    });

    inLong(it)(
      "replaces a reclaimed spot VM on up --refresh, though the new one has its name and address",
      async () => {
        await givenUp(2);
        const [before, host] = [await sleepers("east+0"), cloud.hostOf("spot+0")];
        await cloud.reclaim("spot+0");
        const { output } = await ok(up("--refresh -v"));
        assert.deepEqual([cloud.news(), cloud.hostOf("spot+0")], [["create spot+0"], host]);
        assert.deepEqual(changes(output), [
          "replace gcp-0@spot+0",
          "replace spot+0-setup",
          "replace spot+0-tunnel",
          "update joined",
          "update ledger",
        ]);
        assert.deepEqual([(await sleepers("spot+0")).length, await sleepers("east+0")], [1, before]);
        assert.deepEqual(
          (await lab.status("c.yaml")).tunnels.map(({ state }) => state),
          ["up", "up", "up"],
        );
      },
    );

    inLong(it)("ends the last VM when count falls, before it waits for the run", async () => {
      await givenUp(2);
      const before = await sleepers("east+0");
      const cluster = {
        controller: { host: "desk", path: "~" },
        workers: [
          { host: "rented", ssh: { target: "@east:0" }, local_devices: { cpu: 1 }, nccl_socket_ifname: "", path: "~" },
        ],
      };
      await write(1, {}, { cluster, publish: { source: "job", bin: "go" }, run: { wait: true } });
      assert.match((await exits(2, up())).output, /cluster.workers\[0\].ssh.target gives @east:0 a second name/);
      Object.assign(cluster.workers[0], { host: "@east:0", ssh: undefined });
      await write(1, {}, { cluster, publish: { source: "job", bin: "go" }, run: { wait: true } });
      const waiting = up("&>said");
      await eventually(async () => assert.equal((await sleepers("east+0")).length, 2));
      await eventually(() => assert.deepEqual(cloud.running.toSorted(), ["east+0", "spot+0"]));
      assert.deepEqual([cloud.news(), (await sleepers("east+0"))[0]], [["delete east+1"], before[0]]);
      await eventually(async () => assert.equal(JSON.parse((await ok(lab.muster("ls --json"))).stdout)[0].state, "up"));
      await ok(lab.muster("stop c.yaml"));
      await exits(1, waiting);
      assert.match(lab.read("desk", "said"), /was stopped before it finished[^]*still billed for 2 VMs/);
    });

    inLong(it)("ends a VM before it rents one of another size in its place", async () => {
      await givenUp(1);
      cloud.release = 2;
      await write(1, { InstanceType: "c7g.large" });
      assert.match((await ok(up())).output, /This ends @east:0 and rents anew/);
      assert.deepEqual(cloud.news(), ["delete east+0", "create east+0"]);
      assert.equal(cloud.named("east+0").inputs.ami, "ami-us-west-2-arm64-2");
      assert.equal((await sleepers("east+0")).length, 1);
    });

    it("finds the VMs that a killed Pulumi was creating, and rents no others", async () => {
      await givenUp(1, { InstanceType: "c7g.large" });
      await write(
        2,
        { InstanceType: "c7g.large" },
        { gcp_nodes: { project: "lab", spot: { machine_type: "e2-small", disk_size_gb: 20, count: 1, ...setup } } },
      );
      let booted = 0;
      cloud.onBoot = async () => {
        if (++booted === 2) await lab.ask("desk", "pkill -KILL -x pulumi");
        await eventually(() => lab.ask("desk", "! pgrep -x pulumi"));
      };
      assert.match((await exits(1, up())).output, /@east:1 \(if its launch went through\)/);
      await cloud.settled();
      assert.match((await ok(lab.muster("ls"))).stdout, /Stack c has begun to rent @\w+:\d, @/);
      assert.deepEqual(cloud.news().sort(), ["create east+1", "create spot+0", "delete spot+0"]);
      assert.match((await ok(up())).output, /The last operation was cut short/);
      assert.deepEqual(
        [cloud.news(), (await sleepers("east+1")).length, (await sleepers("spot+0")).length],
        [[], 1, 1],
      );
    });

    it("does nothing more once down has been answered with no", async () => {
      await givenUp(2);
      const enter = "while printf '\\r'; do sleep 1; done";
      const script = `${enter} | TERM=screen script -qec '${lab.checkout}/bin/muster down c.yaml' /dev/null`;
      const { output } = await exits(1, lab.shell("desk", script, lab.env));
      assert.match(output, /Nothing was changed[^]*still billed for 3 VMs/);
      assert.doesNotMatch(output, /Refreshing/);
      assert.deepEqual(cloud.news(), []);
    });

    it("ends what it can with the head cut off and one cloud refusing, and the rest although the cloud has ended a VM", async () => {
      await givenUp(1);
      await lab.control("cut", "node1");
      cloud.refuses = /^delete gcp/;
      assert.match((await exits(1, lab.muster("down c.yaml -y"))).output, /still billed for 1 VM: @spot:0/);
      assert.deepEqual(cloud.running, ["spot+0"]);
      cloud.refuses = undefined;
      await cloud.reclaim("spot+0");
      await lab.control("heal", "node1");
      await ok(lab.muster("down c.yaml -y"));
      assert.deepEqual([...cloud.resources.keys()], []);
      assert.deepEqual(await lab.processes("node1"), []);
      assert.doesNotMatch(await networkState(lab, "node1"), /muster|198\.1/);
    });
  });
});

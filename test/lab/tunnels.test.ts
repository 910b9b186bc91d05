import assert from "node:assert/strict";
import * as yaml from "yaml";
import { Cloud, networkState } from "../support/cloud";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("tunnels", [3, 2], (lab) => {
  const HOSTS = ["node1", "node2", "node3", "cloud1", "cloud2"];
  const everyState = () => Promise.all(HOSTS.map((host) => networkState(lab, host)));
  const reaches = async (from, address) =>
    (await lab.shell(from, `timeout 3 bash -c 'head -c 3 </dev/tcp/${address}/22'`)).stdout === "SSH";
  const routedAddress = (host) => lab.ask(host, "ip -o -4 address | grep -om1 'inet 198[.0-9]*' | cut -c6-");
  const states = async (name) => (await lab.status(`${name}.yaml`)).tunnels.map(({ state }) => state);
  const write = (name, tunnels, own = []) =>
    lab.write("desk", {
      [`${name}.yaml`]: yaml.stringify({
        provider: { head_ip: "node1" },
        auth: { overrides: Object.fromEntries(Object.entries(tunnels).map(([host, tunnel]) => [host, { tunnel }])) },
        available_node_types: Object.fromEntries(
          [...Object.keys(tunnels), ...own].map((host) => [host, { compatible_ips: [host] }]),
        ),
        worker_start_ray_commands: [`echo $RAY_HEAD_IP $CHIA_TOOL_BASE_PORT $CHIA_TOOL_RELAY_HOST >${name}.seen`],
      }),
    });
  const both = (verb) => Promise.all(["a", "b"].map((name) => ok(lab.muster(`${verb} ${name}.yaml -y`))));
  let untouched;

  beforeEach(async () => {
    // As Docker leaves it. The desk knows the second host by an alias, which the head does not. A key has a comment in Latin-1.
    await lab.ask("node1", "sudo iptables -P FORWARD DROP");
    await lab.write("desk", { ".ssh/config": "Host far\nHostName 203.0.113.12" });
    await lab.ask("cloud1", "LANG=C; sed -i 's/$/ Jos\\xe9/' .ssh/authorized_keys; echo export LANG=C.UTF-8 >.bashrc");
    untouched = await everyState();
  });

  scenario("outlast a neighbour, an outage and damage, and leave nothing", (stage) => {
    stage("lets two stacks, started at once, share a head and every other host", async () => {
      for (const name of ["a", "b"]) await write(name, { cloud1: true, far: { mode: "routed" } }, ["node2"]);
      await both("up");
      assert.deepEqual(["a", "b"].map((name) => lab.read("cloud1", `${name}.seen`)).sort(), [
        "127.0.0.2 18000 127.200.0.1\n",
        "127.1.0.2 18011 127.200.1.1\n",
      ]);
      assert.equal(await lab.ask("cloud2", "ip -br link | grep -c ^tun"), "2");
    });

    stage("routes between the stack's hosts, and to no other", async () => {
      assert.ok(await reaches("cloud2", "10.77.0.12"));
      assert.ok(await reaches("node2", await routedAddress("cloud2")));
      // node3 is not listed, and is out of reach even with routes made by hand.
      const [device, address] = [
        await lab.ask("cloud2", "ip -br link | grep -om1 '^tun[0-9]*'"),
        await routedAddress("cloud2"),
      ];
      const byHand = (verb) =>
        Promise.all([
          lab.ask("cloud2", `sudo ip route ${verb} 10.77.0.13 dev ${device}`),
          lab.ask("node3", `sudo ip route ${verb} ${address} via 10.77.0.11`),
        ]);
      await byHand("add");
      assert.ok(!(await reaches("cloud2", "10.77.0.13")));
      await byHand("delete");
    });

    stage("keeps one stack's tunnels when the other is destroyed", async () => {
      await ok(lab.muster("down b.yaml -y"));
      await lab.ask("node1", "pkill -KILL -x ssh");
      await eventually(async () => assert.ok(await reaches("cloud2", "10.77.0.12")), 10);
      assert.deepEqual(await states("a"), ["up", "up", "up"]);
    });

    stage("reconnects after an outage that has left dead sessions holding the ports and the device", async () => {
      for (const host of ["cloud1", "cloud2"]) await lab.control("cut", host);
      await eventually(() => lab.ask("node1", "! grep -r up .muster/*/*/*/network/*/lines/*/said"));
      const sessions = async () =>
        (await Promise.all(["cloud1", "cloud2"].map((host) => lab.ask(host, "ls .muster/*/*/*/network/*/sessions"))))
          .join("\n")
          .split("\n");
      const dead = await sessions();
      assert.equal(dead.length, 4);
      // Long enough for the last goodbye to be lost as well.
      await lab.ask("node1", "sudo ss -K state fin-wait-1 >/dev/null; sleep 2");
      for (const host of ["cloud1", "cloud2"]) await lab.control("heal", host);
      await eventually(async () => assert.deepEqual(await states("a"), ["up", "up", "up"]), 40);
      assert.ok(!(await sessions()).some((session) => dead.includes(session)));
      assert.ok(await reaches("cloud2", "10.77.0.12"));
    });

    stage(
      "repairs a killed supervisor, a lost device and a lost route at the next up, and restarts no worker",
      async () => {
        await lab.ask("node1", "kill $(cut -d@ -f1 .muster/a/*/*/network/cloud1-tunnel/lines/head/keeper)");
        await lab.ask("cloud2", "sudo ip link delete $(ip -br link | grep -o '^tun[0-9]*')");
        await lab.ask("node2", "sudo ip route flush root 198.18.0.0/15");
        assert.deepEqual(await states("a"), ["down", "down", "down"]);
        assert.deepEqual(changes((await ok(lab.muster("up a.yaml -yv"))).output), [
          "update cloud1-tunnel",
          "update far-tunnel",
          "update joined",
          "update node2-tunnel",
        ]);
        await eventually(async () => assert.ok(await reaches("node2", await routedAddress("cloud2"))), 10);
        assert.deepEqual(await states("a"), ["up", "up", "up"]);
      },
    );

    stage("undoes every key, rule, route and device, also of a tunnel that never came up", async () => {
      await write(
        "a",
        { cloud1: true, far: { mode: "routed" }, node3: { pre_tunnel_commands: ["echo ran >>/tmp/prepared"] } },
        ["node2"],
      );
      assert.match(
        (await exits(1, lab.muster("up a.yaml -y"))).output,
        /On node3, sshd did not listen on 127\.200\.\d\.1\. It needs GatewayPorts/,
      );
      assert.equal(await lab.ask("node3", "cat /tmp/prepared"), "ran");
      await ok(lab.muster("down a.yaml -y"));
      assert.deepEqual(await everyState(), untouched);
      for (const host of HOSTS) assert.deepEqual(await lab.processes(host), [], host);
      assert.equal(await lab.ask("cloud1", "pgrep -cu lab sshd || :"), "0");
    });
  });

  it("has an owned worker dial a rented head, and the head its sibling", async () => {
    const cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    await lab.write("desk", {
      "away.yaml": yaml.stringify({
        provider: { head_ip: "@vm:0" },
        aws_nodes: {
          ssh_allow: ["203.0.113.1"],
          vm: { KeyName: "k", InstanceType: "c5.large", count: 2, skip_default_setup: true },
        },
        available_node_types: { w: { num_workers: 2, compatible_ips: ["node1", "@vm:1"] } },
        worker_start_ray_commands: ["echo $RAY_HEAD_IP >seen"],
      }),
    });
    try {
      await ok(lab.muster("up away.yaml -y"));
      const [head, sibling] = [cloud.hostOf("vm+0"), cloud.hostOf("vm+1")];
      assert.equal(lab.read("node1", "seen").trim(), cloud.named("vm+0").outputs.privateIp);
      for (const from of [head, sibling]) assert.ok(await reaches(from, await routedAddress("node1")), from);
      await ok(lab.muster("down away.yaml -y"));
      assert.deepEqual([cloud.running, await networkState(lab, "node1")], [[], untouched[0]]);
    } finally {
      cloud.close();
    }
  });
});

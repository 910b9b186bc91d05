import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as yaml from "yaml";
import { Cloud, networkState } from "../support/cloud";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { changes, eventually, FIXTURES, ok } from "../support/process";
import { RAY_ENV, raylets, rayLogin, SMALL } from "../support/ray";
import { scenario } from "../support/scenario";

describeInLab("Ray across owned and rented hosts", [2, 2], (lab) => {
  const type = (resource, host) => ({
    resources: { [resource]: 1 },
    compatible_ips: [host],
    worker_env_commands: [RAY_ENV],
  });
  const file = (mode) =>
    yaml.stringify({
      provider: { head_ip: "node1" },
      aws_nodes: {
        ssh_allow: ["203.0.113.1"],
        east: { KeyName: "key", InstanceType: "c5.large", count: 1, skip_default_setup: true },
      },
      gcp_nodes: {
        project: "lab",
        ssh_allow: ["203.0.113.1"],
        west: { machine_type: "e2-small", count: 1, skip_default_setup: true },
      },
      tunnel_defaults: { mode },
      available_node_types: {
        own: type("alpha", "node2"),
        aws: type("beta", "@east:0"),
        gcp: type("gamma", "@west:0"),
      },
      head_env_commands: [RAY_ENV],
      // Not Ray's usual port, to which CHIA's tunnels are tied.
      head_start_ray_commands: [
        `ray start --head --port=6390 --include-dashboard=False ${SMALL.replace("80000000", "200000000")}`,
      ],
      worker_start_ray_commands: [`ray start --address $RAY_HEAD_IP:6390 ${SMALL.replace("80000000", "200000000")}`],
    });
  const python = async (args) =>
    JSON.parse((await lab.ask("node1", `${rayLogin()}; python ${args}`)).split("\n").at(-1));
  let cloud, untouched, beta, gamma;

  beforeEach(async () => {
    cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    untouched = await Promise.all(["node1", "node2"].map((host) => networkState(lab, host)));
    for (const name of ["paths.py", "long-job.py"])
      await lab.write("node1", { [name]: readFileSync(`${FIXTURES}/${name}`) });
  });
  afterEach(() => cloud.close());

  /** Ray gives a node up after about 15 s of silence, so the job goes on for 180 calls, a tenth of a second apart. */
  async function survivesKilledTunnels() {
    const hosts = ["node1", "node2", beta, gamma];
    const pids = await raylets(lab, hosts);
    await lab.ask("node1", "rm -f started finish");
    const job = python("long-job.py node1:6390 beta");
    await eventually(() => lab.ask("node1", "test -e started"));
    await lab.ask(
      "node1",
      `lines=(.muster/*/*/*/network/east+0-tunnel/lines/*)
       pkill -KILL -f '^ssh .*HostName=203.0.113.1${beta.slice(5)} ' || exit
       until [[ ! $(cat "\${lines[0]}/said") ]]; do sleep 0.01; done
       until [[ $(cat "\${lines[@]/%//said}" | grep -c up) == \${#lines[@]} ]]; do sleep 0.02; done`,
    );
    await lab.ask("node1", "touch finish");
    assert.deepEqual(await job, { kept_state: true, alive: [true, true, true, true] });
    assert.deepEqual(await raylets(lab, hosts), pids);
  }

  scenario("works over forwarded ports, and then over the routed network", (stage) => {
    stage("runs tasks and moves objects to and from the head, over forwarded ports", async () => {
      await lab.write("desk", { "c.yaml": file("ports") });
      await ok(lab.muster("up c.yaml -y"));
      [beta, gamma] = [cloud.hostOf("east+0"), cloud.hostOf("west+0")];
      const paths = ["head:alpha", "head:beta", "head:gamma", "beta:head", "gamma:head"].map(
        (path) => `object:${path}`,
      );
      assert.deepEqual(
        Object.values(await python(`paths.py node1:6390 ${paths.join(" ")} call:gamma:head env:gamma`)),
        [
          "node2 True",
          `${beta} True`,
          `${gamma} True`,
          "node1 True",
          "node1 True",
          `${gamma} node1`,
          {
            RAY_HEAD_IP: "127.0.0.3",
            CHIA_TOOL_BASE_PORT: "18100",
            CHIA_TOOL_MAX_PORT: "18110",
            CHIA_TOOL_ADVERTISE_HOST: "10.77.0.11",
            CHIA_TOOL_RELAY_HOST: "127.200.0.1",
          },
        ],
      );
      assert.match(
        await lab.ask(beta, "ps -ww -o args= -C raylet"),
        /--node_ip_address=127\.0\.0\.2 .*--gcs-address=127\.0\.0\.2:16379|--gcs-address=127\.0\.0\.2:16379.* --node_ip_address=127\.0\.0\.2/,
      );
      assert.deepEqual(changes((await ok(lab.muster("up c.yaml -yv"))).output), []);
    });

    stage("relays a tool of one VM to the other, by way of the head", async () => {
      await lab.ask(
        gamma,
        "echo served >note; setsid -f timeout 60 python3 -m http.server 18105 --bind 127.0.0.3 &>/dev/null",
      );
      const fetch = (host, address) =>
        lab.ask(
          host,
          `exec 3<>/dev/tcp/${address}/18105 && printf 'GET /note HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3`,
        );
      await eventually(async () => assert.equal(await fetch("node2", "10.77.0.11"), "served"));
      assert.equal(await fetch(beta, "127.200.0.1"), "served");
    });

    stage("gives the head a key that opens no shell and no other port, and never the user's", async () => {
      const secret = lab.read("desk", ".ssh/id_ed25519").split("\n")[3];
      for (const host of ["node1", beta]) assert.equal(await lab.ask(host, `grep -rlF '${secret}' ~ /tmp || :`), "");
      const ssh = `ssh -i .muster/*/*/*/network/east+0-tunnel/key -oUserKnownHostsFile=/dev/null -oStrictHostKeyChecking=no ${beta}`;
      assert.match((await lab.shell("node1", `${ssh} touch intruder`)).output, /This key only carries a tunnel/);
      assert.match((await lab.shell("node1", `${ssh} -W 127.0.0.1:22`)).output, /administratively prohibited/);
      assert.equal(await lab.ask(beta, "ls"), "");
    });

    inLong(stage)("loses no worker when the forwards are killed in mid-job", survivesKilledTunnels);

    stage("passes the 7 paths that forwarded ports cannot, once the mode is routed", async () => {
      cloud.news();
      await lab.write("desk", { "c.yaml": file("routed") });
      await ok(lab.muster("up c.yaml -y"));
      assert.deepEqual(cloud.news(), []);
      const expected = {
        "object:beta:gamma": `${gamma} True`,
        "object:gamma:beta": `${beta} True`,
        "object:beta:alpha": "node2 True",
        "object:alpha:beta": `${beta} True`,
        "call:beta:gamma": `${beta} ${gamma}`,
        "call:alpha:beta": `node2 ${beta}`,
        "call:gamma:alpha": `${gamma} node2`,
        "object:head:gamma": `${gamma} True`,
      };
      assert.deepEqual(await python(`paths.py node1:6390 ${Object.keys(expected).join(" ")}`), expected);
      assert.doesNotMatch(await networkState(lab, beta), /DNAT|permitopen/);
    });

    stage("loses no worker when the routed tunnel is killed in mid-job", survivesKilledTunnels);

    stage("ends every VM although one is cut off, and leaves the owned hosts as they were", async () => {
      await lab.control("cut", gamma);
      await ok(lab.muster("down c.yaml -y"));
      assert.deepEqual([...cloud.resources.keys()], []);
      assert.deepEqual(await Promise.all(["node1", "node2"].map((host) => networkState(lab, host))), untouched);
      assert.deepEqual([await lab.processes("node1"), await lab.processes("node2")], [[], []]);
    });
  });
});

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import * as yaml from "yaml";
import { quote } from "../../host/shell";
import { describeInLab } from "../support/lab";
import { changes, exits, filesUnder, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("logging in", 3, (lab) => {
  const file = (overrides) =>
    yaml.stringify({
      auth: { ssh_user: "lab", overrides },
      available_node_types: { t: { num_workers: 2, compatible_ips: ["node2", "node3"] } },
      // The new group is there only if the next session is on a new connection.
      initialization_commands: ["sudo groupadd -f late && sudo usermod -aG late lab"],
      setup_commands: [
        'echo "$SSH_CONNECTION, $(id -Gn), $(ssh-add -l 2>&1 | grep -c ED25519)" >~/login; sleep 100006 &',
      ],
    });
  const up = () => lab.shell("desk", `ssh-agent sh -c 'ssh-add -q && ${lab.checkout}/bin/muster up c.yaml -yv'`);
  const sleepers = async () => [
    ...(await lab.processes("node2", /100006/)),
    ...(await lab.processes("node3", /100006/)),
  ];

  scenario("goes by one route, and then by another", (stage) => {
    stage("takes a host's own port, key and proxy, and forwards the agent only where it is asked to", async () => {
      await lab.ask("desk", "mkdir keys && ssh-keygen -qt ed25519 -N '' -f 'keys/my key'");
      await lab.write("node3", { "other-keys": lab.read("desk", "keys/my key.pub") });
      await lab.ask("node3", "sudo /usr/sbin/sshd -p 2222 -oPidFile=none -oAuthorizedKeysFile=other-keys");
      const node2 = { ssh_proxy_command: "ssh -W %h:%p node1", ssh_forward_agent: true };
      await lab.write("desk", { "c.yaml": file({ node2, node3: { ssh_port: 2222, ssh_private_key: "keys/my key" } }) });
      await ok(up());
      assert.match(lab.read("node2", "login"), /^10\.77\.0\.11 \d+ 10\.77\.0\.12 22, lab late, 1\n/);
      assert.match(lab.read("node3", "login"), /^10\.77\.0\.10 \d+ 10\.77\.0\.13 2222, lab late, 0\n/);
    });

    stage("restarts nothing when a new route leads to the same machine", async () => {
      const before = await sleepers();
      assert.equal(before.length, 2);
      await lab.write("desk", { "c.yaml": file({}) });
      assert.deepEqual(
        changes((await ok(up())).output).filter((change) => !change.startsWith("update")),
        [],
      );
      assert.deepEqual(await sleepers(), before);
      await ok(lab.muster("down c.yaml -y"));
      assert.deepEqual(await sleepers(), []);
    });
  });

  it("tries the named key ahead of the agent's, which still work", async () => {
    const keys = "for n in 1 2 3 4 5 6; do ssh-keygen -qt ed25519 -N '' -f keys/$n && ssh-add -q keys/$n; done";
    await lab.write("desk", {
      "job/go": "#!/bin/sh\necho 1 >model.pt",
      "keys.yaml": yaml.stringify({
        auth: { ssh_private_key: "keys/right", overrides: { node3: { ssh_private_key: "keys/1" } } },
        available_node_types: { t: { compatible_ips: ["${HOST}"], local_devices: { cpu: 1 } } },
        publish: { source: "job", bin: "go" },
        run: { wait: true },
      }),
    });
    const both = `${lab.checkout}/bin/muster up keys.yaml -y && pkill -x ssh; ${lab.checkout}/bin/muster down keys.yaml -y`;
    await lab.ask("desk", "mkdir keys; mv .ssh/id_ed25519 keys/right");
    await ok(lab.shell("desk", `ssh-agent bash -ec ${quote(`${keys}; ${both}`)}`, { HOST: "node2" }));
    await ok(lab.shell("desk", `ssh-agent bash -ec ${quote(`ssh-add -q keys/right; ${both}`)}`, { HOST: "node3" }));
    assert.equal(await lab.ask("desk", "cat .local/share/muster/results/keys/*/node[23]/t-0/model.pt"), "1\n1");
  });

  it("waits for a jump host that is slow to answer, in up and in down", async () => {
    await lab.write("desk", {
      "slow.yaml": yaml.stringify({
        auth: { ssh_proxy_command: "sh -c 'sleep 11; exec ssh -W %h:%p node1'" },
        available_node_types: { t: { compatible_ips: ["node2"] } },
        setup_commands: ["sleep 100006 &"],
      }),
    });
    await ok(lab.muster("up slow.yaml -y"));
    assert.equal((await sleepers()).length, 1);
    await lab.ask("desk", "pkill -x ssh; while pgrep -x ssh; do sleep 0.1; done");
    await ok(lab.muster("down slow.yaml -y"));
    assert.deepEqual(await sleepers(), []);
  });

  it("refuses a host whose key has changed", async () => {
    await lab.write("desk", { "c.yaml": file({}) });
    await lab.ask(
      "node2",
      "sudo sh -c 'cd /etc/ssh && rm ssh_host_* && ssh-keygen -A && kill -HUP $(cat /run/sshd.pid)'",
    );
    assert.match((await exits(1, up())).output, /Host key verification failed[^]*node2 could not be reached/);
  });
});

describeInLab("many hosts behind one jump host, whose sshd has its default limits", 25, (lab) => {
  const hosts = Array.from({ length: 24 }, (_, i) => `node${i + 2}`);

  beforeEach(() =>
    lab.write("desk", {
      ".ssh/config": "Host node* !node1\nProxyJump node1",
      "job/go": "#!/bin/sh\nexec sleep 100007",
      "c.yaml": yaml.stringify({
        available_node_types: { t: { num_workers: hosts.length, compatible_ips: hosts, local_devices: { cpu: 1 } } },
        setup_commands: ["echo $SSH_CLIENT >from"],
        publish: { source: "job", bin: "go" },
      }),
    }),
  );

  scenario("go up and down", (stage) => {
    stage("logs in to each once for a whole up", async () => {
      await ok(lab.muster("up c.yaml -y"));
      assert.deepEqual(
        hosts.map((host) => lab.logins(host)),
        hosts.map(() => 1),
      );
      for (const host of hosts) assert.match(lab.read(host, "from"), /^10\.77\.0\.11 /);
    });

    stage("copies back every log and cleans every host, when a destroy has to log in to all at once", async () => {
      await lab.ask("desk", "pkill -x ssh; while pgrep -x ssh; do sleep 0.1; done");
      await ok(lab.muster("down c.yaml -y"));
      const results = filesUnder(lab.home("desk", ".local/share/muster/results"));
      assert.equal(results.filter((file) => /rank-\d+\.exit$/.test(file)).length, hosts.length);
      assert.deepEqual(
        results.filter((file) => file.includes("NOT-COPIED")),
        [],
      );
      for (const host of hosts)
        assert.deepEqual([await lab.processes(host), existsSync(lab.home(host, ".muster"))], [[], false]);
    });
  });
});

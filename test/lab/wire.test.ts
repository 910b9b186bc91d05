import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { workerKit } from "../../host/kit";
import { assignments } from "../../host/shell";
import { Records } from "../../plan/records";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { IMAGE, startDocker } from "../support/ray";
import { Troupe } from "../support/recovery";
import { scenario } from "../support/scenario";

/** Writes every frame that passes the host's link to a file. */
const CAPTURE = `import socket
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
link.setsockopt(socket.SOL_SOCKET, 33, 1 << 26)  # SO_RCVBUFFORCE
link.bind(("eth0", 0))
with open("captured", "wb", buffering=0) as out:
    while True:
        out.write(link.recv(1 << 17))`;

describeInLab("the workers' exchange of checkpoints", 2, (lab) => {
  const troupe = new Troupe(lab);
  const listening = async () =>
    (await lab.ask("node1", "ss -Hltn '( sport >= 20000 and sport < 29000 )' | awk '{print $4}'")).split("\n");

  scenario("is encrypted, or there is no run", (stage) => {
    stage("refuses by name a host that lacks what it takes", async () => {
      await troupe.write({ checkpoint: "ck", max_restarts: 1 }, { compatible_ips: ["node1", "node2"] });
      // The lab's hosts share /usr, so this one is given a PATH with all but ssh.
      await lab.ask(
        "node2",
        "mkdir tools && ln -s /usr/bin/* tools && rm tools/ssh && echo 'PATH=~/tools; echo a noisy login' >.bashrc",
      );
      assert.match((await exits(1, lab.muster("up c.yaml -y"))).output, /node2 needs ssh, to encrypt run\.checkpoint/);
      assert.deepEqual([existsSync(`${lab.shared}/beats`), await listening()], [false, [""]]);
      await lab.ask("node2", "ln -s /usr/bin/ssh tools");
      await lab.write("node1", { ".bashrc": "echo a noisy login", "capture.py": CAPTURE });
    });

    stage("shows neither a file nor its name to the network, with the controller cut off", async () => {
      await troupe.up();
      await lab.control("cut", "desk");
      await lab.ask("node1", "sudo setsid -f python3 capture.py &>/dev/null");
      await eventually(() => lab.read("node1", "captured"));
      for (const rank of [0, 1]) await troupe.tell(rank, "echo marked-weights-$RANK >ck/marked-name-$RANK");
      await troupe.tell(0, ":");
      await troupe.tell(1, "exit 1");
      await troupe.tell(1, ":");
      for (const rank of [0, 1]) await troupe.tell(rank, "cat ck/marked-name-? >~/has");
      for (const host of ["node1", "node2"])
        await eventually(() => assert.equal(lab.read(host, "has"), "marked-weights-0\nmarked-weights-1\n"));

      await lab.ask("node2", "echo marked-in-clear >/dev/udp/node1/9");
      const captured = () => readFileSync(lab.home("node1", "captured"), "latin1");
      await eventually(() => assert.ok(captured().includes("marked-in-clear")));
      const passwords = (await lab.ask("node1", "cut -d: -f2 .muster/c/*/*/board/*.secrets")).split("\n");
      const telling = new RegExp(["marked-(in-clear|weights|name)", ...passwords].join("|"), "g");
      assert.deepEqual([...new Set(captured().match(telling))], ["marked-in-clear"]);
    });

    stage("stops listening when the run ends", async () => {
      assert.deepEqual((await listening()).map((each) => each.replace(/:.*/, "")).sort(), [
        "10.77.0.11",
        "10.77.0.11",
        "127.0.0.1",
        "127.0.0.1",
      ]);
      for (const rank of [0, 1]) await troupe.tell(rank, "exit 0");
      await eventually(async () => assert.deepEqual(await listening(), [""]));
    });
  });

  it("has a key that opens the pool and nothing else, as any user and in any folder", async () => {
    for (const shell of ["bash", "sudo bash"]) {
      const onHost = async (host, line, settings) => {
        const variables = { folder: `/tmp/50% ${shell}/stack`, nonce: "1", cohort: 2, name: host, ...settings };
        await lab.write(host, { call: `${workerKit().text}\n${assignments(variables)}\n${line}` });
        return lab.ask(host, `${shell} -s <call 2>&1; :`);
      };
      const record = `mkdir -p "$run/sets" "$folder/board"; printf '%s\\n' holder / / / >"$run/sets/folders.next"`;
      const opened = new Records(
        await onHost("node1", `run=$folder/run; ${record}; start_servers`, { address: "10.77.0.11" }),
      );
      const tags = ["url", "user", "host-key", "key", "password"];
      const pool = Object.fromEntries(tags.map((tag) => [`pool_${tag.replace("-", "_")}`, opened.one(`pool-${tag}`)]));
      const tryWith = (changes) => onHost("node2", "try_pool", { ...pool, ...changes });
      assert.equal(await tryWith({}), "");

      const key = await lab.ask("node2", "rm -f own; ssh-keygen -q -t ecdsa -N '' -f own && base64 -w0 own");
      assert.match(await tryWith({ pool_key: key }), /Permission denied/);
      assert.match(await tryWith({ pool_host_key: lab.read("node2", "own.pub") }), /HOST IDENTIFICATION HAS CHANGED/);
      assert.match(await tryWith({ pool_password: "wrong" }), /auth failed/);
      assert.match(await tryWith({ pool_url: pool.pool_url.replace(/\d+$/, "22") }), /stdio forwarding failed/);
      const login = `ssh -i runs-key -oStrictHostKeyChecking=no -p ${new URL(pool.pool_url).port} $pool_user@node1 true`;
      assert.match(
        await onHost("node2", `umask 077; base64 -d <<<$pool_key >runs-key; ${login} </dev/null; rm runs-key`, pool),
        /open failed/,
      );

      await onHost("node1", "stop_owned '' 1", {});
      assert.deepEqual(await listening(), [""]);
    }
  });
});

describeInLab("a secret among docker.run_options", 1, (lab) => {
  const SECRET = "canary for the container";
  const env = { TOKEN: SECRET };
  const holders = () =>
    lab.ask("node1", `echo ${SECRET} | sudo grep -rlsF -D skip -f - /home /run /tmp /var/lib/containerd /var/log; :`);
  const write = (options) =>
    lab.write("desk", {
      "c.yaml": `available_node_types:
  w:
    compatible_ips: [node1]
    worker_setup_commands: ['[ "$KEY" = "\${TOKEN}" ]']
    docker: {image: "${IMAGE}:3", container_name: c, pull_before_run: false, run_options: ['-e KEY="\${TOKEN}"', ${options}]}
env: {OWN: "\${TOKEN}"}`,
    });
  const seen = async () =>
    (await ok(lab.muster(`exec c.yaml -- bash -c 'echo "$KEY,$OWN,$LENGTH,$PLAIN"'`, env))).stdout.trim();

  scenario("reaches the container, and Docker never has it", (stage) => {
    stage("gives it to the entrypoint, the hooks and exec", async () => {
      await startDocker(lab, "node1");
      await lab.write("node1", {
        prepare: '#!/bin/bash\nexport LENGTH=${#KEY}; exec "${@:2}"',
        serve: "#!/bin/sh\nexec sleep 100000",
      });
      await lab.ask(
        "node1",
        `cp prepare serve /tmp/image; tar -C /tmp/image -c . | docker import -c 'USER 1000' -c 'ENTRYPOINT ["/prepare", "two words"]' - ${IMAGE}:3`,
      );
      await write("-e PLAIN=plain --init");
      await ok(lab.muster("up c.yaml -y", env));
      assert.equal(await seen(), `${SECRET},${SECRET},${SECRET.length},plain`);
      await lab.write("desk", { enter: `${lab.checkout}/bin/muster exec c.yaml -- bash -c '[ -t 0 ] && echo $OWN'` });
      assert.ok((await ok(lab.shell("desk", "script -qec 'sh enter' /dev/null", env))).stdout.includes(SECRET));
      assert.equal(await holders(), "");
      assert.match(await lab.ask("node1", "sudo grep -rl PLAIN=plain /home/docker"), /config/);
    });

    stage("makes the container anew when Docker has started it again", async () => {
      await lab.ask("node1", "docker restart -t 0 c-0");
      await ok(lab.muster("up c.yaml -y", env));
      assert.equal(await seen(), `${SECRET},${SECRET},${SECRET.length},plain`);
    });

    stage("gives it to the hooks beside an entrypoint that serves", async () => {
      await write("--entrypoint /serve");
      await ok(lab.muster("up c.yaml -y", env));
      assert.equal(await seen(), `${SECRET},${SECRET},,`);
    });
  });
});

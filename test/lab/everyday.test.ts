import assert from "node:assert/strict";
import * as yaml from "yaml";
import { openPage } from "../support/browser";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

const CANARY = "canary-3e1b77aa";
const HOSTILE = "</pre><img src=x onerror=alert(1)>";

describeInLab("everyday use", 3, (lab) => {
  const stdoutOf = async (args) => (await ok(lab.muster(args))).stdout;
  const write = (setup = "true", hosts = ["node1", "node2"], args = "one") =>
    lab.write("desk", {
      "job/go": `#!/bin/sh\necho "rank $RANK has $TOKEN"; echo '${HOSTILE}'; until [ -e ~/finish ]; do sleep 0.3; done; printf 'done, é'`,
      "cluster.yaml": yaml.stringify({
        available_node_types: {
          trainer: {
            ...{ num_workers: hosts.length, compatible_ips: hosts, local_devices: { cpu: 1 } },
            worker_env_commands: ["export FLAVOUR=mint"],
            worker_setup_commands: ["echo fetching with ${TOKEN}; [ -e ~/mended ] || { sleep 4; false; }", setup],
          },
        },
        env: { TOKEN: "${TOKEN}" },
        publish: { source: "job", bin: "go", args: [args] },
      }),
    });
  async function givenRunning() {
    for (const host of ["node1", "node2"]) await lab.write(host, { mended: "" });
    await write();
    await ok(lab.muster("up -y"));
  }
  beforeEach(() => (lab.env = { TOKEN: CANARY }));

  it("runs the ssh starter as init writes it", async () => {
    await ok(lab.muster("init ssh starter"));
    assert.match(await stdoutOf("doctor starter/cluster.yaml"), /Nothing was found/);
    await ok(lab.muster("up starter/cluster.yaml -y --stack starter"));
    assert.match(await stdoutOf("logs --stack starter --rank 0"), /\[node1:0\] heard from rank 1 of 2 on node2/);
    await ok(lab.muster("down --stack starter -y"));
    assert.match(await stdoutOf("ls"), /^starter +down +0 /m);
  });

  it("has a doctor that finds each host's fault, gives its fix, and leaves nothing", async () => {
    const ray = (version) => `#!/bin/sh\necho ray, version ${version}`;
    await lab.write("node1", { "rays/ray": ray("2.54.0") });
    await lab.write("node2", { "rays/ray": ray("2.9.0") });
    const type = (host, rest = {}) => ({ compatible_ips: [host], worker_env_commands: ["PATH=~/rays:$PATH"], ...rest });
    await lab.write("desk", {
      "sick.yaml": yaml.stringify({
        provider: { head_ip: "node1" },
        head_env_commands: ["PATH=~/rays:$PATH"],
        head_start_ray_commands: ["ray start --head --port=22"],
        worker_start_ray_commands: ["ray start"],
        auth: { overrides: { node3: { tunnel: true }, "10.77.0.12": { ssh_user: "nobody" } } },
        available_node_types: {
          old: type("node2", { local_devices: "all", path: "/usr/muster" }),
          boxed: type("node3", { docker: { image: "any" } }),
          locked: type("10.77.0.12"),
          typo: type("nod4"),
        },
      }),
    });
    await lab.ask("node3", "sudo mount --bind /dev/null /usr/bin/rsync && sudo rm /etc/sudoers.d/lab");
    const checks = JSON.parse((await exits(1, lab.muster("doctor sick.yaml --json"))).stdout);
    const failed = checks.filter(({ state }) => state === "fail");
    assert.deepEqual(failed.map(({ where, check }) => `${where} ${check}`).sort(), [
      ...["10.77.0.12 reach", "nod4 reach", "node1 ports", "node2 devices", "node2 disk", "node2 versions"],
      ...["node3 docker", "node3 sudo", "node3 tools"],
    ]);
    const fixes = failed.map(({ fix }) => fix).join("\n");
    for (const fix of [
      /ssh-copy-id/,
      /correct the name/,
      /install Ray 2.54.0, Python/,
      /install rsync there/,
      /NOPASSWD/,
    ])
      assert.match(fixes, fix);
    for (const host of ["node1", "node2"])
      assert.equal(await lab.ask(host, "find . /tmp -name '*muster*' ! -name 'muster-test-*'"), "");
  });

  scenario("mends a slow step that fails, and reports on both tries", (stage) => {
    stage("shows a long step's progress, and works on the half-built stack that its failure leaves", async () => {
      await lab.write("node1", { mended: "" });
      await write();
      assert.match(
        (await exits(1, lab.muster("up -yv"))).output,
        /trainer-1@node2 creating .* worker_setup_commands\[0\] \| fetching with \[secret\]/,
      );
      assert.match(await stdoutOf("status"), /trainer +0 +node1 +- +up\ntrainer +1 +node2 +- +down/);
      assert.match(await stdoutOf("logs --step setup --host node2"), /^\[node2:trainer-1\] fetching with \[secret\]$/m);
      assert.match((await exits(1, lab.muster("logs"))).output, /^Stack cluster has started no run.*--step setup/);
      assert.match((await exits(1, lab.muster("wait"))).output, /^Stack cluster has started no run.\n$/);
      assert.match((await exits(1, lab.muster("dashboard"))).output, /has no head/);
      assert.match(await stdoutOf("stop"), /no run to stop/);
      await ok(lab.muster("report"));
      await ok(lab.muster("exec --on node2 -- touch mended"));
      await ok(lab.muster("up -y"));
    });

    stage("writes a page that Chromium shows, where a log's markup stays text and no secret appears", async () => {
      await ok(lab.muster("report -o page.html", { TOKEN: "a-later-one" }));
      assert.ok(!lab.read("desk", "page.html").includes(CANARY));
      await openPage(lab.home("desk", "page.html"), async (page) => {
        assert.deepEqual(await page.locator("svg .name").allTextContents(), ["node1", "node2"]);
        assert.equal(await page.locator(".ranks pre").last().innerText(), `rank 1 has [secret]\n${HOSTILE}`);
        const first = page.locator(".timeline").first();
        const widthOf = async (host) =>
          (await first.locator("tr", { hasText: host }).locator('[title^="worker_setup_commands[0]"]').boundingBox())
            .width;
        assert.ok((await widthOf("node2")) > 3 * (await widthOf("node1")), "the slow hook is the wide bar");
        assert.match(await first.locator(".failed").getAttribute("title"), /^worker_setup_commands\[0\]: .*failed/);
        assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.images.length"));
      });
    });
  });

  it("runs a command in each worker's environment, with its words as typed and its exit status", async () => {
    await givenRunning();
    const { stdout } = await ok(lab.muster(`exec --all -- sh -c 'echo $FLAVOUR $TOKEN "$0" *' '$(id) "a b'`));
    assert.deepEqual(stdout.trim().split("\n").sort(), [
      `[node1 trainer:0] mint ${CANARY} $(id) "a b go`,
      `[node2 trainer:1] mint ${CANARY} $(id) "a b go`,
    ]);
    const piped = `echo in | ${lab.checkout}/bin/muster exec --on node2 --bare -- sh -c 'cat; echo "[$FLAVOUR]"; exit 7'`;
    assert.equal((await exits(7, lab.shell("desk", piped))).stdout, "in\n[]\n");
    assert.match((await exits(127, lab.muster("exec 'ls -l'"))).output, /write: -- bash -c 'ls -l'/);
    assert.match((await exits(2, lab.muster("exec --on node9 -- ls"))).output, /It has trainer:0, trainer, node1/);
  });

  it("forwards ports that listen only on their hosts' loopback, and shows a running run's curve", async () => {
    await givenRunning();
    for (const host of ["node1", "node2"])
      await lab.ask(host, "hostname >index.html; setsid -f python3 -m http.server -b 127.0.0.1 6006 &>/dev/null");
    const forwarding = lab.muster("forward 6006 trainer:1:6006 >said");
    await eventually(async () => {
      const urlOf = (host) => new RegExp(`Port 6006 of ${host} is at (\\S+)`).exec(lab.read("desk", "said"))[1];
      assert.equal(urlOf("node1"), "http://127.0.0.1:6006");
      for (const host of ["node1", "node2"]) assert.equal(await lab.ask("desk", `curl -s ${urlOf(host)}`), host);
    });
    await lab.ask("desk", "pkill -TERM -f '^node .*muster forward'");
    await ok(forwarding);
    assert.deepEqual(await lab.processes("desk", /-L 127/), []);
    assert.match((await exits(2, lab.muster("forward node1:http"))).output, /is not \[WHERE:\]PORT/);

    await ok(lab.muster(`exec -- sh -c 'mkdir out; echo "{\\"loss\\": 4}" >out/metrics.jsonl'`));
    await ok(lab.muster("report"));
    assert.match(lab.read("desk", "cluster-report.html"), /<b>loss<\/b> .*ends at 4/);
  });

  it("names a locked key and a noexec disk as the causes that they are", async () => {
    const file = (rest) =>
      `available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}\npublish: {source: job, bin: go}\n${rest}`;
    await lab.write("desk", { "job/go": "#!/bin/sh", "c.yaml": file(""), ask: "#!/bin/sh\necho sesame" });
    await lab.ask("node1", "mkdir .muster && sudo mount -t tmpfs -o noexec,uid=$UID none .muster");
    assert.match(
      (await exits(1, lab.muster("up c.yaml -y"))).output,
      /go cannot be run on node1, as .* is mounted noexec/,
    );

    await lab.write("desk", { "d.yaml": file("").replace("node1", "node2") });
    await lab.ask("desk", "ssh-keygen -q -p -N sesame -f .ssh/id_ed25519");
    const [, advice] = /has a passphrase, .* so run: (.*)/.exec((await exits(1, lab.muster("doctor d.yaml"))).output);
    const script = `${advice}; trap 'ssh-agent -k' EXIT; ${lab.checkout}/bin/muster doctor d.yaml`;
    await ok(lab.shell("desk", script, { ...lab.env, SSH_ASKPASS: "./ask", SSH_ASKPASS_REQUIRE: "force" }));
  });

  it("opens a shell on a terminal", async () => {
    await givenRunning();
    const shown = (text) => `until grep -qs '${text}' screen; do sleep 0.3; done`;
    const typed = `${shown("[$] ")}; echo 'echo $FLAVOUR on $(hostname) $(tty); exit 5'; ${shown("status [0-9]")}`;
    const script = `{ ${typed}; } | script -qfc '${lab.checkout}/bin/muster ssh trainer:1; echo status $?' screen`;
    assert.match((await ok(lab.shell("desk", script, lab.env))).stdout, /mint on node2 \/dev\/pts[^]*status 5/);
  });

  it("reviews a change with no ssh, and adds only what --add allows", async () => {
    await givenRunning();
    await lab.write("desk", { "deaf/ssh": "#!/bin/sh\nexit 255" });
    const review = () => lab.muster("preview --markdown --exit-code", { PATH: `/home/lab/deaf:${STAGE}/bin:/usr/bin` });
    assert.match((await ok(review())).stdout, /^### muster: no changes to stack `cluster`/);
    await write("echo ${TOKEN} again", ["node1", "desk"], "two");
    const { stdout } = await exits(3, review());
    assert.deepEqual(stdout.match(/^- .*/gm), [
      "- The run restarts: its arguments changed.",
      "- `trainer-0` on `node1` restarts: its setup commands changed.",
      "- `trainer-1` on `desk` starts.",
      "- `trainer-1` on `node2` stops.",
      "- `desk` is added.",
      "- `node2` is cleaned and leaves.",
    ]);
    assert.match(
      stdout,
      /```mermaid\nflowchart LR\n {2}h0\["node1<br>trainer#58; 1 CPU"\]\n.*\n {2}h0 ---\|ranks\| h1\n```/,
    );
    assert.ok(!stdout.includes(CANARY));

    const before = await lab.processes("node1", /\/go /);
    assert.match((await ok(lab.muster("up --dry-run"))).output, /This restarts trainer 0 on node1/);
    assert.match(
      (await exits(1, lab.muster("up -y --add"))).output,
      /This removes trainer-1 from node2[^]*nothing was done/,
    );
    assert.deepEqual([before.length, await lab.processes("node1", /\/go /)], [1, before]);
  });

  it("stops a run and keeps its cluster, then follows the next to its end", async () => {
    await givenRunning();
    assert.match((await exits(4, lab.muster("wait --timeout 1"))).output, /goes on/);
    assert.match(await stdoutOf("stop"), /is stopped/);
    assert.deepEqual(await lab.processes("node2", /\/go /), []);
    // The daemon may be having its last look.
    await eventually(async () => assert.deepEqual(await lab.processes("node2"), []), 20);
    assert.match(await stdoutOf("ls"), /^cluster +up +2 +stopped +- +\/home\/lab\/cluster.yaml$/m);

    await ok(lab.muster("up -y --add"));
    const followers = [lab.muster("logs -f -n 1 >followed"), lab.muster("wait")];
    await lab.ask("desk", `setsid -f ${lab.checkout}/bin/muster status --watch --json &>watched`);
    await eventually(() =>
      assert.match(lab.read("desk", "followed") + lab.read("desk", "watched"), /node2:1[^]*running/),
    );
    for (const host of ["node1", "node2"]) await lab.ask(host, "touch finish");
    assert.match((await Promise.all(followers.map(ok)))[1].stdout, /succeeded/);
    assert.deepEqual(lab.read("desk", "followed").match(/^\[node2.*/gm), [`[node2:1] ${HOSTILE}`, "[node2:1] done, é"]);
    await eventually(() =>
      assert.equal(JSON.parse(lab.read("desk", "watched").trim().split("\n").at(-1)).run.state, "succeeded"),
    );
  });
});

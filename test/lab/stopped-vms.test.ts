import assert from "node:assert/strict";
import * as path from "node:path";
import * as yaml from "yaml";
import { Cloud } from "../support/cloud";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, exits, filesUnder, ok } from "../support/process";
import { scenario } from "../support/scenario";

const SHUT = "INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset";

describeInLab("a VM whose results are not home", [1, 3], (lab) => {
  let cloud: Cloud;
  const usual = { count: 1, skip_default_setup: true };
  const aws = { ...usual, KeyName: "key", InstanceType: "c5.large" };
  const gcp = { ...usual, machine_type: "e2-small" };
  const write = (aws_nodes, g, ranked: string[]) =>
    lab.write("desk", {
      "job/go": "#!/bin/sh\necho weights >model.pt; touch ~/saved; exec sleep 86400",
      "c.yaml": yaml.stringify({
        aws_nodes,
        gcp_nodes: { project: "lab", g },
        available_node_types: Object.fromEntries(
          ranked.map((type) => [type, { compatible_ips: [`@${type}:0`], local_devices: { cpu: 1 } }]),
        ),
        publish: { source: "job", bin: "go" },
      }),
    });
  const onVm = (type, script) => lab.ask(cloud.hostOf(`${type}+0`), script);
  const awaitModels = (...types) => Promise.all(types.map((type) => eventually(() => onVm(type, "test -e saved"))));
  const shut = (...types) => Promise.all(types.map((type) => onVm(type, `sudo iptables -I ${SHUT}`)));
  const moveTo = (address) => lab.write("desk", { "plugins/curl": `#!/bin/sh\necho ${address}` });
  /** As a firewall would, once its rule has the address. */
  function openFor(address, ...types) {
    cloud.onUpdate = async (name, inputs) => {
      if (name === "aws-default" && inputs.ingress[0].cidrBlocks.includes(`${address}/32`))
        for (const type of types) await onVm(type, `sudo iptables -D ${SHUT}`);
    };
  }
  const modelsAtHome = () =>
    filesUnder(lab.home("desk", ".local/share/muster/results"))
      .filter((file) => file.endsWith("/model.pt") && lab.read("desk", path.relative(lab.home("desk"), file)))
      .map((file) => file.split("/").at(-3))
      .sort();

  beforeEach(async () => {
    cloud = await new Cloud(lab, ["cloud1", "cloud2", "cloud3"]).open();
    await moveTo("198.51.100.7");
  });
  afterEach(() => cloud.close());

  scenario("is stopped by the muster command, in both clouds, and ended once they are", (stage) => {
    const types = { a: aws, s: { ...aws, spot: true } };
    let said: string;

    stage("an up that would replace a silent one stops it, and goes no further", async () => {
      await write(types, gcp, ["a", "g", "s"]);
      await ok(lab.muster("up c.yaml -y"));
      await awaitModels("a", "g", "s");
      await shut("a", "g", "s");
      cloud.news();
      await write(types, { ...gcp, machine_type: "e2-medium" }, ["a", "g", "s"]);
      const { output } = await exits(1, lab.muster("up c.yaml -y"));
      assert.match(output, /@g:0 are not home, so that VM is stopped[^]*its disk of 100 GB[^]*the same up again/);
      assert.deepEqual(cloud.news(), ["stop g+0"]);
    });

    stage("down empties that one, stops the next, and fails on a spot instance, which runs on", async () => {
      said = (await exits(1, lab.muster("down c.yaml -y"))).output;
      assert.deepEqual([cloud.stopped, cloud.running, modelsAtHome()], [["a+0"], ["s+0"], ["g+0"]], said);
      assert.match(said, /@a:0 are not home, so that VM is stopped[^]*still billed for its disk of 100 GB/);
      assert.match(said, /@s:0 are not home, and that VM could not be stopped: .*spot.*\n.*left running/);
      assert.match((await ok(lab.muster("ls"))).stdout, /^c +@a:0 +c5.large +stopped[^]*^c +@s:0 +c5.large +running/m);
    });

    stage("the command that it printed brings the rest home, from another network", async () => {
      await moveTo("198.51.100.99");
      openFor("198.51.100.99", "s");
      await ok(lab.muster(`${/ends it: muster (.*)/.exec(said)[1]} -y`));
      assert.deepEqual([modelsAtHome(), [...cloud.resources.keys()]], [["a+0", "g+0", "s+0"], []]);
    });
  });

  inLong(scenario)("is stopped by plain pulumi destroy, which leaves no other running", (stage) => {
    const env = { PULUMI_BACKEND_URL: "file://~", PULUMI_CONFIG_PASSPHRASE: "words" };
    const plain = (line) =>
      lab.shell("desk", `eval "$(${lab.checkout}/bin/muster env)"; ${line}`, { ...lab.env, ...env });
    let said: string;

    stage("the ssh rule is renewed, and only the VM with a file that cannot be read keeps its results", async () => {
      await write({ a: aws, b: aws }, gcp, ["a", "b"]);
      const runtime = { name: "nodejs", options: { typescript: false } };
      await lab.write("desk", {
        "Pulumi.yaml": yaml.stringify({ name: "own", runtime, main: `${lab.checkout}/dist/index.js` }),
      });
      await ok(plain("pulumi stack init dev && pulumi up -yf --config muster:file=$HOME/c.yaml"));
      await awaitModels("a", "b");
      await onVm("a", "sudo find .muster -name model.pt -exec chown root {} + -exec chmod 600 {} +");
      await shut("a", "b", "g");
      await moveTo("198.51.100.99");
      openFor("198.51.100.99", "a", "b");
      said = (await exits(1, plain("pulumi destroy -yf"))).output;
      assert.deepEqual([cloud.stopped, cloud.running, modelsAtHome()], [["a+0", "g+0"], [], ["b+0"]], said);
      assert.match(said, /@a:0 are not home, so that VM is stopped[^]*still billed for its disk of 100 GB/);
      const { machines } = JSON.parse((await ok(plain(`${lab.checkout}/bin/muster status --stack dev --json`))).stdout);
      assert.equal(machines.find(({ name }) => name === "@a:0").state, "stopped");
    });

    stage("the command that it printed starts it, copies them and ends it", async () => {
      await onVm("a", "sudo find .muster -name model.pt -exec chown lab {} +");
      cloud.news();
      await ok(plain(`${/ends it: (pulumi .*)/.exec(said)[1]} -yf`));
      assert.deepEqual(cloud.news().sort(), ["delete a+0", "delete g+0", "start a+0"]);
      assert.deepEqual([modelsAtHome(), [...cloud.resources.keys()]], [["a+0", "b+0"], []]);
    });
  });
});

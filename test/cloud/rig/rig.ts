import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import { networkInterfaces } from "node:os";
import { json } from "node:stream/consumers";
import * as yaml from "yaml";
import { describeInLab, STAGE, type Lab } from "../../support/lab";
import { ok } from "../../support/process";
import { Bridge } from "./bridge";
import { Compute } from "./compute";
import { Ec2 } from "./ec2";
import { Machines } from "./machines";
import { Tofu, type ProviderName } from "./tofu";

const providers = new Map<ProviderName, Promise<Tofu>>();
const providerOf = (name: ProviderName) => providers.get(name) ?? providers.set(name, new Tofu(name).start()).get(name);

/** Both clouds for one lab: muster, the engine, the plugin, the bridge, OpenTofu, Terraform's provider, and a server. */
export class Rig {
  machines: Machines;
  ec2: Ec2;
  compute: Compute;
  sshAllow: string[];
  private server: http.Server;
  private calls = new Set<Promise<unknown>>();

  constructor(readonly lab: Lab) {}

  async open(hosts: string[]) {
    assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "these tests run only under npm run test:cloud");
    const { lab } = this;
    this.sshAllow = ["203.0.113.1"];
    this.machines = await new Machines(lab, hosts).open();
    [this.ec2, this.compute] = await Promise.all([new Ec2(this.machines).open(), new Compute(this.machines).open()]);
    const endpoints = { ec2: this.ec2.url, sts: this.ec2.url, iam: this.ec2.url };
    const settings = {
      aws: { access_key: "test", secret_key: "test", skip_metadata_api_check: "true", endpoints },
      gcp: { access_token: "no-real-token", compute_custom_endpoint: this.compute.url },
    };
    const bridges = {};
    const bridgeOf = (cloud) =>
      (bridges[cloud] ??= providerOf(cloud === "aws" ? "aws" : "google").then(
        (tofu) => new Bridge(tofu, settings[cloud]),
      ));
    this.server = http.createServer(async (request, response) => {
      const call = (await json(request)) as { cloud; method };
      const answer = bridgeOf(call.cloud).then((bridge) => bridge[call.method](call));
      this.calls.add(answer);
      response.end(
        JSON.stringify(
          await answer.then(
            (result) => ({ result }),
            ({ message }) => ({ error: message }),
          ),
        ),
      );
    });
    const socket = `${lab.shared}/cloud.sock`;
    await once(this.server.listen({ path: socket, writableAll: true }), "listening");
    const plugin = (cloud) => `#!/bin/sh\nexec node ~/plugins/plugin.js ${lab.checkout} ${socket} ${cloud}\n`;
    await lab.write("desk", {
      "plugins/plugin.js": fs.readFileSync(`${__dirname}/plugin.js`),
      "plugins/pulumi-resource-aws": plugin("aws"),
      "plugins/pulumi-resource-gcp": plugin("gcp"),
    });
    await lab.ask("desk", "ssh-keygen -yf .ssh/id_ed25519 >.ssh/id_ed25519.pub");
    lab.env = { PATH: `/home/lab/plugins:${STAGE}/bin:/usr/bin:/bin`, PULUMI_IGNORE_AMBIENT_PLUGINS: "false" };
  }

  /** A cloud finishes what it was asked, although the caller has been killed. */
  async settled() {
    await Promise.allSettled(this.calls);
  }

  close() {
    for (const server of [this.ec2, this.compute, this.server]) server?.close();
    assert.deepEqual(this.compute?.faults ?? [], []);
  }

  /** Writes c.yaml, with these types of VM, each of which has one worker unless `rest` says otherwise. */
  write({ aws = undefined, gcp = undefined }, rest = {}) {
    const filled = (types, usual) =>
      Object.fromEntries(
        Object.entries(types).map(([name, keys]) => [
          name,
          { count: 1, skip_default_setup: true, ...usual, ...(keys as object) },
        ]),
      );
    const ssh_allow = this.sshAllow;
    return this.lab.write("desk", {
      "c.yaml": yaml.stringify({
        aws_nodes: aws && { ssh_allow, ...filled(aws, { KeyName: "key", InstanceType: "c5.large" }) },
        gcp_nodes: gcp && { ssh_allow, project: "lab-project", ...filled(gcp, { machine_type: "e2-small" }) },
        available_node_types: Object.fromEntries(
          Object.keys({ ...aws, ...gcp }).map((name) => [name, { compatible_ips: [`@${name}:0`] }]),
        ),
        ...rest,
      }),
    });
  }

  muster(verb, flags = "") {
    return this.lab.muster(`${verb} c.yaml ${flags}`);
  }

  up(flags = "") {
    return this.muster("up", `-y ${flags}`);
  }

  async assertUnchanged() {
    this.machines.news();
    assert.match((await ok(this.up("-v"))).output, /^Resources:\n +\d+ unchanged$/m);
    assert.deepEqual(this.machines.news(), []);
  }

  async assertEmpty() {
    assert.deepEqual(
      [await this.ec2.holdings(), [...this.compute.resources.keys()], this.machines.vms.size],
      [[], [], 0],
    );
  }
}

/** A suite in which each test has a new lab, with `nodes` owned hosts, and empty clouds. */
export function describeInClouds(title, nodes, suite: (rig: Rig, lab: Lab) => void) {
  describeInLab(title, [nodes, 3], (lab) => {
    const rig = new Rig(lab);
    beforeEach(() => rig.open(["cloud1", "cloud2", "cloud3"]));
    afterEach(() => rig.close());
    suite(rig, lab);
  });
}

import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { lookUpInEc2 } from "./catalogue";
import { addUbuntu } from "./first-boot";
import { STAGE, type Lab } from "./lab";
import { FIXTURES } from "./process";

const isInstance = (urn) => /:Instance::/.test(urn);
const nameOf = (urn) => urn.replace(/.*::cluster-/, "");
const gcpId = (urn, { project, zone, name }) =>
  `projects/${project}/${zone ? `zones/${zone}` : "global"}/${/compute\/(\w+):/.exec(urn)[1]}s/${name}`;

const whereAt = ({ machineType }, address, isRunning) =>
  machineType
    ? {
        currentStatus: isRunning ? "RUNNING" : "TERMINATED",
        networkInterfaces: [{ networkIp: address, accessConfigs: [{ natIp: address }] }],
      }
    : { instanceState: isRunning ? "running" : "stopped", publicIp: address, privateIp: address };

/**
 * AWS and GCP for one lab. An instance is a cloud host that is booted afresh, and ending it switches the host off.
 * One that is stopped keeps its disk, and starts with a new address. Firewalls are only recorded.
 */
export class Cloud {
  /** By id. */
  resources = new Map<string, { name; inputs; outputs; host?; isStopped? }>();
  /** Such as "create burst+0", for instances alone. */
  events: string[] = [];
  /** Raise it to publish a newer default image. */
  release = 1;
  /** The calls to refuse, such as /^delete gcp/. */
  refuses?: RegExp;
  /** Runs on each new host before the instance is reported. */
  onBoot?: (host, inputs) => Promise<unknown>;
  /** Runs once a resource has been given new inputs. */
  onUpdate?: (name, inputs) => Promise<unknown>;
  /** Lets a test keep its own acts on a cloud host apart from the cloud's. */
  inTurn = (act) => act();
  private server: http.Server;
  private serial = 0;
  private calls = new Set<Promise<unknown>>();

  constructor(
    private lab: Lab,
    private free: string[],
  ) {}

  /** Switches the cloud hosts off, and puts the plugins on the desk's PATH. */
  async open() {
    for (const host of this.free) await this.lab.control("stop", host);
    const socket = `${this.lab.shared}/cloud.sock`;
    this.server = http.createServer(async (request, response) => {
      const { method, params } = (await json(request)) as { method; params };
      try {
        const type = params
          .find((param) => /^urn:/.test(param))
          ?.split("::")[2]
          .split("$")
          .at(-1);
        if (this.refuses?.test(`${method} ${type}`)) throw new Error("the credentials have expired");
        const call = this[method](...params);
        this.calls.add(call);
        response.end(JSON.stringify({ result: await call }));
      } catch (error) {
        response.end(JSON.stringify({ error: error.message }));
      }
    });
    await once(this.server.listen({ path: socket, writableAll: true }), "listening");
    const plugin = `#!/bin/sh\nexec node ~/plugins/provider.js ${this.lab.checkout} ${socket} "$@"\n`;
    await this.lab.write("desk", {
      "plugins/provider.js": fs.readFileSync(`${FIXTURES}/cloud-provider.js`),
      "plugins/pulumi-resource-aws": plugin,
      "plugins/pulumi-resource-gcp": plugin,
    });
    await this.lab.ask("desk", "ssh-keygen -yf .ssh/id_ed25519 >.ssh/id_ed25519.pub");
    this.lab.env = { PATH: `/home/lab/plugins:${STAGE}/bin:/usr/bin:/bin`, PULUMI_IGNORE_AMBIENT_PLUGINS: "false" };
    return this;
  }

  close() {
    this.server.close();
  }

  /** A cloud finishes what it was asked, although the caller has been killed. */
  async settled() {
    await Promise.allSettled(this.calls);
  }

  named(name) {
    return [...this.resources].map(([id, resource]) => ({ id, ...resource })).find((each) => each.name === name);
  }

  /** The lab host that a VM such as "burst+0" is. */
  hostOf(name) {
    return this.named(name).host;
  }

  get running() {
    return [...this.resources.values()].flatMap(({ name, host, isStopped }) => (host && !isStopped ? name : [])).sort();
  }

  get stopped() {
    return [...this.resources.values()].flatMap(({ name, isStopped }) => (isStopped ? name : [])).sort();
  }

  private async setPower(id, isRunning) {
    const vm = this.resources.get(id);
    if (!vm.isStopped === isRunning) return;
    if (vm.inputs.instanceMarketOptions) throw new Error("UnsupportedOperation: it is a spot instance");
    const address = `203.0.113.${100 + ++this.serial}`;
    this.events.push(`${isRunning ? "start" : "stop"} ${vm.name}`);
    await this.inTurn(async () => {
      await this.lab.control(isRunning ? "heal" : "reboot", vm.host);
      // Only the new address leads to it.
      const readdress = `sudo ip addr add ${address}/32 dev eth0; sudo iptables -A INPUT -p tcp --dport 22 ! -d ${address} -j REJECT`;
      await (isRunning ? this.lab.ask(vm.host, readdress) : this.lab.control("cut", vm.host));
    });
    vm.isStopped = !isRunning;
    Object.assign(vm.outputs, whereAt(vm.inputs, isRunning ? address : "", isRunning));
  }

  /** The events since the last call. */
  news() {
    return this.events.splice(0);
  }

  /** Ends an instance from the cloud's side. */
  async reclaim(name) {
    await this.delete(this.named(name).id);
    this.events.pop();
  }

  async create(urn, inputs) {
    if (/:InstanceState::/.test(urn)) {
      await this.setPower(inputs.instanceId, inputs.state === "running");
      return { id: `state-${inputs.instanceId}`, outs: inputs };
    }
    const [name, serial] = [nameOf(urn), ++this.serial];
    // As on GCP, an id may come back, and a name may not be taken twice.
    const id = inputs.name ? gcpId(urn, inputs) : `${isInstance(urn) ? "i" : "sg"}-${serial}`;
    if (this.resources.has(id)) throw new Error(`${id} already exists`);
    let [host, outputs] = [undefined, {}];
    if (isInstance(urn)) {
      host = this.free.shift();
      if (!host) throw new Error("InsufficientInstanceCapacity");
      this.events.push(`create ${name}`);
      await this.inTurn(() => this.lab.control("start", host).then(() => addUbuntu(this.lab, host)));
      await this.onBoot?.(host, inputs);
      const address = `203.0.113.${10 + Number(host.slice(5))}`;
      outputs = {
        ...whereAt(inputs, address, true),
        ...(inputs.machineType
          ? { instanceId: `77${serial}` }
          : { rootBlockDevice: { ...inputs.rootBlockDevice, deviceName: "/dev/sda1" } }),
      };
    }
    this.resources.set(id, { name, inputs, outputs, host });
    return { id, outs: { id, ...inputs, ...outputs } };
  }

  diff(id, urn, olds, news) {
    const inputs = this.resources.get(id)?.inputs ?? olds;
    const changed = Object.keys({ ...inputs, ...news }).filter((key) => !isDeepStrictEqual(inputs[key], news[key]));
    return {
      changes: changed.length > 0,
      replaces: changed.filter((key) => ["ami", "bootDisk", "name"].includes(key)),
    };
  }

  read(id) {
    const found = this.resources.get(id);
    return found ? { id, props: { id, ...found.inputs, ...found.outputs } } : {};
  }

  async update(id, urn, olds, inputs) {
    const { outputs, host } = Object.assign(this.resources.get(id), { inputs });
    if (inputs.desiredStatus) await this.setPower(id, inputs.desiredStatus === "RUNNING");
    else if (host) this.events.push(`update ${nameOf(urn)}`);
    await this.onUpdate?.(nameOf(urn), inputs);
    return { outs: { id, ...inputs, ...outputs } };
  }

  async delete(id) {
    if (id.startsWith("state-")) return;
    // EC2 takes a second request to end an instance.
    if (id.startsWith("i-") && !this.resources.has(id)) return;
    // As GCP's provider does.
    if (!this.resources.has(id)) throw new Error(`404: ${id} was not found`);
    const { host, name } = this.resources.get(id);
    if ([...this.resources.values()].some(({ inputs }) => inputs.vpcSecurityGroupIds?.includes(id)))
      throw new Error(`DependencyViolation: ${id} is in use`);
    this.resources.delete(id);
    if (!host) return;
    this.events.push(`delete ${name}`);
    await this.inTurn(() => this.lab.control("stop", host));
    this.free.unshift(host);
  }

  invoke(token, args) {
    const prefix = { getInstances: "i-", getSecurityGroups: "sg-" }[token.split(":").at(-1)];
    if (prefix) {
      const tags = Object.entries(args.instanceTags ?? args.tags);
      const found = [...this.resources].filter(
        ([id, { inputs }]) => id.startsWith(prefix) && tags.every(([key, value]) => inputs.tags[key] === value),
      );
      return { outputs: { ids: found.map(([id]) => id) } };
    }
    return { outputs: lookUpInEc2(token, args, this.release) };
  }
}

/** All that tunnels may change on a host, as root sees it. */
export function networkState(lab: Lab, host) {
  return lab.ask(
    host,
    `ip -br link | grep -o '^[^@ ]*'; ip -4 route show table all; ip rule; sudo iptables-save | grep '^-' || :
     cat ~/.ssh/authorized_keys /proc/sys/net/ipv4/conf/*/{forwarding,route_localnet}; ls /etc/ssh/sshd_config.d
     ls -d /tmp/muster-slot* /run/muster* ~/.muster 2>/dev/null; ss -Hltn | awk '{print $4}' | sort`,
  );
}

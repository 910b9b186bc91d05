import { addUbuntu, runCloudInit } from "../../support/first-boot";
import type { Lab } from "../../support/lab";

interface Vm {
  readonly host: string;
  /** Such as "burst+0". */
  readonly name: string;
  address?: string;
}

/** The lab's cloud hosts, as the VMs of both clouds. Each start of one brings a new public address. */
export class Machines {
  /** By the cloud's id. */
  readonly vms = new Map<string, Vm>();
  /** Such as "create burst+0". */
  readonly events: string[] = [];
  /** Runs on each new host before the cloud reports it. */
  onBoot?: (vm: Vm) => Promise<unknown>;
  /** Runs as a VM is ended. */
  onEnd?: () => Promise<unknown>;
  private starts = 0;

  constructor(
    private lab: Lab,
    private free: string[],
  ) {}

  async open() {
    for (const host of this.free) await this.lab.control("stop", host);
    return this;
  }

  async create(id, marks, userData?) {
    const vm = { host: this.free.shift(), name: `${marks["muster-type"]}+${marks["muster-index"]}` };
    this.vms.set(id, vm);
    this.events.push(`create ${vm.name}`);
    await this.lab.control("start", vm.host);
    await addUbuntu(this.lab, vm.host);
    await this.giveAddress(vm);
    if (userData) await runCloudInit(this.lab, vm.host, userData, id);
    await this.onBoot?.(vm);
  }

  private async giveAddress(vm: Vm) {
    vm.address = `203.0.113.${100 + ++this.starts}`;
    await this.lab.ask(vm.host, `sudo ip addr add ${vm.address}/32 dev eth0`);
  }

  async stop(id) {
    const vm = this.vms.get(id);
    vm.address = undefined;
    await this.lab.control("reboot", vm.host);
    await this.lab.control("cut", vm.host);
  }

  async start(id) {
    const vm = this.vms.get(id);
    this.events.push(`start ${vm.name}`);
    await this.lab.control("heal", vm.host);
    await this.giveAddress(vm);
  }

  async end(id) {
    const vm = this.vms.get(id);
    if (!this.vms.delete(id)) return;
    this.events.push(`delete ${vm.name}`);
    await this.onEnd?.();
    await this.lab.control("stop", vm.host);
    this.free.push(vm.host);
  }

  idOf(name) {
    return [...this.vms].find(([, vm]) => vm.name === name)[0];
  }

  hostOf(name) {
    return this.vms.get(this.idOf(name)).host;
  }

  /** The events since the last call. */
  news() {
    return this.events.splice(0);
  }
}

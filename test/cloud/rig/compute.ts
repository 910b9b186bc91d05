import { once } from "node:events";
import * as http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { checkRequest } from "./compute-spec";
import type { Launch } from "./ec2";
import type { Machines } from "./machines";

const API = "https://www.googleapis.com/compute/v1/";
const last = (url) => url.split("/").at(-1);

/** The provider pads a list of affinities with a null, and crashes if it gets that back. */
const withoutNulls = (_, value) => (Array.isArray(value) ? value.filter((item) => item !== null) : value);

class Fault extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Compute Engine reports these two in the operation, once it has accepted the request. */
const REFUSALS = {
  capacity: {
    code: "ZONE_RESOURCE_POOL_EXHAUSTED",
    message: "The zone does not have enough resources available to fulfill the request.",
  },
  quota: { code: "QUOTA_EXCEEDED", message: "Quota 'CPUS' exceeded.  Limit: 0.0 in this region." },
};

/** As much of Compute Engine as muster uses. It refuses any request that the published spec does not allow. */
export class Compute {
  url: string;
  /** By their path below the API's root. */
  readonly resources = new Map();
  readonly launches: Launch[] = [];
  /** The requests that were not to the spec, or that this server does not know. */
  readonly faults: string[] = [];
  refuses: (launch: Launch) => keyof typeof REFUSALS | "permission" | false = () => false;
  letsIn = true;
  private server: http.Server;
  private operations = new Map();
  private serial = 0;

  constructor(private machines: Machines) {}

  async open() {
    this.server = http.createServer(async (request, response) => {
      const [url, sent] = [new URL(request.url, "http://compute"), await text(request)];
      const [status, body] = await this.serve(request.method, url, sent && JSON.parse(sent, withoutNulls)).then(
        (answer) => [200, answer],
        ({ status = 400, message }) => [status, { error: { code: status, message, errors: [{ message }] } }],
      );
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}/compute/v1/`;
    return this;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  private async serve(verb, url: URL, body) {
    const { method, parts, faults } = checkRequest(verb, url, body);
    const [kind, action] = method?.split(".") ?? [];
    const path = url.pathname.replace("/compute/v1/", "");
    this.faults.push(...faults);
    if (faults.length > 0) throw new Fault(400, faults.join("; "));
    if (!this.letsIn) throw new Fault(401, "Request had invalid authentication credentials.");
    if (/Operations$/.test(kind)) return this.operations.get(parts.operation);
    if (kind === "zones" && action === "list") return { items: [] };
    if (/^(zones|machineTypes|diskTypes|networks|images)$/.test(kind)) return this.fromCatalogue(kind, path, parts);
    if (action === "get") return this.found(path);

    const target = action === "insert" ? `${path}/${body.name}` : path.replace(new RegExp(`/${action}$`), "");
    const act = this[action];
    if (!act) this.faults.push(`this server lacks ${method}`);
    const error = await act.call(this, target, body, parts);
    const operation = {
      ...{ name: `operation-${++this.serial}`, status: "DONE", targetLink: API + target },
      ...{
        zone: parts.zone && `${API}projects/${parts.project}/zones/${parts.zone}`,
        error: error && { errors: [error] },
      },
    };
    this.operations.set(operation.name, operation);
    return operation;
  }

  private fromCatalogue(kind, path, { zone, project, family }) {
    const name = family ? `${family.replace("-lts", "")}-v20260101` : last(path);
    const selfLink = API + (family ? `projects/${project}/global/images/${name}` : path);
    return {
      name,
      selfLink,
      family,
      ...(kind === "zones" && { region: `${API}projects/${project}/regions/${zone.slice(0, -2)}` }),
    };
  }

  private found(path) {
    if (!this.resources.has(path)) throw new Fault(404, `The resource '${path}' was not found`);
    return this.resources.get(path);
  }

  private store(path, body, { project, zone }) {
    if (this.resources.has(path)) throw new Fault(409, `The resource '${path}' already exists`);
    const own = {
      id: String(7700 + ++this.serial),
      selfLink: API + path,
      creationTimestamp: new Date().toISOString(),
      labelFingerprint: "0000",
    };
    return this.resources
      .set(path, { ...body, ...own, zone: zone && `${API}projects/${project}/zones/${zone}` })
      .get(path);
  }

  async insert(path, body, parts) {
    if (path.includes("/instances/")) return this.launch(path, body, parts);
    if (path.includes("/disks/"))
      this.store(
        path,
        {
          status: "READY",
          ...body,
          type: API + (body.type ?? `projects/${parts.project}/zones/${parts.zone}/diskTypes/pd-standard`),
        },
        parts,
      );
    else
      this.store(
        path,
        { direction: "INGRESS", logConfig: { enable: false }, ...body, network: API + body.network },
        parts,
      );
  }

  private async launch(path, body, parts) {
    const launch = {
      size: last(body.machineType),
      zone: parts.zone,
      isSpot: body.scheduling?.provisioningModel === "SPOT",
    };
    this.launches.push(launch);
    const refusal = this.refuses(launch);
    if (refusal === "permission") throw new Fault(403, `Required 'compute.instances.create' permission for '${path}'`);
    if (refusal) return REFUSALS[refusal];
    const attached = body.disks.flatMap(({ source }) => (source ? this.found(source.replace(API, "")) : []));
    if (/^(c3|n4|a4)-/.test(launch.size) && attached.some(({ type }) => last(type) === "pd-standard"))
      throw new Fault(400, `pd-standard disk type cannot be used by ${launch.size} machine type.`);

    const disks = body.disks.map(({ initializeParams: made, ...disk }, index) => {
      const own = disk.boot && made && this.makeBootDisk(path.replace("/instances/", "/disks/"), made, parts);
      const source = own ? own.selfLink : disk.source && API + disk.source.replace(API, "");
      return {
        type: "PERSISTENT",
        mode: "READ_WRITE",
        interface: "SCSI",
        deviceName: `persistent-disk-${index}`,
        ...disk,
        index,
        source,
      };
    });
    const instance = this.store(
      path,
      {
        ...{
          ...body,
          disks,
          status: "RUNNING",
          tags: { ...body.tags, fingerprint: "0000" },
          metadata: { ...body.metadata, fingerprint: "0000" },
        },
        scheduling: { onHostMaintenance: "MIGRATE", provisioningModel: "STANDARD", ...body.scheduling },
        networkInterfaces: body.networkInterfaces.map((nic, index) => ({
          ...{
            name: `nic${index}`,
            stackType: "IPV4_ONLY",
            networkIP: `10.128.0.${this.serial}`,
            ...nic,
            network: API + nic.network,
          },
          subnetwork: `${API}projects/${parts.project}/regions/${parts.zone.slice(0, -2)}/subnetworks/default`,
        })),
      },
      parts,
    );
    await this.machines.create(path, body.labels);
    this.noteAddress(path, instance);
  }

  private makeBootDisk(path, { sourceImage, diskSizeGb = "10", diskType }, parts) {
    const [, project, family] = /^projects\/(.*)\/global\/images\/family\/(.*)/.exec(sourceImage) ?? [];
    const image = this.fromCatalogue("images", sourceImage, { project, family, zone: undefined }).selfLink;
    return this.store(
      path,
      { name: last(path), sourceImage: image, sizeGb: diskSizeGb, type: diskType ?? "diskTypes/pd-standard" },
      parts,
    );
  }

  private noteAddress(path, instance) {
    const natIP = this.machines.vms.get(path).address;
    instance.networkInterfaces[0].accessConfigs = [
      { name: "external-nat", type: "ONE_TO_ONE_NAT", networkTier: "PREMIUM", natIP },
    ];
  }

  async delete(path) {
    const { disks = [], selfLink } = this.found(path);
    if ([...this.resources.values()].some((other) => other.disks?.some(({ source }) => source === selfLink)))
      throw new Fault(400, `The disk '${path}' is in use`);
    this.resources.delete(path);
    for (const { source, autoDelete } of disks)
      if (autoDelete && source) this.resources.delete(source.replace(API, ""));
    await this.machines.end(path);
  }

  async stop(path) {
    await this.machines.stop(path);
    this.noteAddress(path, Object.assign(this.found(path), { status: "TERMINATED" }));
  }

  async start(path) {
    await this.machines.start(path);
    this.noteAddress(path, Object.assign(this.found(path), { status: "RUNNING" }));
  }

  setLabels(path, { labels }) {
    this.found(path).labels = labels;
  }

  setTags(path, tags) {
    this.found(path).tags = tags;
  }

  setMetadata(path, metadata) {
    this.found(path).metadata = metadata;
  }

  patch(path, changes) {
    Object.assign(this.found(path), changes, { network: this.found(path).network });
  }

  instance(name) {
    return this.found(this.machines.idOf(name));
  }
}

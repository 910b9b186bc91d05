import { spawn } from "node:child_process";
import { once } from "node:events";
import * as http from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { scratch } from "../../support/process";
import type { Machines } from "./machines";

export const REGION = "us-west-2";

const ubuntu = (id, release, architecture) => ({
  ...{ ami_id: id, architecture, owner_id: "099720109477", public: true, root_device_type: "ebs" },
  name: `ubuntu/images/${release}-${architecture === "arm64" ? "arm64" : "amd64"}-server-20260101`,
});
const IMAGES = [
  ubuntu("ami-2204", "hvm-ssd/ubuntu-jammy-22.04", "x86_64"),
  ubuntu("ami-2404", "hvm-ssd-gp3/ubuntu-noble-24.04", "x86_64"),
  ubuntu("ami-a2404", "hvm-ssd-gp3/ubuntu-noble-24.04", "arm64"),
];

let moto: Promise<string>;

/** One for each test process, which empties it between tests. */
async function startMoto() {
  const env = { MOTO_AMIS_PATH: `${scratch({ "images.json": JSON.stringify(IMAGES) })}/images.json` };
  const server = spawn("/opt/muster-test/moto/bin/moto_server", ["-H", "127.0.0.1", "-p", "0"], {
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  process.on("exit", () => server.kill("SIGKILL"));
  server.unref();
  return new Promise<string>((resolve) =>
    createInterface(server.stderr).on("line", (line) => {
      const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(line) ?? [];
      if (!url) return;
      (server.stderr as unknown as { unref() }).unref();
      resolve(url);
    }),
  );
}

export interface Launch {
  readonly size: string;
  readonly zone?: string;
  readonly isSpot: boolean;
}

const fault = (status, code, message) => ({
  status,
  body: `<Response><Errors><Error><Code>${code}</Code><Message>${message}</Message></Error></Errors><RequestID>0</RequestID></Response>`,
});

const REFUSALS = {
  capacity: fault(500, "InsufficientInstanceCapacity", "There is no capacity for this type in the zone."),
  quota: fault(400, "VcpuLimitExceeded", "The request is above the account's limit of vCPUs."),
  permission: fault(403, "UnauthorizedOperation", "This identity may not do that."),
};

/** moto's EC2, behind what moto lacks: refusals, spot's rules and interruptions, and lab hosts for instances. */
export class Ec2 {
  url: string;
  /** Each request to launch, with the provider's own repeats. */
  readonly launches: (Launch & { params: URLSearchParams })[] = [];
  refuses: (launch: Launch) => keyof typeof REFUSALS | false = () => false;
  letsIn = true;
  private server: http.Server;
  private spot = new Map<string, URLSearchParams>();

  constructor(private machines: Machines) {}

  async open() {
    await fetch(`${await (moto ??= startMoto())}/moto-api/reset`, { method: "POST" });
    await this.ask({ Action: "CreateKeyPair", KeyName: "key" });
    this.server = http.createServer(async (request, response) => {
      const { status, body } = await this.serve(
        new URLSearchParams(await text(request)),
        request.headers.authorization,
      );
      response.writeHead(status, { "content-type": "text/xml" }).end(body);
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    return this;
  }

  close() {
    this.server.close().closeAllConnections();
  }

  private async forward(
    params: URLSearchParams,
    authorization = `AWS4-HMAC-SHA256 Credential=a/1/${REGION}/ec2/aws4_request`,
  ) {
    const response = await fetch(await moto, { method: "POST", body: params, headers: { authorization } });
    return { status: response.status, body: await response.text() };
  }

  /** As another client of the account would. */
  async ask(params: Record<string, string>) {
    return (await this.serve(new URLSearchParams({ Version: "2016-11-15", ...params }))).body;
  }

  private async serve(params: URLSearchParams, authorization?) {
    const [action, id] = [params.get("Action"), params.get("InstanceId") ?? params.get("InstanceId.1")];
    if (!this.letsIn) return fault(403, "InvalidClientTokenId", "The token is not valid.");
    if (action === "RunInstances") return this.launch(params, authorization);
    const isFixedForSpot = [...params.keys()].some((key) =>
      /^(InstanceInitiatedShutdownBehavior|DisableApi\w+)\./.test(key),
    );
    if (this.spot.has(id) && (action === "StartInstances" || (action === "ModifyInstanceAttribute" && isFixedForSpot)))
      return fault(400, "UnsupportedOperation", "That is not supported for a spot instance.");
    if (action === "CancelSpotInstanceRequests") return { status: 200, body: "<Response/>" };
    if (action === "DescribeSpotInstanceRequests") return this.spotRequest(params.get("SpotInstanceRequestId.1"));
    const act = { StopInstances: "stop", StartInstances: "start", TerminateInstances: "end" }[action];
    if (act) await this.machines[act](id);
    const { status, body } = await this.forward(params, authorization);
    return { status, body: action === "DescribeInstances" ? this.asInLab(body) : body };
  }

  private async launch(params: URLSearchParams, authorization) {
    const isSpot = params.get("InstanceMarketOptions.MarketType") === "spot";
    const launch = {
      size: params.get("InstanceType"),
      zone: params.get("Placement.AvailabilityZone") ?? undefined,
      isSpot,
    };
    this.launches.push({ ...launch, params });
    const refusal = this.refuses(launch);
    if (refusal) return REFUSALS[refusal];
    const userData = Buffer.from(params.get("UserData") ?? "", "base64");
    if (userData.length > 16384) return fault(400, "InvalidParameterValue", "User data is limited to 16384 bytes.");
    const answer = await this.forward(params, authorization);
    const [, id] = /<instanceId>(.*?)</.exec(answer.body) ?? [];
    if (!id) return answer;
    if (isSpot) this.spot.set(id, params);
    const tags = [...params].flatMap(([name, key]) =>
      /Tag\.\d+\.Key$/.test(name) ? [[key, params.get(name.replace(/Key$/, "Value"))]] : [],
    );
    await this.machines.create(id, Object.fromEntries(tags), userData.length > 0 && userData);
    return answer;
  }

  private spotRequest(request) {
    const option = (name, usual) =>
      this.spot.get(request.replace("sir-", "i-")).get(`InstanceMarketOptions.SpotOptions.${name}`) ?? usual;
    const item = `<spotInstanceRequestId>${request}</spotInstanceRequestId><state>active</state><status><code>fulfilled</code></status><spotPrice>${option("MaxPrice", "0.100000")}</spotPrice>
      <type>${option("SpotInstanceType", "one-time")}</type><instanceInterruptionBehavior>${option("InstanceInterruptionBehavior", "terminate")}</instanceInterruptionBehavior>`;
    return {
      status: 200,
      body: `<Response><spotInstanceRequestSet><item>${item}</item></spotInstanceRequestSet></Response>`,
    };
  }

  /** With the lab's addresses, and the request that each spot instance has. */
  private asInLab(body: string) {
    return body
      .split(/(?=<instancesSet>)/)
      .map((part) => {
        const [tag, id] = /<instanceId>(.*?)<\/instanceId>/.exec(part) ?? [];
        const address = this.machines.vms.get(id)?.address;
        const more = [
          address && `<ipAddress>${address}</ipAddress>`,
          this.spot.has(id) && `<spotInstanceRequestId>${id.replace("i-", "sir-")}</spotInstanceRequestId>`,
        ];
        return id
          ? part.replace(/<ipAddress>.*?<\/ipAddress>/, "").replace(tag, tag + more.filter(Boolean).join(""))
          : part;
      })
      .join("");
  }

  /** Ends an instance from EC2's side, as it does a spot one. */
  end(name) {
    return this.ask({ Action: "TerminateInstances", "InstanceId.1": this.machines.idOf(name) });
  }

  stop(name) {
    return this.ask({ Action: "StopInstances", "InstanceId.1": this.machines.idOf(name) });
  }

  async describe(name) {
    return this.ask({ Action: "DescribeInstances", "InstanceId.1": this.machines.idOf(name) });
  }

  /** The ids of the instances, volumes and groups of any stack's that are still there. */
  async holdings() {
    const live = {
      "Filter.1.Name": "instance-state-name",
      "Filter.1.Value.1": "running",
      "Filter.1.Value.2": "stopped",
    };
    const marked = { "Filter.1.Name": "tag-key", "Filter.1.Value.1": "muster-id" };
    const answers = await Promise.all([
      this.ask({ Action: "DescribeInstances", ...live }),
      this.ask({ Action: "DescribeVolumes", ...marked }),
      this.ask({ Action: "DescribeSecurityGroups", ...marked }),
    ]);
    return [...new Set(answers.join("").match(/(?<=<(instance|volume|group)Id>)[^<]+/g))];
  }
}

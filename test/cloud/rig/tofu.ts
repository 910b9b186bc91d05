import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import type { AddressInfo, Socket } from "node:net";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { ok, run, scratch } from "../../support/process";
import { withSchemaCache } from "./schema-cache";

const PREFIX = "/opt/muster-test/tofu";
const SOURCES = { aws: "registry.terraform.io/hashicorp/aws", google: "registry.terraform.io/hashicorp/google" };

export type ProviderName = keyof typeof SOURCES;

const ENV = {
  PATH: "/usr/bin:/bin",
  CHECKPOINT_DISABLE: "1",
  AWS_EC2_METADATA_DISABLED: "true",
  GCE_METADATA_HOST: "127.0.0.1:9",
};

/** Google's provider asks who its user is, for its log. It takes a refusal at once, and waits minutes for a network. */
async function refusingProxy() {
  const server = http.createServer().on("connect", (_, socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** OpenTofu with one of Terraform's providers, which is started once, since that takes seconds. */
export class Tofu {
  schema;
  private provider: ChildProcess;
  private env: NodeJS.ProcessEnv;

  constructor(readonly name: ProviderName) {}

  async start() {
    const folder = path.join(PREFIX, "plugins", SOURCES[this.name]);
    const program = fs
      .readdirSync(folder, { recursive: true })
      .map(String)
      .find((file) => /terraform-provider-/.test(file));
    const [HOME, HTTPS_PROXY] = [scratch(), await refusingProxy()];
    this.provider = spawn(path.join(folder, program), ["-debug"], {
      env: { ...ENV, HOME, HTTPS_PROXY, TF_LOG_SDK: "off", GOGC: "400" },
      stdio: ["ignore", "pipe", "ignore"],
    });
    process.on("exit", () => this.stop());
    for await (const line of createInterface(this.provider.stdout)) {
      const [, address] = /TF_REATTACH_PROVIDERS='(.*)'/.exec(line) ?? [];
      if (!address) continue;
      const socket = JSON.parse(address)[SOURCES[this.name]].Addr.String;
      this.env = {
        ...ENV,
        HOME,
        TF_REATTACH_PROVIDERS: address.replace(socket, await withSchemaCache(socket)),
        GOGC: "off",
      };
      break;
    }
    this.provider.unref();
    // It would die of a closed pipe.
    (this.provider.stdout.resume() as Socket).unref();
    const { stdout } = await ok(this.run(this.folderWith({}), "providers", "schema", "-json"));
    this.schema = JSON.parse(stdout).provider_schemas[SOURCES[this.name]];
    return this;
  }

  stop() {
    this.provider.kill("SIGKILL");
  }

  /** A folder with this configuration, and with the state of its one resource. */
  folderWith(config, resource?) {
    const terraform = { required_providers: { [this.name]: { source: SOURCES[this.name] } } };
    const state = { version: 4, serial: 1, lineage: "rig", resources: resource ? [resource] : [] };
    return scratch({
      "main.tf.json": JSON.stringify({ terraform, ...config }),
      "terraform.tfstate": JSON.stringify(state),
    });
  }

  run(cwd, ...args) {
    return run(`${PREFIX}/bin/tofu`, args, { cwd, env: this.env });
  }

  /** The result is the resource as the state has it afterwards, if it does. */
  async change(folder, verb, ...args) {
    const { status, output } = await this.run(folder, verb, "-no-color", "-input=false", ...args);
    if (status !== 0)
      throw new Error(
        output
          .slice(Math.max(0, output.indexOf("Error: ")))
          .replace(/^ +1: .*/gm, "")
          .trim(),
      );
    return JSON.parse(fs.readFileSync(`${folder}/terraform.tfstate`, "utf8")).resources.find(
      ({ instances }) => instances.length > 0,
    );
  }
}

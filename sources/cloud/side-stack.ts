import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import * as yaml from "yaml";
import { UserError } from "../../config/user-error";
import { COMPILED } from "../../host/shell";
import { nameIn } from "../../toolchain/internals/deployment";
import { findToolchain } from "../../toolchain/settings";
import { engineSays, type CloudResource, type State } from "./live-state";

// A step runs while its own stack is locked, and only a provider can speak to a cloud. So the step copies a resource
// and its provider into a stack that lasts for one change, and has the engine change it there.

type Inputs = Readonly<Record<string, unknown>>;

interface Declared {
  readonly type: string;
  readonly name: string;
  readonly inputs: Inputs;
  /** The inputs that stay as they are stored. So no secret has to be passed on. */
  readonly kept: string[];
}

/** What components/cloud/amend.ts is told. */
export interface Amendment {
  readonly provider: { cloud: string; name: string; version?: string; kept: string[] };
  readonly resources: readonly Declared[];
}

const NAME = "side";
const PROVIDER = "cloud";
const UNASKED = ["--yes", "--skip-preview"];
/** Variables that are about the stack which the step belongs to. */
const OF_OWN_STACK = /^PULUMI_(CONFIG|NODEJS|STACK|PROJECT|ORGANIZATION|OPTION|DIY_|SELF_MANAGED_)/;

const urnOf = (type: string, name: string): string => `urn:pulumi:${NAME}::${NAME}::${type}::${name}`;
const isEncrypted = (value: unknown): boolean => JSON.stringify(value ?? null).includes('"ciphertext":');

function keptOf({ inputs = {} }: CloudResource, changes: Inputs = {}): string[] {
  return Object.keys(inputs).filter((key) => key !== "__defaults" && !(key in changes));
}

export class SideStack {
  private constructor(
    private readonly folder: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly provider: CloudResource,
  ) {}

  /** Lends `use` a stack that has this one resource of `state`. */
  static async with<T>(state: State, resource: CloudResource, use: (side: SideStack) => Promise<T>): Promise<T> {
    const provider = state.resources.find(({ urn, id }) => `${urn}::${String(id)}` === resource.provider);
    if (!provider) throw new UserError(`the stack has no provider for ${nameIn(resource.urn)}`);
    const folder = fs.mkdtempSync(path.join(tmpdir(), "muster-side-"));
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_OWN_STACK.test(name))),
      PULUMI_BACKEND_URL: `file://${folder}`,
      PULUMI_CONFIG_PASSPHRASE: randomBytes(32).toString("hex"),
    };
    try {
      const side = new SideStack(folder, env, provider);
      await side.create(state, resource);
      return await use(side);
    } finally {
      fs.rmSync(folder, { recursive: true, force: true });
    }
  }

  private async create({ manifest }: State, resource: CloudResource): Promise<void> {
    const { provider, folder } = this;
    if (isEncrypted([provider.inputs, resource.inputs]))
      throw new UserError("the stack's secrets could not be opened. Export PULUMI_CONFIG_PASSPHRASE");
    const { languageHost } = await findToolchain();
    const project = {
      name: NAME,
      runtime: { name: "nodejs", options: { typescript: false } },
      main: path.join(COMPILED, "components/cloud/amend.js"),
      plugins: { languages: languageHost ? [{ name: "nodejs", path: languageHost }] : [] },
    };
    fs.writeFileSync(path.join(folder, "Pulumi.yaml"), yaml.stringify(project));
    await this.run(["stack", "init", "--no-select"]);

    const copy = ({ type, id, inputs, outputs = {} }: CloudResource, name: string): CloudResource => ({
      urn: urnOf(type, name),
      custom: true,
      type,
      id,
      inputs,
      // A refresh reads them again.
      outputs: Object.fromEntries(Object.entries(outputs).filter(([, value]) => !isEncrypted(value))),
    });
    const { protect, retainOnDelete } = resource;
    const reference = `${urnOf(provider.type, PROVIDER)}::${String(provider.id)}`;
    const resources = [
      copy(provider, PROVIDER),
      { ...copy(resource, nameIn(resource.urn)), provider: reference, protect, retainOnDelete },
    ];
    const settings = fs.readFileSync(path.join(folder, `Pulumi.${NAME}.yaml`), "utf8");
    const { encryptionsalt: salt } = yaml.parse(settings) as { encryptionsalt: string };
    const deployment = { manifest, secrets_providers: { type: "passphrase", state: { salt } }, resources };
    await this.run(["stack", "import"], {}, JSON.stringify({ version: 3, deployment }));
  }

  /** The resource of this type as the cloud has it now. Undefined if it is gone. */
  async read(type: string): Promise<CloudResource | undefined> {
    await this.run(["refresh", ...UNASKED]);
    const { deployment } = JSON.parse(await this.run(["stack", "export"])) as { deployment: State };
    return deployment.resources.find((resource) => resource.type === type);
  }

  /** Gives the resource, as it was last read, these inputs. `helper` is a resource to create beside it. */
  async amend(resource: CloudResource, inputs: Inputs, helper?: Pick<Declared, "type" | "inputs">): Promise<void> {
    const { provider } = this;
    const version = provider.inputs?.version;
    const amendment: Amendment = {
      provider: {
        cloud: provider.type.replace(/.*:/, ""),
        name: PROVIDER,
        version: typeof version === "string" ? version : undefined,
        kept: keptOf(provider),
      },
      resources: [
        { type: resource.type, name: nameIn(resource.urn), inputs, kept: keptOf(resource, inputs) },
        ...(helper ? [{ ...helper, name: "helper", kept: [] }] : []),
      ],
    };
    const target = helper ? ["--target", urnOf(helper.type, "helper")] : [];
    await this.run(["up", ...UNASKED, ...target], { MUSTER_AMENDMENT: JSON.stringify(amendment) });
  }

  async destroy(): Promise<void> {
    await this.run(["destroy", ...UNASKED]);
  }

  private run(args: readonly string[], more: NodeJS.ProcessEnv = {}, input?: string): Promise<string> {
    return engineSays([...args, "--stack", NAME], { cwd: this.folder, env: { ...this.env, ...more } }, input);
  }
}

import { isDeepStrictEqual } from "node:util";
import { typeIn } from "../../../toolchain/internals/deployment";
import { ok } from "../../support/process";
import { pulumiName, terraformName, terraformType, toPulumi, toTerraform } from "./names";
import type { Tofu } from "./tofu";

/** What the engine sends for a value that a preview does not have. */
const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
const APPLY = ["apply", "-auto-approve", "-refresh=false"] as const;

/** Serves each of the engine's calls with one run of OpenTofu, as Pulumi's plugins do with the provider inside them. */
export class Bridge {
  /** Terraform's states. A resource's outputs have the place of its own. */
  private states = [];
  private plans = new Map<string, Promise<unknown>>();

  /** `settings` are the provider's, beside those that the program gives it. */
  constructor(
    private tofu: Tofu,
    public settings: object,
  ) {}

  private providerOf({ settings }) {
    const given = { ...settings };
    delete given.version;
    return { [this.tofu.name]: { ...toTerraform(given, this.tofu.schema.provider.block), ...this.settings } };
  }

  private kindOf({ urn }) {
    const type = terraformType(typeIn(urn));
    return { type, block: this.tofu.schema.resource_schemas[type].block };
  }

  /** With no inputs, the resource is in the state alone. */
  private folderFor(call, inputs?) {
    const { type, block } = this.kindOf(call);
    const lifecycle = { ignore_changes: (call.ignored ?? []).map((key) => terraformName(key, block)) };
    const resource = inputs && { [type]: { it: { ...toTerraform(inputs, block), lifecycle } } };
    return this.tofu.folderWith({ provider: this.providerOf(call), resource }, this.states[call.olds?.__state]);
  }

  private outputsOf(call, state) {
    if (!state) return null;
    const outputs = toPulumi(state.instances[0].attributes, this.kindOf(call).block);
    return { ...outputs, __state: this.states.push(state) - 1 };
  }

  async invoke(call) {
    const type = terraformType(call.type);
    const { block } = this.tofu.schema.data_source_schemas[type];
    const data = { [type]: { it: toTerraform(call.inputs, block) } };
    const state = await this.tofu.change(this.tofu.folderWith({ provider: this.providerOf(call), data }), ...APPLY);
    return toPulumi(state.instances[0].attributes, block);
  }

  async create(call) {
    return this.outputsOf(call, await this.tofu.change(this.folderFor(call, call.inputs), ...APPLY));
  }

  async update(call) {
    const outputs = await this.create(call);
    if (outputs.id !== call.olds.id || outputs.instanceId !== call.olds.instanceId)
      throw new Error("An update has replaced it");
    return outputs;
  }

  /** A plan reads nothing from the cloud, so the same question has the same answer. */
  diff(call) {
    const question = JSON.stringify(call);
    if (question.includes(UNKNOWN)) return {};
    if (!this.plans.has(question)) this.plans.set(question, this.plan(call));
    return this.plans.get(question);
  }

  private async plan(call) {
    const [folder, { block }] = [this.folderFor(call, call.inputs), this.kindOf(call)];
    const { stdout } = await ok(this.tofu.run(folder, "plan", "-refresh=false", "-no-color", "-out=plan"));
    if (/^No changes\./m.test(stdout)) return { changes: [] };
    const [{ change }] = JSON.parse((await ok(this.tofu.run(folder, "show", "-json", "plan"))).stdout).resource_changes;
    const changed = Object.keys(change.before).filter(
      (name) => !isDeepStrictEqual(change.before[name], change.after[name]),
    );
    const forcing = (change.replace_paths ?? []).map(([name]) => name);
    const [changes, replaces] = [changed, forcing].map((names) => names.map((name) => pulumiName(name, block)));
    return { changes, replaces };
  }

  /** As in Pulumi's plugins, one with no outputs is imported. */
  async read(call) {
    if (call.olds.__state !== undefined)
      return this.outputsOf(
        call,
        await this.tofu.change(this.folderFor(call), "apply", "-refresh-only", "-auto-approve"),
      );
    const state = await this.tofu
      .change(this.folderFor(call, {}), "import", `${this.kindOf(call).type}.it`, call.id)
      .catch((error) => {
        if (!/Cannot import non-existent remote object/.test(error.message)) throw error;
      });
    return this.outputsOf(call, state);
  }

  async delete(call) {
    await this.tofu.change(this.folderFor(call), ...APPLY);
  }
}

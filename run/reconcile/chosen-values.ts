import { createHmac } from "node:crypto";
import type { ClusterModel } from "../../config/model";
import { choosesWhatRuns, namesIn, withoutDefault } from "../../config/variables";
import { templatesOf } from "../../plan/nodes";
import type { Ledger } from "../../store/schema";

/**
 * The values that hooks and the build are given, as far as they choose what runs. A new one counts as an edit of the
 * text that uses it. A credential does not count, so that it can be rotated, and nor does what differs between terminals.
 */
export class ChosenValues {
  /** For the ledger. It holds digests, which give nothing away without the stack's salt. */
  readonly record: Ledger["values"];
  /** The variables of hooks that the last `up` had a value for, and this one has not. */
  readonly lacking: readonly string[];

  constructor(
    private readonly model: ClusterModel,
    ledger: Pick<Ledger, "values"> | undefined,
    private readonly salt: string,
  ) {
    const setups = [...(model.head ? [model.head] : []), ...model.groups].map(({ setup }) => setup);
    const names = countingIn([...setups.flatMap(templatesOf), model.publish?.build || ""]);
    const digests = (of: (name: string) => string | undefined): Record<string, string> =>
      Object.fromEntries(names.flatMap((name) => [of(name) ?? []].flat().map((digest) => [name, digest])));
    // One with a default goes back to that.
    const before = (name: string): string | undefined =>
      name === withoutDefault(name) ? ledger?.values?.last[name] : undefined;
    const last = digests((name) => this.digestOf(name) ?? before(name));
    this.lacking = countingIn(setups.flatMap(templatesOf)).filter((name) => name in last && !this.digestOf(name));
    // A stack with no record of its values is taken to run with these, and so keeps the keys that it has.
    const first = ledger ? (ledger.values?.first ?? last) : {};
    this.record = names.length > 0 ? { first, last } : undefined;
  }

  /** To add to a key. A hook has run already, so lacking one of its values is no edit. */
  inHooks(templates: readonly string[]): string[] {
    return this.marks(templates, (name) => this.digestOf(name) ?? this.record?.last[name]);
  }

  inBuild(): string[] {
    return this.marks([this.model.publish?.build || ""], (name) => this.digestOf(name));
  }

  private marks(templates: readonly string[], digestOf: (name: string) => string | undefined): string[] {
    return countingIn(templates).flatMap((name) =>
      digestOf(name) === this.record?.first[name] ? [] : `${name} ${digestOf(name) ?? "unset"}`,
    );
  }

  private digestOf(name: string): string | undefined {
    const [used] = this.model.variables.usedBy([`\${${name}}`]);
    return used && createHmac("sha256", this.salt).update(JSON.stringify(used)).digest("hex").slice(0, 12);
  }
}

function countingIn(templates: readonly string[]): string[] {
  return namesIn(templates).filter(choosesWhatRuns);
}

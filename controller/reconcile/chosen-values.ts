import { createHmac } from "node:crypto";
import type { ClusterModel } from "../../config/model";
import { isCredential, isOfSession, namesIn } from "../../config/variables";
import { templatesOf } from "../../plan/nodes";
import type { Ledger } from "../state/schema";

/**
 * The values that hooks and the build are given, as far as they choose what runs. A new one counts as an edit of the
 * text that uses it. A credential does not count, so that it can be rotated, and nor does what differs between terminals.
 */
export class ChosenValues {
  /** For the ledger. It holds digests, which give nothing away without the stack's salt. */
  readonly record: Ledger["values"];

  constructor(
    private readonly model: ClusterModel,
    ledger: Pick<Ledger, "values"> | undefined,
    private readonly salt: string,
  ) {
    const setups = [...(model.head ? [model.head] : []), ...model.groups].map(({ setup }) => setup);
    const names = countingIn([...setups.flatMap(templatesOf), model.publish?.build || ""]);
    const digests = (of: (name: string) => string | undefined): Record<string, string> =>
      Object.fromEntries(names.flatMap((name) => [of(name) ?? []].flat().map((digest) => [name, digest])));
    const last = digests((name) => this.digestOf(name) ?? ledger?.values?.last[name]);
    // A stack with no record of its values is taken to run with these, and so keeps the keys that it has.
    const first = ledger ? (ledger.values?.first ?? last) : {};
    this.record = names.length > 0 ? { first, last } : undefined;
  }

  /** To add to a key. A hook has run already, so an `up` that lacks one of its values changes nothing. */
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
  return namesIn(templates).filter((name) => !isCredential(name) && !isOfSession(name));
}

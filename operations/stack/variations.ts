import { textsIn } from "../../config/document";
import { readMerged } from "../../config/overlay";
import { InputError } from "../../config/problems";
import { inEveryForm, namesIn, withoutDefault } from "../../config/variables";

// What one command adds to the file: values for its variables, and further arguments.

export interface Variations {
  /** Each is NAME=VALUE. */
  readonly set?: readonly string[];
  readonly args?: readonly string[];
}

/** A name that the file does not use is a slip, and the run would go ahead without it. */
export function valuesOf(file: string, { set = [] }: Variations): Record<string, string> {
  if (set.length === 0) return {};
  const { root } = readMerged(file, process.env.FDL_ENV);
  const used = [...new Set(namesIn(textsIn(root)).map(withoutDefault))];
  const pairs = set.map((typed) => {
    const [, name, value = ""] = /^([A-Za-z_]\w*)=(.*)$/s.exec(typed) ?? [];
    if (name === undefined)
      throw new InputError("--set takes NAME=VALUE, for a ${NAME} in the file. Arguments for the program go after --.");
    if (used.includes(name)) return [name, value] as const;
    const has = used.length > 0 ? `It has ${used.join(", ")}.` : `Write \${${name}} where its value should go.`;
    throw new InputError(`--set gives ${name}, and ${file} has no \${${name}}. ${has}`);
  });
  return inEveryForm(Object.fromEntries(pairs), textsIn(root));
}

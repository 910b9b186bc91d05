// The step that release.sh runs. A stored ledger calls it, so later releases must go on taking these options.
import { parseArgs } from "node:util";
import { mirrorsIn } from "../../host/joined";
import type { Site } from "../../host/site";
import { collectBeforeDelete } from "../outputs/before-delete";

const OPTIONS = {
  work: { type: "string", default: "" },
  results: { type: "string", default: "" },
  operation: { type: "string" },
  run: { type: "string" },
  rented: { type: "string", multiple: true },
  joiners: { type: "boolean" },
} as const;

/** As print_site in release.sh writes them. */
function sitesIn(text: string): Site[] {
  const words = text.split("\0").slice(0, -1);
  const sites = [] as Site[];
  while (words.length > 0) {
    const [name = "", id = "", folder = "", here = "", count] = words.splice(0, 5);
    sites.push({ name, id, folder, here, ssh: words.splice(0, Number(count)) });
  }
  return sites;
}

export async function collectForLedger(args: string[], input: string): Promise<void> {
  const { values } = parseArgs({ args, options: OPTIONS });
  const failures = await collectBeforeDelete({
    ...values,
    sites: [...sitesIn(input), ...(values.joiners ? mirrorsIn(values.work) : [])],
  });
  if (failures.length > 0) process.exitCode = 1;
}

import { createHmac } from "node:crypto";
import { allGpus } from "../plan/gpus";
import type { Layout } from "../plan/layout";
import { Records } from "../plan/records";
import type { Particulars } from "../store/jobs";
import type { Prepared } from "./shared/prepare";

/** What `muster diff` compares, beside the code and the command. */
export function particularsOf({ model, plan, secretsKey }: Prepared, { members, probes }: Layout): Particulars {
  const replies = new Map(probes);
  const gpus = members.flatMap(({ host, vendor, devices }) =>
    allGpus(new Records(replies.get(host) ?? ""))
      .filter((gpu) => gpu.vendor === vendor && devices.includes(gpu.index))
      .map((gpu) => gpu.model ?? "an unknown model"),
  );
  const { variables } = model;
  const typed = Object.entries(plan.rankWorkers[0]?.group.env ?? model.env);
  const env = typed.map(([name, value]) => {
    const { text } = variables.expand(value);
    const secret = createHmac("sha256", secretsKey ?? "").update(`${name}=${text}`);
    return [name, variables.usedBy([value]).size === 0 ? text : { secret: secret.digest("hex").slice(0, 16) }] as const;
  });
  return { gpus, env: Object.fromEntries(env) };
}

// Reads what earlier releases have stored as this one would have stored it.

/** Format 1 has the ledger in a comment of its Command's script, and a step's job in a variable there. */
export function recordOfFormat1(script: string): unknown {
  const ledger = /^# ledger ([^\n]*)$/m.exec(script)?.[1];
  if (ledger !== undefined) return { ...(JSON.parse(ledger) as object), format: 2 };
  const job = /^job='([^\n]*)'$/m.exec(script.slice(script.lastIndexOf("\njob=")))?.[1];
  return job === undefined ? undefined : JSON.parse(job.replaceAll("'\\''", "'"));
}

/** Format 1 has a probe's masks by vendor, and not by who has them. */
export function replyOfFormat1(reply: string): string {
  return reply
    .replace(/^nvidia-mask ?/m, "mask - CUDA_VISIBLE_DEVICES=")
    .replace(/^amd-mask ?/m, "mask - HIP_VISIBLE_DEVICES=");
}

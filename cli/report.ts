import { writeFileSync } from "node:fs";
import { InputError, messageOf } from "../config/problems";
import { lastLines } from "../controller/last-lines";
import { readTimeline } from "../controller/timeline";
import { inParallel } from "../host/call";
import { observe } from "./observe";
import { page } from "./page";
import { pictureOf } from "./picture";
import { waitJob } from "./run-control";
import { ledgerOf, planIfSound, recallStack, type StackOptions } from "./target";

const LINES = 12;

export async function report(file: string, options: StackOptions & { output?: string }): Promise<void> {
  const recalled = await recallStack(file, options);
  const { stack } = ledgerOf(recalled);
  const [seen, planned] = [await observe(recalled), planIfSound(recalled)];
  const job = seen.started && { ...waitJob(recalled), sites: seen.hosts.map(({ site }) => site) };
  const tails = job ? await inParallel(seen.started.ranks, (rank) => lastLines(job, rank, LINES)) : [];
  const output = options.output ?? `${recalled.stack}-report.html`;
  const picture = planned && pictureOf(planned);
  const html = page({ stack: recalled.stack, seen, picture, operations: readTimeline(stack), tails });
  try {
    writeFileSync(output, html);
  } catch (error) {
    throw new InputError(`${output} cannot be written: ${messageOf(error)}`);
  }
  console.log(`Wrote ${output}`);
}

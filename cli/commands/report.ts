import { writeFileSync } from "node:fs";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { lastLines } from "../../controller/run/last-lines";
import { readTimeline } from "../../controller/state/timeline";
import { inParallel } from "../../host/call";
import { observe } from "../observe";
import { page } from "../render/page";
import { pictureOf } from "../render/picture";
import { ledgerOf, planIfSound, recallStack, type StackOptions } from "../target";
import { waitJob } from "./run-control";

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

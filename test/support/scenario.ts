import { setTimeout as sleep } from "node:timers/promises";

type Stage = (title: string, work: () => unknown) => void;

// With the desk's disk full, Pulumi spends half a minute on each write of the state before an operation fails.
const STAGE_MS = 600_000;

/** One test of a stack through several stages of its life. A failure names its stage. */
export function scenario(title: string, tell: (stage: Stage) => void) {
  const stages: Parameters<Stage>[] = [];
  tell((...stage) => stages.push(stage));
  const deadline = () => sleep(STAGE_MS, "", { ref: false }).then(() => Promise.reject(new Error("it did not end")));
  it(title, async () => {
    for (const [name, work] of stages) {
      try {
        await Promise.race([work(), deadline()]);
      } catch (error) {
        error.message = `At "${name}": ${error.message}`;
        throw error;
      }
    }
  }).timeout(0);
}

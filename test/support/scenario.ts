type Stage = (title: string, work: () => unknown) => void;

const STAGE_MS = 300_000;

/** One test of a stack through several stages of its life. A failure names its stage. */
export function scenario(title: string, tell: (stage: Stage) => void) {
  const stages: Parameters<Stage>[] = [];
  tell((...stage) => stages.push(stage));
  it(title, async () => {
    for (const [name, work] of stages) {
      try {
        await work();
      } catch (error) {
        error.message = `At "${name}": ${error.message}`;
        throw error;
      }
    }
  }).timeout(stages.length * STAGE_MS);
}

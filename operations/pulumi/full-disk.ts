import { statfs } from "node:fs/promises";
import { say } from "../../host/narration";

const LITTLE_BYTES = 2 ** 20;

/** Pulumi retries each failed write of the state for half a minute, one after another, and says nothing meanwhile. */
export async function warningOfFullDisk<T>(
  folder: string,
  operation: () => Promise<T>,
  tell: (line: string) => void = say,
): Promise<T> {
  const check = async (): Promise<void> => {
    const { blocks, bavail, bsize } = await statfs(folder);
    // Some network file systems give no sizes.
    if (blocks === 0 || bavail * bsize >= LITTLE_BYTES) return;
    clearInterval(timer);
    tell(
      `The disk that holds ${folder} is full, so Pulumi may stall for minutes as it tries to save the stack's state.\n` +
        "Free some space now, and run the command again if it fails.",
    );
  };
  const timer = setInterval(() => void check().catch(() => clearInterval(timer)), 2000);
  try {
    return await operation();
  } finally {
    clearInterval(timer);
  }
}

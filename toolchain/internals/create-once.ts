import * as fs from "node:fs";
import * as path from "node:path";

/** Makes the file, whole and private, unless it exists. Of two commands that do so at once, the first one's stays. */
export function createOnce(file: string, text: string): void {
  if (fs.existsSync(file)) return;
  const draft = `${file}.${process.pid}`;
  fs.mkdirSync(path.dirname(file), { recursive: true });
  try {
    fs.writeFileSync(draft, text, { mode: 0o600, flush: true });
    // Unlike a rename, a link fails if the name is taken.
    fs.linkSync(draft, file);
  } catch (error) {
    if (!fs.existsSync(file)) throw error;
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

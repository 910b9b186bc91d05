import * as fs from "node:fs";
import writeFileAtomic from "write-file-atomic";

// A text file that Pulumi too may write, which it does in place. A kill, a full disk or a power cut then leaves only
// its beginning, so a whole copy is kept beside it.

export function spareOf(file: string): string {
  return `${file}.whole`;
}

function textOf(file: string): string | undefined {
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined;
}

/** `text` ends with a newline. */
export function writeSpared(file: string, text: string): void {
  if (textOf(spareOf(file)) !== text) writeFileAtomic.sync(spareOf(file), text);
  writeFileAtomic.sync(file, text, { fsync: false });
}

/** Mends a file that was cut short. One that is missing is read as empty. */
export function readSpared(file: string): string {
  const text = textOf(file);
  if (text === undefined || text.endsWith("\n")) return text ?? "";
  // A power cut may leave zeros, and a cut may split a character.
  const beginning = text.replace(/[\0\ufffd]+$/, "");
  const whole = textOf(spareOf(file));
  if (!whole?.startsWith(beginning)) return beginning;
  writeFileAtomic.sync(file, whole);
  return whole;
}

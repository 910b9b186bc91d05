import { narrationIn } from "../../host/narration";

/** Gathers what a start has to say, so that it takes one line and says nothing twice. */
export class Notes {
  private readonly seen = new Set<string>();
  private pending: string[] = [];

  readonly add = (text: string): void => {
    const sentence = text
      .trim()
      .replace(/\s*\n\s*/g, " ")
      .replace(/(?<![.!?])$/, ".");
    if (narrationIn(text) === undefined && !this.seen.has(sentence)) this.pending.push(sentence);
    this.seen.add(sentence);
  };

  /** Prints those that are new, after `lead`. */
  print(lead?: string): void {
    const line = [lead ?? [], this.pending].flat().join(" ");
    if (line) console.error(line);
    this.pending = [];
  }
}

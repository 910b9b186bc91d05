import { narrationIn } from "../../host/narration";

/** These would be of no use afterwards. */
const EXPLAINS_PAUSE = /^(Logging in to|Waiting for) /;

/** Gathers what a start has to say, so that it takes one line and says nothing twice. */
export class Notes {
  private readonly seen = new Set<string>();
  private pending: string[] = [];

  readonly add = (text: string): void => {
    const sentence = text
      .trim()
      .replace(/\s*\n\s*/g, " ")
      .replace(/(?<![.!?])$/, ".");
    const isNews = narrationIn(text) === undefined && !this.seen.has(sentence);
    if (isNews && EXPLAINS_PAUSE.test(sentence)) console.error(sentence);
    else if (isNews) this.pending.push(sentence);
    this.seen.add(sentence);
  };

  /** Prints those that are new, after `lead`. */
  print(lead?: string): void {
    const line = [lead ?? [], this.pending].flat().join(" ");
    if (line) console.error(line);
    this.pending = [];
  }
}

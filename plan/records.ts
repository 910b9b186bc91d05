import { groupBy } from "./collections";

/** A host's answer: lines that each start with a word that says what the rest is. */
export class Records<Tag extends string = string> {
  private readonly byTag: ReadonlyMap<string, string[]>;

  constructor(private readonly text: string) {
    this.byTag = groupBy(text.split("\n"), (line) => line.split(" ", 1).join());
  }

  /** The rest of every line that starts with `tag`. */
  all(tag: Tag): string[] {
    return (this.byTag.get(tag) ?? []).map((line) => line.slice(tag.length + 1));
  }

  one(tag: Tag): string | undefined {
    return this.all(tag)[0];
  }

  without(tags: readonly Tag[]): Records<Tag> {
    const isKept = (line: string): boolean => !tags.some((tag) => line.startsWith(`${tag} `));
    return new Records(this.text.split("\n").filter(isKept).join("\n"));
  }

  words(tag: Tag): string[][] {
    return this.all(tag).map((rest) => rest.trim().split(/\s+/));
  }
}

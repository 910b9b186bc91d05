import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { UserError } from "../../config/user-error";
import { createOnce } from "./create-once";
import type { Deployment } from "./deployment";

// A write that a full disk has cut short ends with a block.
const BLOCK = 512;

interface State {
  readonly checkpoint: { readonly latest?: Deployment };
}

/**
 * One stack's state in the file backend, read as it lies, which saves starting Pulumi. On a full disk Pulumi puts a
 * part of the new state in place of the old, and then of its own backup. So the last whole one is kept aside, as a
 * hard link, which takes no room. A power cut may empty both, which leaves the engine's own copies.
 */
export class Checkpoint {
  private readonly spare: string;

  constructor(
    private readonly file: string,
    private readonly history: string,
  ) {
    this.spare = `${file}.whole`;
  }

  create(stack: string): void {
    createOnce(this.file, JSON.stringify({ version: 3, checkpoint: { stack } }));
  }

  replace(stack: string, latest: Deployment): void {
    writeFileAtomic.sync(this.file, JSON.stringify({ version: 3, checkpoint: { stack, latest } }), { mode: 0o600 });
  }

  read(): Deployment {
    const state = parsed(this.file) ?? this.lastWhole()?.state;
    if (!state)
      throw new UserError(
        `${this.file} is damaged, and there is no whole copy of it. Put one from a backup in its place.`,
      );
    return state.checkpoint.latest ?? {};
  }

  /** Only while no operation is under way. */
  mend(): void {
    const whole = !fs.existsSync(this.file) || parsed(this.file) ? undefined : this.lastWhole();
    if (!whole) return;
    console.error("The stack's state was cut off, as by a full disk. Going on from the last whole one.");
    fs.rmSync(`${this.file}.attrs`, { force: true });
    fs.renameSync(whole.file, this.file);
  }

  private lastWhole(): { file: string; state: State } | undefined {
    const ended = (fs.existsSync(this.history) ? fs.readdirSync(this.history) : [])
      .filter((name) => name.endsWith(".checkpoint.json"))
      .sort()
      .map((name) => path.join(this.history, name));
    const copies = [this.spare, `${this.file}.bak`, ended.findLast((file) => parsed(file)) ?? []].flat();
    const timeOf = ({ checkpoint }: State): number => Date.parse(checkpoint.latest?.manifest?.time ?? "") || 0;
    return copies
      .flatMap((file) => [parsed(file) ?? []].flat().map((state) => ({ file, state })))
      .sort((a, b) => timeOf(b.state) - timeOf(a.state))[0];
  }

  keep(): void {
    const draft = `${this.spare}.${process.pid}`;
    try {
      fs.linkSync(this.file, draft);
      const { ino, size } = fs.statSync(draft);
      const isNew = ino !== fs.statSync(this.spare, { throwIfNoEntry: false })?.ino;
      if (isNew && (size % BLOCK !== 0 || parsed(draft))) fs.renameSync(draft, this.spare);
    } catch {
      // A file system without links, or without room even for one, leaves the state as safe as Pulumi alone does.
    }
    fs.rmSync(draft, { force: true });
  }

  /** Keeps each state that Pulumi writes meanwhile. */
  async guard<T>(operation: () => Promise<T>): Promise<T> {
    const timer = setInterval(() => this.keep(), 50);
    this.keep();
    try {
      return await operation();
    } finally {
      clearInterval(timer);
      this.keep();
    }
  }
}

function parsed(file: string): State | undefined {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8")) as State;
  } catch (error) {
    if (error instanceof SyntaxError || !fs.existsSync(file)) return undefined;
    throw error;
  }
}

import { spawnSync } from "node:child_process";
import { stripped } from "../../host/shell";

const RULE = stripped("awk/whole.awk");

interface File {
  inode: number;
  size: number;
  time: number;
  head?: string;
  isCut?: boolean;
}

/** A checkpoint folder in memory, with a clock, that whole.awk judges as sets.sh would have it do. */
export class Folder {
  private now = 1000;
  private inodes = 0;
  private readonly files = new Map<string, File>();
  private readonly folders = new Map<string, number>();
  private readonly open = new Set<string>();
  private readonly changed = new Set<string>();
  private memory = "";
  verdict = "whole";
  reason = "";

  constructor(private readonly ranks = 2) {}

  /** A number is the size of a binary file. */
  write(files: Record<string, string | number>) {
    for (const [path, content] of Object.entries(files)) {
      const inode = this.files.get(path)?.inode ?? ++this.inodes;
      const facts = typeof content === "string" ? { size: content.length, head: content } : { size: content };
      this.files.set(path, { inode, time: (this.now += 0.01), ...facts });
      this.changed.add(path);
    }
    return this;
  }

  append(path, text) {
    return this.write({ [path]: (this.files.get(path)?.head ?? "") + text });
  }

  /** By a rename. */
  replace(files) {
    for (const path of Object.keys(files)) this.files.delete(path);
    return this.write(files);
  }

  rename(from, to) {
    for (const [path, file] of [...this.files].filter(([name]) => name.startsWith(from))) {
      this.files.delete(path);
      this.files.set(path.replace(from, to), file);
      this.changed.add(path.replace(from, to));
    }
    return this;
  }

  /** It is written, and stays open. */
  begin(files) {
    for (const path of Object.keys(files)) this.open.add(path);
    return this.write(files);
  }

  close(path) {
    this.open.delete(path);
    return this;
  }

  cutShort(path) {
    this.files.get(path).isCut = true;
    return this;
  }

  mkdir(path) {
    this.folders.set(path, (this.now += 0.01));
    return this;
  }

  remove(start) {
    for (const names of [this.files, this.folders])
      for (const path of names.keys()) if (path.startsWith(start)) names.delete(path);
    return this;
  }

  /** The ranks run for so many seconds, and the folder is looked at meanwhile. */
  live(seconds = 2) {
    this.judge("running");
    this.now += seconds;
    return this.judge("running");
  }

  /** The same, with nobody looking. */
  pass(seconds) {
    this.now += seconds;
    return this;
  }

  judge(state) {
    const line = (...fields) => fields.join("\x02");
    const changed = [...this.changed].flatMap((path) =>
      this.files.has(path) ? [{ path, ...this.files.get(path) }] : [],
    );
    const input = [
      this.memory,
      ...[...this.open].map((path) => line("open", `./${path}`)),
      ...changed.flatMap(({ path, head }) =>
        head === undefined ? [] : line("head", `./${path}`, head.replaceAll("\n", "\x01")),
      ),
      ...changed.flatMap(({ path, isCut }) => (isCut ? line("cut", `./${path}`) : [])),
      ...[...this.files].map(([path, { inode, size, time }]) => `${inode} f ${size} ${time.toFixed(6)} 644 ./${path}`),
      ...[...this.folders].map(([path, time]) => `1 d 0 ${time.toFixed(6)} 755 ./${path}`),
    ].join("\n");
    const variables = Object.entries({ now: this.now, ranks: this.ranks, rest: 0.8, state, is_merging: "" });
    const args = [...variables.flatMap(([name, value]) => ["-v", `${name}=${value}`]), RULE];
    const { stdout, stderr, status } = spawnSync(process.env.AWK ?? "awk", args, { input, encoding: "latin1" });
    if (status !== 0) throw new Error(stderr);
    this.changed.clear();
    this.memory = stdout;
    [this.verdict, this.reason] = stdout.split("\n", 1)[0].split("\x02");
    return this;
  }

  private linesOf(tag) {
    return this.memory.split("\n").flatMap((line) => (line.startsWith(`${tag}\x02`) ? line.split("\x02")[1] : []));
  }

  get saves() {
    return Number(this.linesOf("saves")[0]);
  }

  /** With which write the latest save began, and whether it may only have paused. */
  get latestSave() {
    const [, , , , began, provenAt] = /^saves\W.*/m.exec(this.memory)[0].split("\x02");
    return { began: Number(began), mayGoOn: Number(provenAt) > this.now };
  }

  /** As between two attempts: what the rule offers to drop is dropped. The result is the files that are left, if they are whole. */
  settle() {
    for (this.judge("killed"); this.verdict !== "whole" && this.linesOf("drop").length > 0; this.judge("killed"))
      for (const path of this.linesOf("drop")) this.remove(path.slice(2));
    return this.verdict === "whole" ? [...this.files.keys()].sort() : "goes back";
  }

  /** As on another host, which has only what travels with a set. */
  resume() {
    this.memory = this.memory
      .split("\n")
      .filter((line) => /^(saves|slot|mark)\W/.test(line))
      .join("\n");
    this.open.clear();
    for (const path of this.files.keys()) this.changed.add(path);
    return this.judge("restored");
  }
}

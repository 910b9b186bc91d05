import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import type { Lab } from "./lab";

// All that a lab's host can write to, and does not share with this machine.
const OWN_FOLDERS = ["home", "tmp", "var/log", "dev/shm", "run"];

/** What has gone meanwhile holds nothing. */
function unlessGone<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENOTDIR", "EACCES"].includes(error.code)) return undefined;
    throw error;
  }
}

/** A secret, and a watch for it from outside: in each host's files, also deleted ones that are open, and on command lines. */
export class Canary {
  readonly value = `canary-${randomBytes(12).toString("hex")}`;
  /** Each place where it has been seen. */
  readonly sightings = new Set<string>();
  private readonly forms: string[];
  private readonly read = new Set<string>();

  constructor(private readonly lab: Lab) {
    const bytes = Buffer.from(this.value);
    // Base64 depends on where in its text the value begins.
    const inBase64 = [0, 1, 2].map((skip) => bytes.toString("base64", skip, skip + 27));
    this.forms = [this.value, bytes.toString("hex"), ...inBase64];
  }

  async watchDuring(work: () => Promise<unknown>) {
    const timer = setInterval(() => this.sample(), 200);
    await work().finally(() => clearInterval(timer));
    this.sample();
  }

  sample() {
    const hosts = new Map<string, string>();
    for (const host of fs.readdirSync(`${this.lab.dir}/hosts`)) {
      const [pid] = fs.readFileSync(`${this.lab.dir}/hosts/${host}/pid`, "utf8").split(" ");
      hosts.set(fs.readlinkSync(`/proc/${pid}/ns/pid`), host);
      for (const folder of OWN_FOLDERS) this.walk(`/proc/${pid}/root`, `/${folder}`, host);
    }
    for (const pid of fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      unlessGone(() => {
        const host = hosts.get(fs.readlinkSync(`/proc/${pid}/ns/pid`));
        if (host) this.lookAtProcess(`/proc/${pid}`, host);
      });
    }
  }

  private walk(root: string, folder: string, host: string) {
    for (const entry of unlessGone(() => fs.readdirSync(root + folder, { withFileTypes: true })) ?? []) {
      const file = path.join(folder, entry.name);
      if (entry.isDirectory()) this.walk(root, file, host);
      else if (entry.isFile()) unlessGone(() => this.lookAtFile(root + file, `${host}:${file}`));
    }
  }

  private lookAtProcess(process: string, host: string) {
    const words = fs.readFileSync(`${process}/cmdline`);
    this.search(words, `${host}: the command line of ${words.toString().split("\0")[0]}`);
    for (const descriptor of fs.readdirSync(`${process}/fd`)) {
      const link = `${process}/fd/${descriptor}`;
      const file = unlessGone(() => fs.readlinkSync(link));
      if (file?.endsWith(" (deleted)")) unlessGone(() => this.lookAtFile(link, `${host}:${file}`));
    }
  }

  /** Each version of a file is read once. */
  private lookAtFile(file: string, place: string) {
    const found = fs.statSync(file);
    const version = `${place} ${found.ino} ${found.size} ${found.ctimeMs}`;
    if (!found.isFile() || this.read.has(version)) return;
    this.search(fs.readFileSync(file), place);
    this.read.add(version);
  }

  private search(bytes: Buffer, place: string) {
    if (this.forms.some((form) => bytes.includes(form))) this.sightings.add(place);
  }
}

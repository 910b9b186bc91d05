import * as fs from "node:fs";
import * as path from "node:path";
import ignore from "ignore";
import { ok, ROOT, run, scratch } from "./process";

// With this file in place, muster does not try to download the command plugin.
export const OFFLINE = { ".cache/muster/command-plugin-unavailable": "" };

/** Someone with a new home folder on this machine. */
export class User {
  home: string;
  env: NodeJS.ProcessEnv;

  constructor(files = {}, env = {}) {
    this.home = scratch({ ...OFFLINE, ...files });
    const inherited = Object.entries(process.env).filter(([name]) => !/^(XDG_|PULUMI_|npm_)/.test(name));
    const PATH = process.env.PATH.split(":")
      .filter((folder) => !folder.includes("/muster/plugins/"))
      .join(":");
    this.env = { ...Object.fromEntries(inherited), PATH, HOME: this.home, ...env };
  }

  muster(args: string, env = {}) {
    return run(path.join(ROOT, "bin/muster"), args.split(" "), { cwd: this.home, env: { ...this.env, ...env } });
  }

  shell(script, cwd = this.home) {
    return run("bash", ["-ec", script], { cwd, env: this.env });
  }

  async status(target) {
    return JSON.parse((await ok(this.muster(`status ${target} --json`))).stdout);
  }
}

/** What a clone of the working tree would hold. */
export function copyCheckout() {
  const [clone, ignored] = [
    scratch(),
    ignore().add([fs.readFileSync(`${ROOT}/.gitignore`, "utf8"), ".git"].join("\n")),
  ];
  const filter = (file) => file === ROOT || !ignored.ignores(`${path.relative(ROOT, file)}/`);
  fs.cpSync(ROOT, clone, { recursive: true, verbatimSymlinks: true, filter });
  return clone;
}

/** The same, as a repository. */
export async function cloneCheckout() {
  const clone = copyCheckout();
  const script = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm clone";
  await ok(run("bash", ["-ec", script], { cwd: clone }));
  return clone;
}

/** A cluster file with one rank on this machine. */
export const job = (rest) =>
  `available_node_types: {one: {compatible_ips: [localhost], local_devices: {cpu: 1}}}\n${rest}`;

import * as path from "node:path";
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
export async function copyCheckout() {
  const clone = scratch();
  const script = `git ls-files -z --cached --others --exclude-standard | tar --null -T - -cf - | tar -xf - -C "$0"
    cd "$0" && git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm clone`;
  await ok(run("bash", ["-ec", script, clone], { cwd: ROOT }));
  return clone;
}

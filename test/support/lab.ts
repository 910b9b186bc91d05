import * as fs from "node:fs";
import * as path from "node:path";
import { words } from "../../host/shell";
import { ok, ROOT, run, scratch, writeFiles } from "./process";
import { OFFLINE } from "./user";

const LAB = path.join(ROOT, "test/lab/lab");
export const STAGE = process.env.MUSTER_TEST_STAGE;
export const PYTHON_BIN = "/opt/muster-test/python/bin";
const LAB_UID = 2222;

/** SSH hosts `desk`, `node1` to `nodeN` and `cloud1` to `cloudM`. The user sits at the desk. */
export class Lab {
  dir: string;
  /** A folder that every host sees, as over NFS. */
  shared: string;
  /** Exported at the desk. */
  env = {};
  checkout = `${STAGE}/muster`;

  async up(nodes, clouds = 0, disk = "") {
    this.dir = path.join(scratch(), "lab");
    this.shared = scratch();
    fs.chownSync(this.shared, LAB_UID, LAB_UID);
    await ok(
      run(LAB, ["up", this.dir, String(nodes), String(clouds)], { env: { LAB_SHARE: this.shared, LAB_DISK: disk } }),
    );
    await this.write("desk", OFFLINE);
  }

  control(verb: "cut" | "heal" | "stop" | "start" | "reboot" | "down", ...host: string[]) {
    return ok(run(LAB, [verb, this.dir, ...host], { env: { LAB_SHARE: this.shared } }));
  }

  /** The host's home folder, as seen from outside. */
  home(host, ...rest) {
    return path.join(this.dir, "hosts", host, "home/lab", ...rest);
  }

  read(host, file) {
    return fs.readFileSync(this.home(host, file), "utf8");
  }

  async write(host, files) {
    writeFiles(this.home(host), files);
    await ok(
      run("chown", [
        "-R",
        `${LAB_UID}:${LAB_UID}`,
        ...Object.keys(files).map((name) => this.home(host, name.split("/")[0])),
      ]),
    );
  }

  /** The script and the variables go on stdin, so that no test puts a secret in a process list itself. */
  shell(host, script, env = {}) {
    const exports = Object.entries(env).map(([name, value]) => `export ${words([`${name}=${value}`])}\n`);
    return run(LAB, ["exec", this.dir, host, "bash", "-s"], {
      input: `PATH=${STAGE}/bin:$PATH\n${exports.join("")}{ ${script}\n} </dev/null`,
    });
  }

  async ask(host, script) {
    return (await ok(this.shell(host, script))).stdout.trim();
  }

  muster(args, env = {}) {
    return this.shell("desk", `${this.checkout}/bin/muster ${args}`, { ...this.env, ...env });
  }

  async status(target) {
    return JSON.parse((await ok(this.muster(`status ${target} --json`))).stdout);
  }

  /** "PID COMMAND" for each of the lab user's processes on the host, other than the question itself and ssh. */
  async processes(host, pattern = /./) {
    const listing = await this.ask(host, "exec ps -ww -u lab -o pid=,stat=,args=");
    const rows = listing.split("\n").map((line) => /^\s*(\d+) (\S+) +(.*)$/.exec(line));
    return rows
      .filter(([, , state, command]) => !state.startsWith("Z") && !/^(ps |sshd)/.test(command) && pattern.test(command))
      .map(([, pid, , command]) => `${pid} ${command}`);
  }

  logins(host) {
    return fs.readFileSync(path.join(this.dir, "hosts", host, "log/sshd.log"), "utf8").match(/Accepted/g)?.length ?? 0;
  }
}

/** A suite in which each test has a new lab, so that none can depend on another. `size` is the number of nodes, or the arguments of `Lab.up`. */
export function describeInLab(title, size, suite: (lab: Lab) => void) {
  if (!STAGE) {
    describe.skip(`${title} (skipped: the lab needs root on Debian or Ubuntu, and npm run test:lab to set it up)`, () =>
      suite(new Lab()));
    return;
  }
  describe(title, () => {
    const lab = new Lab();
    beforeEach(() => {
      lab.env = {};
      return lab.up(...([size].flat() as [number, number]));
    });
    afterEach(() => lab.control("down"));
    suite(lab);
  });
}

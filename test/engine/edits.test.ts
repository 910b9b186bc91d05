import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { exits, isAlive, ok, writeFiles } from "../support/process";
import { scenario } from "../support/scenario";
import { User } from "../support/user";

describe("edits and retries of nodes on this machine", () => {
  const user = new User({ "one/a": "first", "two/b": "" }, { TOKEN: "wrong-token" });
  const read = (name) => readFileSync(path.join(user.home, name), "utf8");
  const alive = async (name) => (await user.shell(isAlive(`$(cat ${name})`))).status === 0;
  // It cannot start while the last holder of its lock runs, as Ray cannot on a port that is in use.
  const type = (lock, root) => ({
    compatible_ips: ["localhost"],
    path: root,
    worker_setup_commands: [
      "grep -q right ~/login",
      `if ${isAlive(`$(cat ~/${lock})`)}; then exit 1; fi`,
      `sleep 100000 & echo $! >~/${lock}`,
    ],
  });
  const up = (types, env = { TOKEN: "right-token" }) => {
    const file = {
      available_node_types: types,
      initialization_commands: ["echo ${TOKEN} >~/login", "[ -e ~/daemon ] || { sleep 100000 & echo $! >~/daemon; }"],
      file_mounts: { "~/to/one": "one/", "~/to/two/inner": "two/" },
    };
    writeFiles(user.home, { "c.yaml": yaml.stringify(file) });
    return user.muster("up c.yaml -y", env);
  };
  after(() => user.muster("down c.yaml -y"));

  scenario("go from a failed up to down", (stage) => {
    stage("repeats a finished init command when its variable has been corrected", async () => {
      const types = { a: type("a", "here"), b: type("b", "there") };
      await exits(1, up(types, { TOKEN: "wrong-token" }));
      await ok(up(types));
    });

    stage("renames one worker without a clash, and leaves the other and the host's daemon running", async () => {
      const [a, b] = [read("a"), read("b")];
      await ok(up({ renamed: type("a", "elsewhere"), b: type("b", "there") }));
      assert.deepEqual(
        [read("a") === a, read("b") === b, await alive("a"), await alive("b"), await alive("daemon")],
        [false, true, true, true, true],
      );
    });

    stage("syncs an edit that keeps size and date, and takes it back after a failed sync", async () => {
      const types = { renamed: type("a", "elsewhere"), b: type("b", "there") };
      await ok(user.shell("touch -r one/a date; printf other >one/a; touch -r date one/a; rm -r to/two; touch to/two"));
      assert.match((await exits(1, up(types))).output, /file_mounts could not copy \S+ to ~\/to\/two\/inner/);
      assert.equal(read("to/one/a"), "other");
      await ok(user.shell("printf first >one/a; rm to/two"));
      await ok(up(types));
      assert.equal(read("to/one/a"), "first");
    });

    stage("stops it all at the end", async () => {
      await ok(user.muster("down c.yaml -y"));
      assert.deepEqual([await alive("a"), await alive("b"), await alive("daemon")], [false, false, false]);
      assert.equal((await ok(user.shell("find . -name .muster"))).stdout, "");
    });
  });
});

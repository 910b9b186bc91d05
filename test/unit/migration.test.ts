import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { eventually, ROOT, run, scratch } from "../support/process";

it("an operation that an earlier release's daemon has begun stops that daemon, and goes on", async () => {
  const home = scratch({ ".muster/s/.controller/id/daemon.process": "{}" });
  const migrate = `require("${ROOT}/dist/store/state-file").updateRunState({ name: "s", id: "id" }, (state) => ({ state }))`;
  const daemon = `env -u MUSTER_OWNER sh -c '"$0" -e "$1" && : >~/went-on' "$0" "$1"; : >~/survived`;
  const env = { ...process.env, HOME: home, MUSTER_OWNER: ".controller/id/daemon/" };
  await run("bash", ["-c", daemon, process.execPath, migrate], { env });
  await eventually(() => assert.ok(existsSync(`${home}/went-on`)));
  assert.ok(!existsSync(`${home}/survived`));
});

// Each test holds the engine or the SDK to one thing that toolchain/internals relies on, with a program that is not muster's.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { words } from "../../host/shell";
import { nameIn, reveal, typeIn } from "../../toolchain/internals/deployment";
import { withEventLog } from "../../toolchain/internals/event-log";
import * as backend from "../../toolchain/internals/own-backend";
import { eventually, ok, ROOT, run, scratch } from "../support/process";

const PROGRAM = `
const from = require("node:module").createRequire("${ROOT}/");
const [pulumi, { local }] = [from("@pulumi/pulumi"), from("@pulumi/command")];
from("./dist/toolchain/internals/stack-traces").dropStackTraces();
module.exports = async () => {
  const seen = await from("./dist/toolchain/internals/own-resources").ownResources();
  const heavy = Object.keys(require.cache).filter((file) => /\\/(typescript\\/typescript|arborist\\/lib\\/node)\\.js$/.test(file));
  const parent = new pulumi.ComponentResource("test:index:Group", "group");
  const step = new local.Command("step", { create: process.env.CREATE ?? "echo said", stdin: pulumi.secret("hidden") }, { parent });
  const value = await from("./dist/toolchain/internals/known-value").valueOf(step.stdout);
  require("node:fs").writeFileSync("seen", JSON.stringify({ seen, heavy, value }));
};`;

describe("Pulumi's internals", () => {
  const saved = process.env;
  const options = { typescript: false, nodeargs: words(["--require", `${ROOT}/dist/toolchain/internals/lazy-sdk`]) };
  const PROJECT = JSON.stringify({ name: backend.PROJECT, runtime: { name: "nodejs", options } });
  let cwd;
  const flags = ["--stack", "s", "--non-interactive"];
  const UP = ["up", "--yes", "--skip-preview", ...flags];
  // The backend's folder is named to the engine alone, or muster would take it for the user's choice.
  const inOwn = () => ({ ...process.env, PULUMI_BACKEND_URL: backend.ownBackend(), PULUMI_CONFIG_PASSPHRASE: "test" });
  const pulumi = (args, env = {}) => run("pulumi", args, { cwd, env: { ...inOwn(), ...env } });
  const exported = async (...more) =>
    JSON.parse((await ok(pulumi(["stack", "export", ...more, ...flags]))).stdout).deployment;
  const seen = () => JSON.parse(fs.readFileSync(`${cwd}/seen`, "utf8"));
  const stepIn = (resources) => resources.find(({ urn }) => nameIn(urn) === "step");

  beforeEach(() => {
    cwd = scratch({ "Pulumi.yaml": PROJECT, "index.js": PROGRAM });
    fs.mkdirSync(`${cwd}/node_modules/@pulumi`, { recursive: true });
    fs.symlinkSync(`${ROOT}/node_modules/@pulumi/pulumi`, `${cwd}/node_modules/@pulumi/pulumi`);
    process.env = { ...saved, XDG_DATA_HOME: scratch(), PULUMI_BACKEND_URL: "" };
    backend.createOwnStack("s");
  });
  afterEach(() => (process.env = saved));

  it("take a stack that was written without the engine, and keep its state where it is read", async () => {
    await ok(pulumi(UP));
    const { resources } = backend.checkpointOf("s").read();
    assert.deepEqual([backend.ownStacks(), resources], [["s"], (await exported()).resources]);
    assert.equal(typeIn(stepIn(resources).urn), "command:local:Command");
  });

  it("put a new file in the state's place, so that a hard link keeps the old one, and keep copies of their own", async () => {
    const checkpoint = backend.checkpointOf("s");
    checkpoint.keep();
    await ok(pulumi(UP));
    const [{ resources }, folder] = [checkpoint.read(), `${backend.stateFolder()}/.pulumi`];
    fs.writeFileSync(`${folder}/stacks/muster/s.json`, "{");
    fs.rmSync(`${folder}/stacks/muster/s.json.bak`);
    assert.deepEqual(checkpoint.read().resources, resources);
    fs.rmSync(`${folder}/history`, { recursive: true });
    assert.deepEqual(checkpoint.read(), {});
  });

  it("leave a lock that names the engine's process, and a pending step", async () => {
    const env = { ...inOwn(), CREATE: "touch begun; exec sleep 86400" };
    const engine = spawn("pulumi", UP, { cwd, env, stdio: "ignore", detached: true });
    const staleness = () => backend.locksOf("s").map(({ isStale }) => isStale);
    try {
      await eventually(() => fs.accessSync(`${cwd}/begun`));
      assert.deepEqual(staleness(), [false]);
    } finally {
      engine.kill("SIGKILL");
      await once(engine, "exit");
    }
    const pending = backend.checkpointOf("s").read().pending_operations;
    assert.deepEqual(
      [staleness(), pending.map(({ type, resource }) => [type, nameIn(resource.urn)])],
      [[true], [["creating", "step"]]],
    );
    // As on a laptop whose name comes from its network.
    const [{ file }] = backend.locksOf("s");
    fs.writeFileSync(file, JSON.stringify({ ...JSON.parse(fs.readFileSync(file, "utf8")), hostname: "earlier-name" }));
    assert.deepEqual(staleness(), [true]);
  });

  it("log an operation's errors and changes as events", async () => {
    const events = async (args, CREATE) =>
      (await withEventLog((logged, env) => pulumi([...args, ...logged], { ...env, CREATE })))[1];
    const opOf = ({ steps }) => stepIn(steps).op;
    const first = await events(UP, "true");
    assert.deepEqual([first.errors, opOf(first)], [[], "create"]);
    assert.equal(opOf(await events(["preview", ...flags], "true")), "same");
    const { errors } = await events(UP, "echo $((6 * 7)); false");
    assert.deepEqual([errors.length, nameIn(errors[0].urn)], [1, "step"]);
    assert.match(errors[0].text, /^[^<]*\n42/);
  });

  it("show a program its own stack, from the first preview on, and its secrets to an export that asks", async () => {
    await ok(pulumi(["preview", ...flags]));
    assert.deepEqual(seen().seen, []);
    await ok(pulumi(UP));
    await ok(pulumi(["preview", ...flags]));
    assert.equal(stepIn(seen().seen).outputs.stdin, "hidden");
    assert.equal(stepIn(reveal((await exported("--show-secrets")).resources)).outputs.stdin, "hidden");
  });

  it("tell an output that stays unknown from one that has a value", async () => {
    await ok(pulumi(["preview", ...flags]));
    assert.equal(seen().value, undefined);
    await ok(pulumi(UP));
    assert.equal(seen().value, "said");
  });

  it("refuse a program that has no SDK of its own, and an option of the wrong type", async () => {
    fs.writeFileSync(`${cwd}/Pulumi.yaml`, PROJECT.replace("false", '"no"'));
    assert.match((await pulumi(UP)).output, /typescript option must be a boolean/);
    fs.writeFileSync(`${cwd}/Pulumi.yaml`, PROJECT);
    fs.rmSync(`${cwd}/node_modules`, { recursive: true });
    assert.match((await pulumi(UP)).output, /Pulumi SDK has not been installed/);
  });

  it("can do without stack traces in the state, and without the SDK's compiler", async () => {
    await ok(pulumi(UP));
    assert.deepEqual([stepIn((await exported()).resources).stackTrace, seen().heavy], [undefined, []]);
  });
});

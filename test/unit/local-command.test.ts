import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { LocalCommandProvider } from "../../toolchain/local-command";
import { scratch } from "../support/process";

const URN = "urn:pulumi:dev::p::muster:index:Run$command:local:Command::step";
const secret = (value) => ({ "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", value });

describe("our provider for local.Command", () => {
  let logged, provider;
  beforeEach(() => {
    logged = [];
    provider = new LocalCommandProvider((_urn, line) => logged.push(line));
  });

  it("runs with the interpreter, folder, environment and stdin, and keeps a secret input secret", async () => {
    const dir = scratch();
    const inputs = {
      interpreter: ["bash", "-c"],
      create: 'echo "$PWD $A $(cat)"; echo; echo e >&2',
      dir,
      environment: { A: secret("a") },
      stdin: secret("in"),
      logging: "stderr",
    };
    const { id, outs } = await provider.create(URN, inputs);
    assert.match(id, /^step[0-9a-f]{8}$/);
    assert.deepEqual(outs, { ...inputs, stdout: `${dir} a in\n`, stderr: "e" });
    assert.deepEqual(logged, ["e"]);
  });

  it("fails with the status, the command and both streams", async () => {
    await assert.rejects(provider.create(URN, { create: "echo o; sleep 0.1; echo e >&2; exit 3" }), {
      message: 'exit status 3: running "echo o; sleep 0.1; echo e >&2; exit 3":\no\ne\n',
    });
  });

  it("waits for a background child that holds its output, as the official plugin does", async () => {
    assert.equal((await provider.create(URN, { create: "(sleep 0.2; echo late) &" })).outs.stdout, "late");
  });

  it("replaces on triggers alone, and sees no change in a state that the official plugin wrote", async () => {
    const inputs = { create: "a", triggers: ["1"], stdin: secret("s") };
    const state = { ...inputs, stdout: "", stderr: "", assets: null, archive: null };
    assert.deepEqual(await provider.diff("", URN, state, inputs), { changes: false, replaces: [] });
    assert.deepEqual(await provider.diff("", URN, state, { ...inputs, delete: "b" }), { changes: true, replaces: [] });
    assert.deepEqual(await provider.diff("", URN, state, { ...inputs, triggers: ["2"] }), {
      changes: true,
      replaces: ["triggers"],
    });
  });

  it("updates with update or else create, and passes on the last output unless told not to", async () => {
    const update = async (news) => (await provider.update("", URN, { stdout: "old" }, news)).outs.stdout;
    assert.equal(await update({ create: "echo c$PULUMI_COMMAND_STDOUT" }), "cold");
    assert.equal(
      await update({ create: "echo c", update: "echo u$PULUMI_COMMAND_STDOUT", addPreviousOutputInEnv: false }),
      "u",
    );
    assert.equal(await update({}), "old");
  });

  it("deletes with what the state holds", async () => {
    const dir = scratch();
    await provider.delete("", URN, { delete: "cat >gone", stdin: "saved", dir });
    assert.equal(readFileSync(`${dir}/gone`, "utf8"), "saved");
  });

  it("kills a running command when it is cancelled", async () => {
    const running = provider.create(URN, { create: "exec sleep 100" });
    await provider.cancel();
    await assert.rejects(running, /signal: SIGKILL/);
  });

  it("refuses by name what it does not implement", async () => {
    assert.match(
      (await provider.check(URN, {}, { assetPaths: [] })).failures[0].reason,
      /^assetPaths needs the official/,
    );
    assert.match(
      (await provider.check(URN.replace("local", "remote"), {}, {})).failures[0].reason,
      /^command:remote:Command needs/,
    );
  });
});

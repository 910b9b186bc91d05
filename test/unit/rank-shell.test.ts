import assert from "node:assert/strict";
import { assignments, script } from "../../host/shell";
import { run } from "../support/process";

describe("the shell of a publish.command that holds a secret", () => {
  async function ending(secret, command_line) {
    const scripts = script("worker/session", "worker/environment", "worker/build", "worker/supervisor");
    const variables = assignments({ secrets: [secret], command_line, command: ["go"] });
    const input = `${scripts}\n${variables}\nulimit -c 0; use_command_line; exec "\${command[@]}"`;
    const { status, output } = await run("bash", ["-ps"], { input });
    assert.ok(!output.includes(secret), output);
    return { status, output };
  }

  it("ends as its program does, and does not quote it after a signal", async () => {
    for (const [how, status] of Object.entries({ "exit 3": 3, "kill -KILL $$": 137, "kill -ABRT $$": 134 }))
      assert.equal((await ending("hidden", `KEY=hidden sh -c '${how}'`)).status, status);
  });

  it("masks it in a line that cannot be parsed", async () => {
    const { status, output } = await ending("pass(word", "echo --key pass(word");
    assert.equal(status, 2);
    assert.match(output, /syntax error[^]*echo --key \[secret\]/);
  });
});

import assert from "node:assert/strict";
import { aws, cloudInputs } from "../support/cloud-inputs";
import { ok, run } from "../support/process";

describe("an AWS instance's user data, as Python reads it", () => {
  it("puts the timer of max_lifetime ahead of the user's own data, which is secret if it has a variable", async () => {
    const file = aws(
      'InstanceType: c5.large\nmax_lifetime: 1h30m\nUserData: "#cloud-config\\nruncmd: [echo ${TOKEN}]"',
    );
    const { userData } = (await cloudInputs(file, { TOKEN: "sésame" }))["w+0"];
    const parts =
      "import email, json, sys; print(json.dumps([(p.get_content_type(), p.get_payload(decode=True).decode()) for p in email.message_from_bytes(sys.stdin.buffer.read()).get_payload()]))";
    const [hook, own] = JSON.parse((await ok(run("python3", ["-c", parts], { input: userData.value }))).stdout);
    assert.deepEqual([hook[0], hook[1].split("\n", 2)], ["text/cloud-boothook", ["#!/bin/bash", "lifetime=5400"]]);
    assert.deepEqual(own, ["text/plain", "#cloud-config\nruncmd: [echo sésame]"]);
  });
});

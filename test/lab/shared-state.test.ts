import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { exits, ok } from "../support/process";
import { OFFLINE } from "../support/user";

describeInLab("a preview on another machine, as in CI", 2, (lab) => {
  it("needs only the backend and its passphrase: no login, and no variable of a hook or of env", async () => {
    const backend = { PULUMI_BACKEND_URL: `file://${lab.shared}`, PULUMI_CONFIG_PASSPHRASE: "shared for this test" };
    const files = {
      "cluster.yaml": `
available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}, worker_setup_commands: [": \${TOKEN}"]}}
file_mounts: {"~/copy/": job/}
env: {TOKEN: "\${TOKEN}"}
publish: {source: job, bin: go}`,
      "job/go": "#!/bin/sh",
    };
    await lab.write("desk", files);
    await ok(lab.muster("up -y", { ...backend, TOKEN: "canary-6d0e" }));
    await lab.ask("node2", "mkdir checkout");
    await lab.write("node2", {
      ...OFFLINE,
      ...Object.fromEntries(Object.entries(files).map(([name, text]) => [`checkout/${name}`, text])),
    });
    const review = () =>
      lab.shell(
        "node2",
        `cd checkout; ${lab.checkout}/bin/muster preview --stack cluster --markdown --exit-code`,
        backend,
      );
    assert.match((await ok(review())).stdout, /no changes/);
    await lab.ask("node2", "echo >>checkout/job/go");
    assert.deepEqual((await exits(3, review())).stdout.match(/^- .*/gm), [
      "- The run restarts: its source changed.",
      "- `w-0` on `node1` has its files synced, and keeps running.",
    ]);
    assert.equal(lab.logins("node1"), 1);

    // A second checkout on the first machine may preview its own code, and may not take the stack.
    const beside = (args) =>
      lab.shell("desk", `cd second; ${lab.checkout}/bin/muster ${args} --stack cluster`, backend);
    await lab.ask("desk", "mkdir second; cp -R cluster.yaml job second; echo >>second/job/go");
    assert.match((await exits(3, beside("preview --exit-code"))).output, /its source changed/);
    assert.match((await exits(2, beside("up -y"))).output, /belongs to the project in \/home\/lab\./);
  });
});

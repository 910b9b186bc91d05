import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { describeInLab } from "../support/lab";

// Each of the ways to a host, with what it said.
const PROGRAM = `
const from = (name) => require(process.argv[2] + "/dist/host/" + name);
const { logIn, upload, keepConnections, logInEarly } = from("connections");
const site = { name: "node1", id: "shared", folder: "there", here: "", ssh: ["node1"] };
from("kit").installSteps("work");
const inBash = (line) =>
  from("program").runProgram("bash", ["-c", ". work/steps.sh; . work/alone.sh; site shared there '' node1; " + line]);
globalThis.setInterval = (visit) => (visit(), { unref() {} });
keepConnections([site]);
logInEarly([site]);
const ways = {
  logIn: () => logIn(site),
  call: () => from("call").call(site, "open_site", {}),
  copy: () => upload(site, { from: process.argv[1], to: "copied", options: [] }),
  undo: () => inBash("undo stop_runs"),
  attach: () => from("exec").startAt(site, { key: "host" }, ["true"], true).then(() => ({}), (error) => ({ stderr: error.message })),
  exit: () => inBash('"\${ssh[@]}" -O exit'),
};
(async () => {
  const said = {};
  for (const [name, way] of Object.entries(ways)) said[name] = (await way())?.stderr ?? "";
  console.log(JSON.stringify(said));
})();`;

describeInLab("the folder of shared connections", 1, (lab) => {
  it("is refused on every way to a host, unless it is a real one of the user's and closed to others", async () => {
    await lab.write("desk", { "ways.js": PROGRAM });
    const refused = async () => {
      const said: Record<string, string> = JSON.parse(await lab.ask("desk", `node ways.js ${lab.checkout}`));
      return Object.keys(said).filter((way) => said[way].includes("/tmp/muster-2222 is not a folder that is yours"));
    };
    const damages = {
      "another user's": "sudo mkdir -m 777 /tmp/muster-2222",
      "another user's, who only lets this one in": "sudo mkdir -m 711 /tmp/muster-2222",
      "a link to a private one": "mkdir -m 700 /tmp/private; ln -s private /tmp/muster-2222",
      "open to its group": "mkdir -m 770 /tmp/muster-2222",
    };
    const folder = `${lab.dir}/hosts/desk/tmp/muster-2222`;
    for (const [kind, script] of Object.entries(damages)) {
      await lab.ask("desk", script);
      let visits = 0;
      const listener = createServer((socket) => (visits++, socket.destroy()));
      try {
        await once(listener.listen({ path: `${folder}/shared`, writableAll: true }), "listening");
        assert.deepEqual(await refused(), ["logIn", "call", "copy", "undo", "attach", "exit"], kind);
        assert.deepEqual([visits, fs.readdirSync(folder), lab.logins("node1")], [0, ["shared"], 0], kind);
      } finally {
        listener.close();
      }
      await lab.ask("desk", "sudo rm -r /tmp/muster-2222 work");
    }
    assert.deepEqual(await refused(), []);
    assert.deepEqual([lab.read("node1", "copied"), fs.statSync(folder).mode & 0o777], [PROGRAM, 0o700]);
  });
});

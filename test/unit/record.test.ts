import assert from "node:assert/strict";
import { StackRecord } from "../../store/record";
import { VERBS } from "../../host/protocol";
import { workerKit } from "../../host/kit";
import { withKit } from "../support/kit";
import { ok } from "../support/process";
import { readJson, statesIn, STORED, STORED_UP } from "../upgrades/stored";

const withLedger = (stdin) =>
  new StackRecord("c", [{ urn: "muster:index:Cluster::c-ledger", type: "command:local:Command", outputs: { stdin } }]);
const LEDGER = { format: 2, stack: { name: "s", id: "1" }, sites: [], retired: [], seats: [], variables: [] };

describe("a stack's record", () => {
  for (const name of STORED_UP)
    it(`has all of the ledger and the run of the stored stack "${name}"`, () => {
      const states = statesIn(`${STORED}/${name}`);
      const [resources] = states.map((file) => readJson(file).checkpoint.latest.resources).filter(Boolean);
      const stored = (role) => resources.find(({ urn }) => urn.endsWith(`::cluster-${role}`))?.outputs ?? {};
      const record = new StackRecord("cluster", resources);
      const [, ledger] = /^(?:# ledger )?(\{".*)/m.exec(stored("ledger").stdin);
      assert.deepEqual(record.ledger, { ...JSON.parse(ledger), format: 2 });
      if (typeof stored("launch").stdout === "string")
        assert.deepEqual(record.run, JSON.parse(stored("launch").stdout));
      if (typeof stored("launch").stdin === "string") assert.deepEqual(record.launchSecrets, []);
    });

  it("is refused if it is damaged or from a newer release", () => {
    assert.deepEqual(withLedger(`${JSON.stringify(LEDGER)}\nscript`).ledger, LEDGER);
    assert.throws(
      () => withLedger(`${JSON.stringify({ ...LEDGER, sites: [{}] })}\n`),
      /ledger is damaged[^]*sites\[0\]/,
    );
    assert.throws(() => withLedger('{"format":3}\n'), /newer release/);
  });
});

describe("the hosts' scripts", () => {
  it("have a function for each verb", () => ok(withKit(`declare -F ${Object.keys(VERBS).join(" ")}`)));

  it("are ASCII, since they count their own length in any locale", () => assert.match(workerKit().text, /^[\n -~]+$/));
});

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import Ajv from "ajv";
import * as yaml from "yaml";
import schema from "../../muster.schema.json";
import { generated } from "../../tools/generate";
import { ROOT } from "../support/process";

describe("what is generated from the schemas", () => {
  const ajv = new Ajv({ allowUnionTypes: true, allErrors: true });
  const faultsOf = (text) => (ajv.validate(schema, yaml.parse(text)) ? [] : ajv.errors.map((e) => e.instancePath));

  it("is up to date; npm run generate makes it so", async () => {
    for (const [name, text] of await generated()) assert.equal(readFileSync(`${ROOT}/${name}`, "utf8"), text, name);
  });

  it("has a JSON Schema that takes the examples", () => {
    const files = readdirSync(`${ROOT}/examples`, { recursive: true, encoding: "utf8" });
    const clusters = files.filter((name) => name.endsWith(".yaml") && !name.endsWith("Pulumi.yaml"));
    assert.ok(clusters.length >= 7);
    for (const name of clusters) assert.deepEqual(faultsOf(readFileSync(`${ROOT}/examples/${name}`, "utf8")), [], name);
  });

  it("has a JSON Schema that marks a wrong key or value, and lets a variable stand for a number", () => {
    const type = (keys) => [...new Set(faultsOf(`available_node_types: {a: {${keys}}}`))];
    assert.deepEqual(type('num_workers: "${N}"'), []);
    assert.deepEqual(type("num_workers: two"), ["/available_node_types/a/num_workers"]);
    assert.deepEqual(type("num_worker: 2"), ["/available_node_types/a"]);
  });
});

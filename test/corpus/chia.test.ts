import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { assertDeployable, loadFile } from "../../config/load";
import { InputError } from "../../config/problems";
import { assertDistinctContainers, containerName } from "../../plan/nodes";
import { planCluster } from "../../plan/plan";
import { previewUnderMocks } from "../support/mocks";

const CASES = { chia: 31, "chia-filled": 12, placement: 20 };

for (const [folder, count] of Object.entries(CASES)) {
  describe(`corpus/${folder}`, () => {
    const stems = readdirSync(`${process.env.MUSTER_CORPUS}/${folder}`).flatMap(
      (name) => /^(.*)\.yaml$/.exec(name)?.[1] ?? [],
    );
    it("has all its cases", () => assert.ok(stems.length >= count));

    for (const stem of stems) {
      it(stem, async () => {
        const base = `${process.env.MUSTER_CORPUS}/${folder}/${stem}`;
        const { env, error, head, placement } = JSON.parse(readFileSync(`${base}.expected.json`, "utf8"));
        const load = () => loadFile(`${base}.yaml`, { variables: env });
        if (error) return assert.throws(load, InputError);

        const model = load();
        const { workers, nodes } = planCluster(model);
        const placed = workers.map((worker) => ({
          type: worker.type,
          index: worker.index,
          host: worker.host,
          container: containerName(worker),
        }));
        assert.deepEqual([model.head.host, JSON.parse(JSON.stringify(placed))], [head, placement]);

        const names = placement
          .filter(({ container }) => container)
          .map(({ host, container }) => `${host} ${container}`);
        if (new Set(names).size < names.length)
          assert.throws(() => assertDistinctContainers(nodes), /own container_name/);
        else assertDistinctContainers(nodes);
        if (/^tailnet:/m.test(readFileSync(`${base}.yaml`, "utf8"))) {
          assert.throws(
            () => assertDeployable(model, { preview: false }),
            /tailnet is not supported.*\n.*run Tailscale itself/,
          );
        } else if (model.machines.size > 0 && folder !== "placement") {
          const declared = await previewUnderMocks(readFileSync(`${base}.yaml`, "utf8"), env);
          const count = (pattern) => [...declared.keys()].filter((urn) => pattern.test(urn)).length;
          const used = new Set(placement.map(({ host }) => host).filter((host) => host.startsWith("@")));
          assert.deepEqual([count(/:Instance::/), count(/-tunnel$/)], [model.machines.size, used.size]);
        }
      });
    }
  });
}

describe("corpus/ray", () => {
  const load = (name) => loadFile(`${process.env.MUSTER_CORPUS}/ray/${name}.yaml`, { variables: {} });
  const planned = {
    "local-llmserve": ["192.0.2.20", "192.0.2.21 llmserve"],
    "local-llmserve-no-workers": ["192.0.2.20"],
    "local-gpu-docker": ["192.0.2.30"],
    "local-pos-tagger": ["192.0.2.10"],
    "local-deepcomp": ["ray09.lab.invalid", "ray08.lab.invalid bare"],
  };
  for (const [name, expected] of Object.entries(planned)) {
    it(`plans ${name}`, () => {
      const model = load(name);
      assertDeployable(model, { preview: false });
      assert.equal(model.head.setup.shell, "ray");
      assert.deepEqual(
        [
          model.head.host,
          ...planCluster(model).workers.map((worker) => `${worker.host} ${containerName(worker) ?? "bare"}`),
        ],
        expected,
      );
    });
  }

  const refused = {
    "aws-llm-finetune": /provider.type is aws, and muster runs none of Ray's providers but local/,
    "aws-ray-defaults": /provider.type is aws/,
    "aws-ray-minimal": /provider.type is aws/,
    "gcp-ray-defaults": /provider.type is gcp/,
    "local-ray-coordinator": /coordinator_address needs Ray's coordinator/,
    "local-ray-example-full": /worker_ips\[2\] cannot be "\.\.\.".*min_workers cannot be "TYPICALLY/s,
    "local-ray-minimal-manual": /worker_ips\[2\] cannot be "\.\.\."/,
  };
  for (const [name, pattern] of Object.entries(refused))
    it(`names the cause for ${name}`, () => assert.throws(() => load(name), pattern));
});

import assert from "node:assert/strict";
import fc from "fast-check";
import { ClusterConfig, encodeEnvelope, InputError } from "../../library";
import { SEEDED } from "../support/files";

const TEXT = `
cluster:
  gpu_ram_share: 1
  env: {B: "\${B}", A: "1"}
  workers:
    - {path: /a, host: one, local_devices: [2, 0], nccl_socket_ifname: eth0, tunnel: false, env: {}}
    - {env: {Z: z}, docker: d, data_path: /d, arch: cu128, ssh: {user: me, target: 192.0.2.2, options: []}, path: /b, nccl_socket_ifname: ib0, local_devices: all, host: two}
  controller: {join: {start: hybrid, open_admission: false}, path: /c, host: hub}`;
const parse = () => ClusterConfig.parse(TEXT, { variables: { B: "2" } });

describe("ClusterConfig", () => {
  it("has no ranks before the probe, and numbers them in worker order after it", () => {
    const config = parse();
    config.validate();
    assert.deepEqual([config.worldSize(), config.spansMultipleHosts()], [0, true]);
    config.populateRanks([2, 3]);
    config.validate();
    assert.deepEqual(
      [config.worldSize(), config.workers.map(({ ranks }) => ranks)],
      [
        5,
        [
          [0, 1],
          [2, 3, 4],
        ],
      ],
    );
    assert.deepEqual(
      config.workers.map((worker) => config.sshTarget(worker)),
      ["one", "192.0.2.2"],
    );
  });

  it("refuses bad counts, and changes nothing", () => {
    const config = parse();
    assert.throws(() => config.populateRanks([2]), /1 device count for 2 workers/);
    assert.throws(() => config.populateRanks([2, 0]), /two has 0 devices/);
    assert.equal(config.worldSize(), 0);
  });

  it("checks the shape of ranks once they are there", () => {
    const config = parse();
    config.populateRanks([3, 1]);
    assert.throws(() => config.validate(), /workers\[0\].ranks holds 3 ranks for 2 devices/);
    config.workers[0].ranks = [0, 1];
    assert.throws(() => config.validate(), /must hold each rank from 0 to 2 once/);
  });

  it("validates a topology made in code", () => {
    const config = new ClusterConfig({ controller: { host: " ", path: "" }, workers: [] });
    assert.throws(
      () => config.validate(),
      (error) => error instanceof InputError && /host is blank.*path is blank.*workers is empty/s.test(error.message),
    );
  });

  it("writes canonical JSON in floDl's order, with its omissions", () => {
    const config = parse();
    config.populateRanks([2, 1]);
    assert.match(config.canonicalJson(), /^\{\n {2}"controller": \{\n {4}"host"/);
    assert.equal(
      config.canonicalJson().replace(/\s/g, ""),
      '{"controller":{"host":"hub","port":1337,"path":"/c","join":{"open_admission":false,"start":"hybrid"}},"workers":[' +
        '{"host":"one","ranks":[0,1],"local_devices":[2,0],"nccl_socket_ifname":"eth0","path":"/a"},' +
        '{"host":"two","ranks":[2],"local_devices":"all","nccl_socket_ifname":"ib0","path":"/b","ssh":{"target":"192.0.2.2","user":"me"},' +
        '"arch":"cu128","data_path":"/d","docker":"d","env":{"Z":"z"}}],"env":{"A":"1","B":"2"},"gpu_ram_share":1.0}',
    );
  });

  it("gives a worker an envelope with its own slice and nothing of the launcher's", () => {
    const config = parse();
    config.populateRanks([2, 1]);
    assert.equal(
      Buffer.from(encodeEnvelope(config.localEnvelopeFor(config.workers[1])), "hex").toString(),
      '{"controller":{"host":"hub","port":1337},"num_workers":2,"worker":{"arch":"cu128","data_path":"/d","host":"two",' +
        '"local_devices":"all","nccl_socket_ifname":"ib0","path":"/b","ranks":[2]},"world_size":3}',
    );
  });

  it("gives a valid world for any counts", () => {
    const property = fc.property(
      fc.array(fc.integer({ min: 1, max: 16 }), { minLength: 1, maxLength: 20 }),
      (counts) => {
        const workers = counts.map((_, i) => ({
          host: `h${i}`,
          ranks: [9],
          local_devices: "all" as const,
          nccl_socket_ifname: "e",
          path: "/",
        }));
        const config = new ClusterConfig({ controller: { host: "c", path: "/" }, workers });
        config.populateRanks(counts);
        config.validate();
        assert.deepEqual(
          config.workers.map(({ ranks }) => ranks.length),
          counts,
        );
      },
    );
    fc.assert(property, SEEDED);
  });
});

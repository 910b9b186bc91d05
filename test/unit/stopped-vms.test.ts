import assert from "node:assert/strict";
import { withLifetime } from "../../components/cloud/aws/instance";
import { describeSpared, whyUnstoppable, wouldEndAtBoot } from "../../sources/cloud/spared";

describe("a VM whose results are not home", () => {
  const created = "2026-01-01T00:00:00Z";
  const vm = (inputs = {}, rest = {}) => ({
    ...{ name: "@a:0", disks: [], paths: [], hasLifetime: false },
    instance: { urn: "", type: "", created, inputs },
    ...rest,
  });

  it("is not stopped if it is a one-time spot instance, or if the stop could wipe them", () => {
    const spot = (spotOptions?) => vm({ instanceMarketOptions: { marketType: "spot", spotOptions } });
    assert.match(whyUnstoppable(spot()), /one-time spot/);
    assert.match(whyUnstoppable(vm({}, { paths: ["/opt/dlami/nvme"] })), /nvme, which a stop would wipe/);
    assert.equal(whyUnstoppable(spot({ spotInstanceType: "persistent" })), undefined);
    assert.equal(whyUnstoppable(vm()), undefined);
    const unknown = (type) => whyUnstoppable({ ...vm(), paths: undefined, instance: { urn: "", type } });
    assert.deepEqual([/not known/.test(unknown("aws:ec2/instance")), unknown("gcp:compute")], [true, undefined]);
  });

  it("is not started if its own boot hook would end it at once", () => {
    const userData = withLifetime(7200, undefined);
    const graceless = vm({ userData: userData.replace(/^grace=.*\n/m, "") });
    const after = (hours) => Date.parse(created) + hours * 3_600_000;
    assert.deepEqual([wouldEndAtBoot(graceless, after(3)), wouldEndAtBoot(graceless, after(1))], [true, false]);
    assert.deepEqual([wouldEndAtBoot(vm({ userData }), after(3)), wouldEndAtBoot(vm(), after(3))], [false, false]);
  });

  it("is told of with each disk, with what its lifetime does, and with the commands of plain pulumi", () => {
    const disks = { rootBlockDevice: { volumeSize: 100 }, ebsBlockDevices: [{ volumeSize: 500 }] };
    const told = (standing) =>
      describeSpared(vm(disks, { hasLifetime: true }), standing, { stack: "dev", isCommand: false, isUp: false });
    assert.match(told({ isStopped: true }), /disks of 100 GB and 500 GB.*does not end it while it is stopped/);
    assert.match(told({ isStopped: true }), /: MUSTER_FORGET=@a:0 pulumi destroy --continue-on-error --stack dev$/);
    assert.match(
      told({ isStopped: false, why: "No." }),
      /stopped: No\.\nIt is left running.*it ends, with its results/,
    );
  });
});

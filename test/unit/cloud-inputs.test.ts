import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { aws, cloudInputs, KEY } from "../support/cloud-inputs";
import { previewUnderMocks } from "../support/mocks";
import { ok, ROOT, run, scratch } from "../support/process";

const STACK = { "muster-project": "muster", "muster-stack": "dev", "muster-id": "ID" };
const marks = (type, index = "0") => ({ ...STACK, "muster-type": type, "muster-index": index, "muster-launch": "ID" });
const gcp = (keys) =>
  `gcp_nodes:\n  project: p\n  ssh_allow: [192.0.2.1]\n  w:\n    count: 1\n    ssh_user: me\n${keys.replace(/^/gm, "    ")}`;

describe("examples/hybrid", () => {
  const { HOME } = process.env;
  before(() => (process.env.HOME = scratch({ ".ssh/id_ed25519.pub": KEY })));
  after(() => (process.env.HOME = HOME));

  it("previews offline, with a VM, a setup and a tunnel for each rented host", async () => {
    const declared = await previewUnderMocks(readFileSync(`${ROOT}/examples/hybrid/cluster.yaml`, "utf8"));
    const short = [...declared.keys()].map((urn) =>
      urn.replace(/muster:index:|command:local:|\w+\/\w+:|cluster-/g, ""),
    );
    // Users' stacks hold these. A rename needs an alias.
    assert.deepEqual(
      short.filter((urn) => !/Controller|Head|Worker/.test(urn)),
      [
        "Cluster::cluster",
        "Cluster$AwsNodes::cluster",
        "AwsNodes$pulumi:providers:aws::us-east-1",
        "Cluster$GcpNodes::cluster",
        "GcpNodes$pulumi:providers:gcp::my-project",
        "Cluster$Tunnel::cluster",
        "Tunnel$Command::hub",
        "Tunnel$Command::node2-tunnel",
        "Tunnel$Command::node3-tunnel",
        "AwsNodes$aws:SecurityGroup::aws-default",
        "AwsNodes$aws:Instance::large+0",
        "AwsNodes$aws:Instance::large+1",
        ...["ssh", "internal", "closed", "rest"].map((rule) => `GcpNodes$gcp:Firewall::gcp-default-${rule}`),
        "GcpNodes$gcp:Instance::cheap+0",
        ...["large+0", "large+1", "cheap+0"].map((vm) => `Cluster$Command::${vm}-setup`),
        ...["large+0", "large+1", "cheap+0"].map((vm) => `Tunnel$Command::${vm}-tunnel`),
      ],
    );
    assert.ok(short.includes("Worker$Command::simulate-2@cheap+0"));
  });

  it("is the only kind of file for which a cloud's SDK is loaded", async () => {
    const loaded = async (file) => {
      const program = `require("./test/support/mocks").previewUnderMocks(require("fs").readFileSync("${file}", "utf8"), { RAY_BIN: "" })
        .then(() => console.log("loaded:", ["aws", "gcp"].filter((sdk) => Object.keys(require.cache).some((f) => f.includes("@pulumi/" + sdk))).join()))`;
      const { stdout } = await ok(run(process.execPath, ["--require", "tsx/cjs", "-e", program], { cwd: ROOT }));
      return /loaded: (.*)/.exec(stdout)[1];
    };
    assert.deepEqual(await Promise.all(["ray", "hybrid"].map((name) => loaded(`examples/${name}/cluster.yaml`))), [
      "",
      "aws,gcp",
    ]);
  });
});

describe("what AWS is sent", () => {
  const BARE = {
    region: "us-west-2",
    keyName: "k",
    instanceType: "c7g.large",
    ami: "ami-us-west-2-arm64-1",
    rootBlockDevice: { volumeSize: 100 },
    associatePublicIpAddress: true,
    metadataOptions: { httpEndpoint: "enabled", httpTokens: "required", httpPutResponseHopLimit: 1 },
    vpcSecurityGroupIds: ["cluster-aws-default"],
    tags: { Name: "muster-dev-w-0", ...marks("w") },
    volumeTags: STACK,
  };

  it("has the defaults, and the image for the region and the architecture", async () => {
    const everything = { protocol: "-1", fromPort: 0, toPort: 0 };
    assert.deepEqual(await cloudInputs(aws("InstanceType: c7g.large")), {
      "aws-default": {
        region: "us-west-2",
        namePrefix: "muster-ID-",
        description: "SSH for one muster stack, and traffic among its instances",
        ingress: [
          { protocol: "tcp", fromPort: 22, toPort: 22, cidrBlocks: ["198.51.100.0/24", "192.0.2.1/32"] },
          { ...everything, self: true },
        ],
        egress: [{ ...everything, cidrBlocks: ["0.0.0.0/0"], ipv6CidrBlocks: ["::/0"] }],
        tags: STACK,
      },
      "w+0": BARE,
    });
  });

  it("has every key of RunInstances that it takes, in Pulumi's spelling", async () => {
    const sent = await cloudInputs(
      aws(`InstanceType: p5.48xlarge
ImageId: ami-0abc
BlockDeviceMappings:
  - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 500, VolumeType: gp3, Iops: 4000, Throughput: 250, Encrypted: yes, KmsKeyId: kms}}
  - {DeviceName: /dev/sdf, Ebs: {SnapshotId: snap-1, DeleteOnTermination: false}}
  - {DeviceName: /dev/sdb, VirtualName: ephemeral0}
  - {DeviceName: /dev/sdc, NoDevice: ""}
UserData: "#!/bin/sh\\necho \${UNSET}"
InstanceMarketOptions:
  MarketType: spot
  SpotOptions: {MaxPrice: 0.60, SpotInstanceType: persistent, InstanceInterruptionBehavior: stop, ValidUntil: 2027-01-01T00:00:00Z}
TagSpecifications:
  - {ResourceType: instance, Tags: [{Key: cost-centre, Value: 0042}, {Key: Name, Value: mine}]}
  - {ResourceType: volume, Tags: [{Key: backup}]}
IamInstanceProfile: {Arn: "arn:aws:iam::1:instance-profile/team/trainer"}
Placement: {AvailabilityZone: us-west-2b, GroupName: g, GroupId: pg-1, PartitionNumber: 2, Tenancy: host, HostId: h-1, HostResourceGroupArn: arn}
SecurityGroupIds: [sg-1]
Ipv6AddressCount: 1
NetworkInterfaces: [{DeviceIndex: 0, SubnetId: subnet-1, Groups: [sg-2], AssociatePublicIpAddress: false, PrivateIpAddress: 10.0.0.9, DeleteOnTermination: true}]
EnablePrimaryIpv6: true
CapacityReservationSpecification:
  CapacityReservationPreference: none
  CapacityReservationTarget: {CapacityReservationId: cr-1, CapacityReservationResourceGroupArn: group}
CpuOptions: {CoreCount: 96, ThreadsPerCore: 1, AmdSevSnp: disabled}
CreditSpecification: {CpuCredits: standard}
DisableApiStop: false
DisableApiTermination: false
EbsOptimized: true
EnclaveOptions: {Enabled: true}
HibernationOptions: {Configured: true}
InstanceInitiatedShutdownBehavior: stop
LaunchTemplate: {LaunchTemplateId: lt-1, LaunchTemplateName: t, Version: 3}
MaintenanceOptions: {AutoRecovery: disabled}
MetadataOptions: {HttpPutResponseHopLimit: 2, HttpTokens: required, HttpProtocolIpv6: enabled, InstanceMetadataTags: enabled, HttpEndpoint: disabled}
Monitoring: {Enabled: true}
PrivateDnsNameOptions: {HostnameType: ip-name, EnableResourceNameDnsARecord: true, EnableResourceNameDnsAAAARecord: false}`),
    );
    assert.equal(sent["aws-subnet-1"].vpcId, "vpc-of-subnet-1");
    assert.deepEqual(sent["w+0"], {
      ...BARE,
      instanceType: "p5.48xlarge",
      ami: "ami-0abc",
      rootBlockDevice: {
        volumeSize: 500,
        volumeType: "gp3",
        iops: 4000,
        throughput: 250,
        encrypted: true,
        kmsKeyId: "kms",
        deleteOnTermination: true,
      },
      ebsBlockDevices: [{ deviceName: "/dev/sdf", snapshotId: "snap-1", deleteOnTermination: false }],
      ephemeralBlockDevices: [
        { deviceName: "/dev/sdb", virtualName: "ephemeral0" },
        { deviceName: "/dev/sdc", noDevice: true },
      ],
      userData: "#!/bin/sh\necho ${UNSET}",
      instanceMarketOptions: {
        marketType: "spot",
        spotOptions: {
          maxPrice: "0.60",
          spotInstanceType: "persistent",
          instanceInterruptionBehavior: "stop",
          validUntil: "2027-01-01T00:00:00Z",
        },
      },
      tags: { Name: "mine", "cost-centre": "0042", ...marks("w") },
      volumeTags: { backup: "", ...STACK },
      iamInstanceProfile: "trainer",
      ...{ availabilityZone: "us-west-2b", placementGroup: "g", placementGroupId: "pg-1", placementPartitionNumber: 2 },
      ...{ tenancy: "host", hostId: "h-1", hostResourceGroupArn: "arn" },
      ...{
        subnetId: "subnet-1",
        associatePublicIpAddress: false,
        privateIp: "10.0.0.9",
        ipv6AddressCount: 1,
        enablePrimaryIpv6: true,
      },
      vpcSecurityGroupIds: ["cluster-aws-subnet-1", "sg-1", "sg-2"],
      capacityReservationSpecification: {
        capacityReservationPreference: "none",
        capacityReservationTarget: { capacityReservationId: "cr-1", capacityReservationResourceGroupArn: "group" },
      },
      cpuOptions: { coreCount: 96, threadsPerCore: 1, amdSevSnp: "disabled" },
      creditSpecification: { cpuCredits: "standard" },
      ...{
        disableApiStop: false,
        disableApiTermination: false,
        forceDestroy: false,
        ebsOptimized: true,
        hibernation: true,
        monitoring: true,
      },
      enclaveOptions: { enabled: true },
      launchTemplate: { id: "lt-1", name: "t", version: "3" },
      maintenanceOptions: { autoRecovery: "disabled" },
      metadataOptions: {
        httpEndpoint: "disabled",
        httpTokens: "required",
        httpPutResponseHopLimit: 2,
        httpProtocolIpv6: "enabled",
        instanceMetadataTags: "enabled",
      },
      privateDnsNameOptions: {
        hostnameType: "ip-name",
        enableResourceNameDnsARecord: true,
        enableResourceNameDnsAaaaRecord: false,
      },
    });
  });

  it("has a shutdown behaviour and a guard only on demand, since EC2 refuses them for spot", async () => {
    const sent = async (keys) => (await cloudInputs(aws(`InstanceType: c5.large\nmax_lifetime: 1h\n${keys}`)))["w+0"];
    const guarded = await sent("DisableApiTermination: true");
    assert.deepEqual([guarded.instanceInitiatedShutdownBehavior, guarded.forceDestroy], ["terminate", true]);
    for (const keys of ["spot: true", "spot: preferred", "InstanceMarketOptions: {MarketType: spot}"]) {
      const { instanceInitiatedShutdownBehavior, instanceMarketOptions } = await sent(keys);
      assert.deepEqual([instanceInitiatedShutdownBehavior, instanceMarketOptions], [undefined, { marketType: "spot" }]);
    }
  });

  it("leaves a launch template its image and its disk", async () => {
    const { ami, rootBlockDevice } = (
      await cloudInputs(aws("InstanceType: c5.large\nLaunchTemplate: {LaunchTemplateName: with-image}"))
    )["w+0"];
    assert.deepEqual([ami, rootBlockDevice], [undefined, undefined]);
  });

  it("is nothing, where EC2 would ignore or refuse a key", async () => {
    const sent = (keys) => cloudInputs(aws(`InstanceType: c5.large\n${keys}`));
    await assert.rejects(
      sent("NetworkInterfaces: [{AssociatePublicIpAddress: false}]"),
      /c.yaml:7: .* has no effect without a subnet/,
    );
    await assert.rejects(
      sent(`max_lifetime: 1h\nUserData: ${"é".repeat(6000)}`),
      /UserData is longer than 11000 bytes/,
    );
  });

  it("is nothing, where the image does not fit", async () => {
    await assert.rejects(
      cloudInputs(aws("InstanceType: c7g.large\nImageId: ami-0abc")),
      /ami-0abc is for x86_64, which c7g.large does not run/,
    );
    const snapshot = "InstanceType: c5.large\nBlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {SnapshotId: s}}]";
    await assert.rejects(cloudInputs(aws(snapshot)), /\/dev\/sda1 is the root device/);
  });
});

describe("what GCP is sent", () => {
  const BARE = {
    name: "muster-dev-w-0-HASH",
    project: "p",
    zone: "us-central1-a",
    machineType: "t2a-standard-4",
    bootDisk: {
      autoDelete: true,
      initializeParams: { image: "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-arm64", size: 100 },
    },
    networkInterfaces: [{ network: "default", accessConfigs: [{}] }],
    scheduling: { automaticRestart: true },
    labels: marks("w"),
    metadata: { "ssh-keys": `me:${KEY} me`, "enable-oslogin": "FALSE" },
    tags: ["muster-ID"],
  };

  it("has the defaults, a metadata key, and rules that shut out the default network's open SSH", async () => {
    const rule = (role, rest) => ({
      name: `muster-dev-${role}-default-HASH`,
      project: "p",
      network: "default",
      targetTags: ["muster-ID"],
      ...rest,
    });
    const ssh = [{ protocol: "tcp", ports: ["22"] }];
    assert.deepEqual(await cloudInputs(gcp("machine_type: t2a-standard-4\nssh_private_key: id")), {
      "gcp-default-ssh": rule("ssh", { priority: 900, allows: ssh, sourceRanges: ["192.0.2.1/32"] }),
      "gcp-default-internal": rule("internal", {
        priority: 900,
        allows: [{ protocol: "all" }],
        sourceTags: ["muster-ID"],
      }),
      "gcp-default-closed": rule("closed", { priority: 901, denies: ssh, sourceRanges: ["0.0.0.0/0"] }),
      "gcp-default-rest": rule("rest", { priority: 65000, denies: [{ protocol: "all" }], sourceRanges: ["0.0.0.0/0"] }),
      "w+0": BARE,
    });
  });

  it("has spot, OS Login, a zone, an image, a disk size and max_lifetime", async () => {
    const keys =
      "machine_type: n2-standard-8\nspot: true\nuse_os_login: true\nzone: europe-west4-b\nimage: debian-12\ndisk_size_gb: 100\nmax_lifetime: 1d12h";
    assert.deepEqual((await cloudInputs(gcp(keys)))["w+0"], {
      ...BARE,
      machineType: "n2-standard-8",
      zone: "europe-west4-b",
      bootDisk: { autoDelete: true, initializeParams: { image: "debian-12", size: 100 } },
      metadata: { "enable-oslogin": "TRUE" },
      scheduling: {
        ...{ provisioningModel: "SPOT", preemptible: true, automaticRestart: false, onHostMaintenance: "TERMINATE" },
        ...{ instanceTerminationAction: "DELETE", maxRunDuration: { seconds: 129600 } },
      },
    });
  });

  it("has a roomy disk for the image with a driver that muster advises", async () => {
    const image =
      "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580";
    const sent = await cloudInputs(gcp(`machine_type: g2-standard-4\nuse_os_login: true\nimage: ${image}`));
    assert.deepEqual(sent["w+0"].bootDisk.initializeParams, { image, size: 100 });
  });

  it("has its rules on the network of a subnetwork that is given alone", async () => {
    const sent = await cloudInputs(
      gcp("machine_type: e2-small\nuse_os_login: true").replace("project: p", "project: p\n  subnetwork: own"),
    );
    assert.equal(sent["gcp-own-ssh"].network, "network-of-own-in-us-central1");
    assert.deepEqual(sent["w+0"].networkInterfaces, [{ subnetwork: "own", accessConfigs: [{}] }]);
  });

  it("does not ask to move a GPU during maintenance", async () => {
    const policies = [];
    for (const type of ["a2-highgpu-1g", "a3-megagpu-8g", "g2-standard-4", "g1-small", "c4a-standard-4"])
      policies.push(
        (await cloudInputs(gcp(`machine_type: ${type}\nuse_os_login: true`)))["w+0"].scheduling.onHostMaintenance,
      );
    assert.deepEqual(policies, ["TERMINATE", "TERMINATE", "TERMINATE", undefined, undefined]);
  });

  it("has every field of Instance that it takes, from either of the API's spellings", async () => {
    const keys = `machine_type: n1-standard-8
ssh_public_key: id.pub
guest_accelerators: [{accelerator_type: zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4, accelerator_count: 2}]
service_accounts: [{email: job@p.example, scopes: [cloud-platform]}]
disks:
  - {boot: true, auto_delete: true, device_name: root, interface: NVME, mode: READ_WRITE, initialize_params: {source_image: own, disk_size_gb: 50, disk_type: zones/z/diskTypes/pd-ssd, labels: {a: b}, provisioned_iops: 3000, provisioned_throughput: 140}}
  - {type: SCRATCH, auto_delete: true, interface: NVME, device_name: fast, initialize_params: {disk_type: local-ssd, disk_size_gb: 375}}
  - {source: datasets, mode: READ_ONLY}
  - {device_name: work, auto_delete: true, initialize_params: {disk_size_gb: 500, disk_type: pd-balanced, source_snapshot: snap}}
scheduling:
  {automatic_restart: false, provisioning_model: STANDARD, max_run_duration: {seconds: 600}, instance_termination_action: STOP, availability_domain: 1,
   host_error_timeout_seconds: 90, local_ssd_recovery_timeout: {seconds: 3600}, min_node_cpus: 2, node_affinities: [{key: k, operator: IN, values: [v]}]}
labels: {team: vision}
metadata: {items: [{key: startup-script, value: echo hi}, {key: ssh-keys, value: "other:ssh-rsa B"}]}
tags: {items: [web]}
network_interfaces:
  - {network: lab, subnetwork: one, nic_type: GVNIC, queue_count: 4, stack_type: IPV4_ONLY, network_i_p: 10.0.0.9, access_configs: [{name: nat, type: ONE_TO_ONE_NAT, nat_i_p: 192.0.2.9, network_tier: STANDARD}]}
  - {network: second}
advanced_machine_features: {enable_nested_virtualization: true, enable_uefi_networking: false, threads_per_core: 1, visible_core_count: 2, turbo_mode: ALL_CORE_MAX, performance_monitoring_unit: STANDARD}
can_ip_forward: true
confidential_instance_config: {enable_confidential_compute: true, confidential_instance_type: SEV}
description: trains
display_device: {enable_display: true}
hostname: w.lab.example
key_revocation_action_type: STOP
min_cpu_platform: Intel Skylake
network_performance_config: {total_egress_bandwidth_tier: TIER_1}
params: {resource_manager_tags: {a: b}}
reservation_affinity: {consume_reservation_type: SPECIFIC_RESERVATION, key: name, values: [ours]}
resource_policies: [compact]
shielded_instance_config: {enable_secure_boot: true, enable_vtpm: true, enable_integrity_monitoring: false}`;
    const sent = await cloudInputs(gcp(keys));
    assert.deepEqual(
      await cloudInputs(gcp(keys.replace(/\b[a-z_]+:/g, (key) => key.replace(/_(.)/g, (_, c) => c.toUpperCase())))),
      sent,
    );
    assert.equal(sent["gcp-lab-ssh"].network, "lab");
    assert.deepEqual(sent["w+0-disk-1"], {
      ...{ name: "muster-dev-w-0-disk-1-HASH", project: "p", zone: "us-central1-a", labels: STACK },
      ...{ size: 500, type: "pd-balanced", snapshot: "snap" },
    });
    assert.deepEqual(sent["w+0"], {
      ...BARE,
      machineType: "n1-standard-8",
      guestAccelerators: [{ type: "nvidia-tesla-t4", count: 2 }],
      serviceAccount: { email: "job@p.example", scopes: ["cloud-platform"] },
      bootDisk: {
        ...{ autoDelete: true, deviceName: "root", interface: "NVME", mode: "READ_WRITE" },
        initializeParams: {
          image: "own",
          size: 50,
          type: "pd-ssd",
          labels: { a: "b" },
          provisionedIops: 3000,
          provisionedThroughput: 140,
        },
      },
      scratchDisks: [{ interface: "NVME", deviceName: "fast", size: 375 }],
      attachedDisks: [
        { source: "datasets", mode: "READ_ONLY" },
        { deviceName: "work", source: "cluster-w+0-disk-1" },
      ],
      scheduling: {
        ...{
          automaticRestart: false,
          provisioningModel: "STANDARD",
          onHostMaintenance: "TERMINATE",
          instanceTerminationAction: "STOP",
        },
        ...{ maxRunDuration: { seconds: 600 }, availabilityDomain: 1, hostErrorTimeoutSeconds: 90, minNodeCpus: 2 },
        ...{
          localSsdRecoveryTimeout: { seconds: 3600 },
          nodeAffinities: [{ key: "k", operator: "IN", values: ["v"] }],
        },
      },
      labels: { team: "vision", ...marks("w") },
      metadata: { "startup-script": "echo hi", "ssh-keys": `me:${KEY} me\nother:ssh-rsa B`, "enable-oslogin": "FALSE" },
      tags: ["muster-ID", "web"],
      networkInterfaces: [
        {
          ...{
            network: "lab",
            subnetwork: "one",
            nicType: "GVNIC",
            queueCount: 4,
            stackType: "IPV4_ONLY",
            networkIp: "10.0.0.9",
          },
          accessConfigs: [{ natIp: "192.0.2.9", networkTier: "STANDARD" }],
        },
        { network: "second" },
      ],
      advancedMachineFeatures: {
        ...{ enableNestedVirtualization: true, enableUefiNetworking: false, threadsPerCore: 1, visibleCoreCount: 2 },
        ...{ turboMode: "ALL_CORE_MAX", performanceMonitoringUnit: "STANDARD" },
      },
      ...{ canIpForward: true, description: "trains", enableDisplay: true, hostname: "w.lab.example" },
      ...{ keyRevocationActionType: "STOP", minCpuPlatform: "Intel Skylake", resourcePolicies: "compact" },
      confidentialInstanceConfig: { enableConfidentialCompute: true, confidentialInstanceType: "SEV" },
      networkPerformanceConfig: { totalEgressBandwidthTier: "TIER_1" },
      params: { resourceManagerTags: { a: "b" } },
      reservationAffinity: { type: "SPECIFIC_RESERVATION", specificReservation: { key: "name", values: ["ours"] } },
      shieldedInstanceConfig: { enableSecureBoot: true, enableVtpm: true, enableIntegrityMonitoring: false },
    });
  });

  it("is nothing for OS Login without a user", async () => {
    const file = gcp("machine_type: e2-small\nuse_os_login: true").replace("    ssh_user: me\n", "");
    await assert.rejects(cloudInputs(file), /has use_os_login, and no ssh_user[^]*os-login describe-profile/);
  });

  it("is nothing without a public key, and never a private one", async () => {
    await assert.rejects(
      cloudInputs(gcp("machine_type: e2-small\nssh_public_key: gone.pub")),
      /needs a public key, and there is no gone.pub/,
    );
    await assert.rejects(cloudInputs(gcp("machine_type: e2-small\nssh_public_key: c.yaml")), /c.yaml is not one/);
  });
});

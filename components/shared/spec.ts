// Written by `npm run generate`, from config/ and tools/keys.yaml.
import type { Input } from "@pulumi/pulumi";

export interface ClusterSpec {
  /**
   * A label for the file's readers. It is the stack that has a name. A change restarts nothing.
   * @default default
   */
  readonly cluster_name?: Input<string>;
  /**
   * How ssh logs in. A change restarts nothing.
   * @default your ssh config
   */
  readonly auth?: AuthSpec;
  /**
   * Kinds of worker by name. A change starts and stops only the workers that differ.
   * @default none
   */
  readonly available_node_types?: Readonly<Record<string, NodeTypeSpec>>;
  /**
   * The workers' container. A change restarts the workers in it.
   * @default no container
   */
  readonly docker?: DockerSpec;
  /**
   * First, on each node's host, each in a session of its own. What they leave running ends when the host leaves the stack. A change restarts every node.
   * @default none
   */
  readonly initialization_commands?: readonly Input<string>[];
  /**
   * Run once on every node at bring-up. A change restarts every node and the run.
   * @default none
   */
  readonly setup_commands?: readonly Input<string>[];
  /**
   * Enter the head's environment at bring-up and teardown. A change restarts the head and its workers.
   * @default none
   */
  readonly head_env_commands?: readonly Input<string>[];
  /**
   * Run once on the head at bring-up. A change restarts the head and its workers.
   * @default none
   */
  readonly head_setup_commands?: readonly Input<string>[];
  /**
   * Run before the head's Ray is stopped. If one fails, the rest are skipped and Ray is stopped all the same. A change restarts nothing.
   * @default none
   */
  readonly head_teardown_commands?: readonly Input<string>[];
  /**
   * Start Ray's head. A change restarts the head and its workers.
   * @default none; in a Ray file, Ray's
   */
  readonly head_start_ray_commands?: readonly Input<string>[];
  /**
   * Start Ray on each worker. They have `RAY_HEAD_IP`. A change restarts the workers.
   * @default none; in a Ray file, Ray's
   */
  readonly worker_start_ray_commands?: readonly Input<string>[];
  /**
   * `{path on the host: path here}`, synced with `rsync -az`. Parents are created and nothing is deleted. A trailing `/` sends a folder's contents. A change syncs and restarts nothing.
   * @default none
   */
  readonly file_mounts?: Readonly<Record<string, Input<string>>>;
  /**
   * Patterns that mounts leave out. A change restarts nothing.
   * @default none
   */
  readonly rsync_exclude?: readonly Input<string>[];
  /**
   * Names of files, such as `.gitignore`, that list more such patterns in each folder. A change restarts nothing.
   * @default none
   */
  readonly rsync_filter?: readonly Input<string>[];
  /**
   * Has no effect. muster only ever stops its own Ray. A change restarts nothing.
   * @default true
   */
  readonly scoped_teardown?: boolean;
  /**
   * VMs to rent from AWS. A change restarts the head when it first appears.
   * @default none
   */
  readonly aws_nodes?: AwsSpec;
  /**
   * VMs to rent from GCP. A change restarts the head when it first appears.
   * @default none
   */
  readonly gcp_nodes?: GcpSpec;
  /**
   * For the VMs that have no `tunnel` of their own. A change restarts the tunnelled workers.
   * @default see its keys
   */
  readonly tunnel_defaults?: TunnelSpec;
  /**
   * Another name for `tunnel_defaults`. A change restarts the tunnelled workers.
   * @default see its keys
   */
  readonly aws_tunnel_defaults?: TunnelSpec;
  /**
   * CHIA's word for how VMs reach the head. muster always uses `tunnel`. A change restarts nothing.
   * @default tunnel
   */
  readonly connection?: "tunnel" | "vpc" | "ts_user";
  /**
   * floDl's topology. It may stand beside node types. A change restarts what its keys say.
   * @default none
   */
  readonly cluster?: TopologySpec;
  /**
   * The nodes of a Slurm job. Its name stands in for a host's. A change restarts what its keys say.
   * @default none
   */
  readonly slurm_nodes?: Readonly<Record<string, SlurmTypeSpec>>;
  /**
   * Variables for builds and ranks. A change restarts the run.
   * @default none
   */
  readonly env?: Readonly<Record<string, Input<string>>>;
  /**
   * The code to run. A change restarts the run.
   * @default nothing is run
   */
  readonly publish?: PublishSpec;
  /**
   * How the ranks are run. A change restarts what its keys say.
   * @default see its keys
   */
  readonly run?: RunSpec;
  /**
   * `token` or `disabled`, as Ray's `RAY_AUTH_MODE`. A change restarts Ray.
   * @default `token`
   */
  readonly auth_mode?: "token" | "disabled";
  /**
   * In a Ray file only. How many of `worker_ips` get a worker. A change starts or stops the difference.
   * @default all but the head
   */
  readonly min_workers?: number;
  /**
   * In a Ray file only. How many of `worker_ips` get a worker. A change starts or stops the difference.
   * @default all but the head
   */
  readonly max_workers?: number;
  /**
   * In a Ray file only. Run once on each worker at bring-up. A change restarts the workers.
   * @default none
   */
  readonly worker_setup_commands?: readonly Input<string>[];
  /**
   * Where Ray's head is. A change restarts what its keys say.
   * @default no head
   */
  readonly provider?: ProviderSpec;
}

export interface AuthSpec {
  /**
   * The user to log in as. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_user?: Input<string>;
  /**
   * The key's file. A change restarts nothing.
   * @default your ssh config's
   */
  readonly ssh_private_key?: Input<string>;
  /**
   * As ssh's `ProxyCommand`. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_proxy_command?: Input<string>;
  /**
   * The port of sshd. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_port?: Input<number>;
  /**
   * Forward your ssh agent. A change restarts nothing.
   * @default false
   */
  readonly ssh_forward_agent?: boolean;
  /**
   * Logins by host. A change restarts nothing while it leads to the same folder.
   * @default none
   */
  readonly overrides?: Readonly<Record<string, HostAuthSpec>>;
}

export interface HostAuthSpec {
  /**
   * The user to log in as. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_user?: Input<string>;
  /**
   * The key's file. A change restarts nothing.
   * @default your ssh config's
   */
  readonly ssh_private_key?: Input<string>;
  /**
   * As ssh's `ProxyCommand`. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_proxy_command?: Input<string>;
  /**
   * The port of sshd. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly ssh_port?: Input<number>;
  /**
   * Forward your ssh agent. A change restarts nothing.
   * @default false
   */
  readonly ssh_forward_agent?: boolean;
  /**
   * For one host: `true`, `false` or a tunnel's keys. A change restarts the host's workers.
   * @default only VMs have one
   */
  readonly tunnel?: boolean | HostTunnelSpec;
}

export interface HostTunnelSpec {
  /**
   * Forwarded ports or a routed network. A change restarts the tunnelled workers.
   * @default `ports`, unless only `routed` can work
   */
  readonly mode?: "ports" | "routed";
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16379
   */
  readonly gcs_tunnel_port?: Input<number>;
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16800
   */
  readonly ray_node_manager_port?: Input<number>;
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16801
   */
  readonly ray_object_manager_port?: Input<number>;
  /**
   * Each further worker on a host adds 1000. A change restarts the tunnelled workers.
   * @default 30000
   */
  readonly ray_worker_port_min?: number;
  /**
   * Each further worker on a host adds 1000. A change restarts the tunnelled workers.
   * @default 30024
   */
  readonly ray_worker_port_max?: number;
  /**
   * Each further worker in the cluster adds 100. A change restarts the tunnelled workers.
   * @default 18000
   */
  readonly tool_port_min?: number;
  /**
   * Each further worker in the cluster adds 100. A change restarts the tunnelled workers.
   * @default 18010
   */
  readonly tool_port_max?: number;
  /**
   * Forwarded to the head. A change renews the tunnels.
   * @default 8000
   */
  readonly head_tool_port_min?: number;
  /**
   * Forwarded to the head. A change renews the tunnels.
   * @default 8010
   */
  readonly head_tool_port_max?: number;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 29800
   */
  readonly head_node_manager_port?: Input<number>;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 29801
   */
  readonly head_object_manager_port?: Input<number>;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 40000
   */
  readonly head_worker_port_min?: number;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 40099
   */
  readonly head_worker_port_max?: number;
  /**
   * Has no effect. A change restarts nothing.
   * @default true
   */
  readonly kill_orphaned_tunnels?: boolean;
  /**
   * Run once on the tunnelled host. A change runs them again.
   * @default muster sets up sshd
   */
  readonly pre_tunnel_commands?: readonly Input<string>[];
  /**
   * Has no effect. A change restarts nothing.
   * @default none
   */
  readonly tunnel_ip?: Input<string>;
}

export interface NodeTypeSpec {
  /**
   * What its workers offer Ray, in whole numbers. `CPU`, `GPU`, `memory` and `object_store_memory` become Ray's own flags. A change restarts the type.
   * @default none
   */
  readonly resources?: Readonly<Record<string, number>>;
  /**
   * How many workers. A change starts or stops the difference, and restarts the run.
   * @default `max_workers`, `min_workers` or 1
   */
  readonly num_workers?: number;
  /**
   * Stands in for `num_workers`. A change starts or stops the difference, and restarts the run.
   * @default none
   */
  readonly max_workers?: number;
  /**
   * Stands in for `num_workers`. A change starts or stops the difference, and restarts the run.
   * @default none
   */
  readonly min_workers?: number;
  /**
   * The hosts that they may run on. `localhost`, or this machine's name or address, needs no sshd. A change moves only the workers whose host has left the list.
   * @default none
   */
  readonly compatible_ips?: readonly Input<string>[];
  /**
   * Enter the environment: at bring-up, at teardown, and ahead of builds and ranks. A change restarts the type and the run.
   * @default none
   */
  readonly worker_env_commands?: readonly Input<string>[];
  /**
   * Run once at bring-up. A change restarts the type and the run.
   * @default none
   */
  readonly worker_setup_commands?: readonly Input<string>[];
  /**
   * Replaces the top-level block whole. A change restarts the type and the run.
   * @default the top-level one
   */
  readonly docker?: TypeDockerSpec;
  /**
   * Each worker goes to the host with the fewest workers: of any type (`cluster`) or of this one (`worker`). A change restarts nothing.
   * @default cluster
   */
  readonly balance_level?: "cluster" | "worker";
  /**
   * `all`, `auto`, `[0, 2]`, `{gpu: 2}`, `{gpu: 2, model: A100, memory: 40GiB}` or `{cpu: 4}`. Each device carries a rank. A change restarts the run.
   * @default no ranks
   */
  readonly local_devices?:
    | "all"
    | "auto"
    | readonly number[]
    | { readonly gpu: number; readonly model?: Input<string>; readonly memory?: number | Input<string> }
    | { readonly cpu: number };
  /**
   * The interface for NCCL and gloo. A change restarts the run.
   * @default the route to rank 0
   */
  readonly nccl_socket_ifname?: Input<string>;
  /**
   * The root of muster's folder on the host. It may have the host's variables. muster touches nothing else in it. A change restarts the run and its containers.
   * @default `~`
   */
  readonly path?: Input<string>;
  /**
   * Checked on the host and never copied. Ranks get it as `MUSTER_DATA_PATH`. A change restarts the run and its containers.
   * @default none
   */
  readonly data_path?: Input<string>;
  /**
   * Variables for builds and ranks. They win over the top-level ones. A change restarts the run.
   * @default none
   */
  readonly env?: Readonly<Record<string, Input<string>>>;
}

export interface TypeDockerSpec {
  /**
   * It needs bash, coreutils, grep and `setsid`. A change restarts the workers in it and the run.
   * @default none
   */
  readonly image?: Input<string>;
  /**
   * The worker's index is added. Two of one name on a host are refused. A change restarts the workers in it and the run.
   * @default chia_container
   */
  readonly container_name?: Input<string>;
  /**
   * An image that the host lacks is pulled in any case. A change restarts nothing.
   * @default true
   */
  readonly pull_before_run?: boolean;
  /**
   * In seconds. A change restarts nothing.
   * @default 600
   */
  readonly pull_timeout?: number;
  /**
   * For `docker run`, after `--net=host --shm-size=8g`. The host's shell evaluates them. A change restarts the workers in it and the run.
   * @default none
   */
  readonly run_options?: readonly Input<string>[];
  /**
   * Run in a new container, before the worker's other commands. A change restarts the workers in it and the run.
   * @default none
   */
  readonly run_setup_commands?: readonly Input<string>[];
}

export interface DockerSpec {
  /**
   * It needs bash, coreutils, grep and `setsid`. A change restarts the workers in it and the run.
   * @default none
   */
  readonly image?: Input<string>;
  /**
   * The worker's index is added. Two of one name on a host are refused. A change restarts the workers in it and the run.
   * @default chia_container
   */
  readonly container_name?: Input<string>;
  /**
   * An image that the host lacks is pulled in any case. A change restarts nothing.
   * @default true
   */
  readonly pull_before_run?: boolean;
  /**
   * In seconds. A change restarts nothing.
   * @default 600
   */
  readonly pull_timeout?: number;
  /**
   * For `docker run`, after `--net=host --shm-size=8g`. The host's shell evaluates them. A change restarts the workers in it and the run.
   * @default none
   */
  readonly run_options?: readonly Input<string>[];
  /**
   * Run in a new container, before the worker's other commands. A change restarts the workers in it and the run.
   * @default none
   */
  readonly run_setup_commands?: readonly Input<string>[];
  /**
   * In a Ray file only. A change restarts the head and its workers.
   * @default `image`
   */
  readonly head_image?: Input<string>;
  /**
   * In a Ray file only. A change restarts the workers.
   * @default `image`
   */
  readonly worker_image?: Input<string>;
  /**
   * In a Ray file only. Do not use NVIDIA's runtime. A change restarts every node.
   * @default false
   */
  readonly disable_automatic_runtime_detection?: boolean;
  /**
   * In a Ray file only. Use Podman in place of Docker. A change restarts every node.
   * @default false
   */
  readonly use_podman?: boolean;
  /**
   * In a Ray file only. Added to `run_options`. A change restarts the head and its workers.
   * @default none
   */
  readonly head_run_options?: readonly Input<string>[];
  /**
   * In a Ray file only. Added to `run_options`. A change restarts the workers.
   * @default none
   */
  readonly worker_run_options?: readonly Input<string>[];
}

export interface AwsSpec {
  /**
   * Any other key here is the name of a type. A change replaces the VMs.
   * @default us-west-2
   */
  readonly region?: Input<string>;
  /**
   * IPv4 addresses and ranges that may reach sshd. A change restarts nothing.
   * @default those of this machine and the hub
   */
  readonly ssh_allow?: readonly Input<string>[];
  readonly [type: string]: AwsTypeSpec | Input<string> | readonly Input<string>[] | undefined;
}

export interface AwsTypeSpec {
  /**
   * On AWS, the key pair. A change replaces the VMs.
   * @default none; it is required
   */
  readonly KeyName: Input<string>;
  /**
   * On AWS. One, or a list to try in order. A change replaces a VM whose choice has gone.
   * @default none; it is required
   */
  readonly InstanceType: Input<string> | readonly Input<string>[];
  /**
   * `preferred` falls back to on-demand. A change replaces a VM whose choice has gone.
   * @default false
   */
  readonly spot?: boolean | "preferred";
  /**
   * On AWS. A change replaces the VMs.
   * @default Ubuntu 24.04 for the region and architecture
   */
  readonly ImageId?: Input<string>;
  /**
   * How many. A change rents or ends the difference.
   * @default none; it is required
   */
  readonly count: number;
  /**
   * OS Login needs it. A change restarts nothing.
   * @default `auth`'s, else `ubuntu` on AWS's default image
   */
  readonly ssh_user?: Input<string>;
  /**
   * The key's file. A change restarts nothing.
   * @default `auth`'s
   */
  readonly ssh_private_key?: Input<string>;
  /**
   * Install neither Docker nor conda. A change restarts nothing.
   * @default false
   */
  readonly skip_default_setup?: boolean;
  /**
   * Run once on each VM. A change runs them again and restarts nothing.
   * @default none
   */
  readonly setup_commands?: readonly Input<string>[];
  /**
   * Seconds for the default setup and `setup_commands`. A change restarts nothing.
   * @default 1800
   */
  readonly setup_timeout?: number;
  /**
   * Seconds to wait for sshd. A change restarts nothing.
   * @default 120, or 1500 for bare metal
   */
  readonly ssh_timeout?: number;
  /**
   * Such as `12h`. The VM then ends by itself. A change replaces the VMs.
   * @default none
   */
  readonly max_lifetime?: Input<string>;
  /**
   * Rent these only once a run has waited this long in [its other places](places.md). A change restarts nothing.
   * @default they are rented at once
   */
  readonly after?: number | Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly SubnetId?: Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly PrivateIpAddress?: Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly Ipv6AddressCount?: number;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly BlockDeviceMappings?: readonly {
    readonly DeviceName: Input<string>;
    readonly VirtualName?: Input<string>;
    readonly NoDevice?: Input<string>;
    readonly Ebs?: {
      readonly DeleteOnTermination?: boolean;
      readonly Encrypted?: boolean;
      readonly Iops?: number;
      readonly KmsKeyId?: Input<string>;
      readonly SnapshotId?: Input<string>;
      readonly Throughput?: number;
      readonly VolumeSize?: number;
      readonly VolumeType?: Input<string>;
    };
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly CapacityReservationSpecification?: {
    readonly CapacityReservationPreference?: Input<string>;
    readonly CapacityReservationTarget?: {
      readonly CapacityReservationId?: Input<string>;
      readonly CapacityReservationResourceGroupArn?: Input<string>;
    };
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly CpuOptions?: {
    readonly AmdSevSnp?: Input<string>;
    readonly CoreCount?: number;
    readonly ThreadsPerCore?: number;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly CreditSpecification?: { readonly CpuCredits: Input<string> };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly DisableApiStop?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly DisableApiTermination?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly EbsOptimized?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly EnablePrimaryIpv6?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly EnclaveOptions?: { readonly Enabled?: boolean };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly HibernationOptions?: { readonly Configured?: boolean };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly IamInstanceProfile?: { readonly Arn?: Input<string>; readonly Name?: Input<string> };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly InstanceInitiatedShutdownBehavior?: "stop" | "terminate";
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly InstanceMarketOptions?: {
    readonly MarketType: "spot" | "capacity-block";
    readonly SpotOptions?: {
      readonly InstanceInterruptionBehavior?: "terminate" | "stop" | "hibernate";
      readonly MaxPrice?: Input<string>;
      readonly SpotInstanceType?: "one-time" | "persistent";
      readonly ValidUntil?: Input<string>;
    };
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly LaunchTemplate?: {
    readonly LaunchTemplateId?: Input<string>;
    readonly LaunchTemplateName?: Input<string>;
    readonly Version?: Input<string>;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly MaintenanceOptions?: { readonly AutoRecovery?: Input<string> };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly MetadataOptions?: {
    readonly HttpEndpoint?: "enabled" | "disabled";
    readonly HttpProtocolIpv6?: "enabled" | "disabled";
    readonly HttpPutResponseHopLimit?: number;
    readonly HttpTokens?: "required";
    readonly InstanceMetadataTags?: "enabled" | "disabled";
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly Monitoring?: { readonly Enabled?: boolean };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly NetworkInterfaces?: readonly {
    readonly SubnetId?: Input<string>;
    readonly PrivateIpAddress?: Input<string>;
    readonly Ipv6AddressCount?: number;
    readonly DeviceIndex?: "0";
    readonly AssociatePublicIpAddress?: boolean;
    readonly DeleteOnTermination?: "true" | "True";
    readonly Groups?: readonly Input<string>[];
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly Placement?: {
    readonly AvailabilityZone?: Input<string>;
    readonly GroupId?: Input<string>;
    readonly GroupName?: Input<string>;
    readonly HostId?: Input<string>;
    readonly HostResourceGroupArn?: Input<string>;
    readonly PartitionNumber?: number;
    readonly Tenancy?: Input<string>;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly PrivateDnsNameOptions?: {
    readonly EnableResourceNameDnsARecord?: boolean;
    readonly EnableResourceNameDnsAAAARecord?: boolean;
    readonly HostnameType?: Input<string>;
  };
  /**
   * On AWS. Added to muster's own. A change restarts nothing.
   * @default none
   */
  readonly SecurityGroupIds?: readonly Input<string>[];
  /**
   * On AWS. Added to muster's own. A change restarts nothing.
   * @default none
   */
  readonly TagSpecifications?: readonly {
    readonly ResourceType: "instance" | "volume";
    readonly Tags: readonly { readonly Key: Input<string>; readonly Value?: Input<string> }[];
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly UserData?: Input<string>;
}

export interface GcpSpec {
  /**
   * Any other key here is the name of a type. A change replaces the VMs.
   * @default none; it is required
   */
  readonly project: Input<string>;
  /**
   * One, or a list, for the types that name none. A change replaces a VM whose zone has gone.
   * @default us-central1-a
   */
  readonly zone?: Input<string> | readonly Input<string>[];
  /**
   * The VPC. A change replaces the VMs.
   * @default default
   */
  readonly network?: Input<string>;
  /**
   * A subnetwork of it. A change replaces the VMs.
   * @default the cloud's
   */
  readonly subnetwork?: Input<string>;
  /**
   * IPv4 addresses and ranges that may reach sshd. A change restarts nothing.
   * @default those of this machine and the hub
   */
  readonly ssh_allow?: readonly Input<string>[];
  readonly [type: string]: GcpTypeSpec | Input<string> | readonly Input<string>[] | undefined;
}

export interface GcpTypeSpec {
  /**
   * On GCP. One, or a list to try in order. A change replaces a VM whose choice has gone.
   * @default none; it is required
   */
  readonly machine_type: Input<string> | readonly Input<string>[];
  /**
   * How many. A change rents or ends the difference.
   * @default none; it is required
   */
  readonly count: number;
  /**
   * OS Login needs it. A change restarts nothing.
   * @default `auth`'s, else `ubuntu` on AWS's default image
   */
  readonly ssh_user?: Input<string>;
  /**
   * The key's file. A change restarts nothing.
   * @default `auth`'s
   */
  readonly ssh_private_key?: Input<string>;
  /**
   * Install neither Docker nor conda. A change restarts nothing.
   * @default false
   */
  readonly skip_default_setup?: boolean;
  /**
   * Run once on each VM. A change runs them again and restarts nothing.
   * @default none
   */
  readonly setup_commands?: readonly Input<string>[];
  /**
   * Seconds for the default setup and `setup_commands`. A change restarts nothing.
   * @default 1800
   */
  readonly setup_timeout?: number;
  /**
   * Seconds to wait for sshd. A change restarts nothing.
   * @default 120, or 1500 for bare metal
   */
  readonly ssh_timeout?: number;
  /**
   * Such as `12h`. The VM then ends by itself. A change replaces the VMs.
   * @default none
   */
  readonly max_lifetime?: Input<string>;
  /**
   * Rent these only once a run has waited this long in [its other places](places.md). A change restarts nothing.
   * @default they are rented at once
   */
  readonly after?: number | Input<string>;
  /**
   * On GCP. A change replaces the VMs.
   * @default Ubuntu 24.04 for the architecture
   */
  readonly image?: Input<string>;
  /**
   * On GCP. One, or a list to try in order. A change replaces a VM whose choice has gone.
   * @default the section's
   */
  readonly zone?: Input<string> | readonly Input<string>[];
  /**
   * On GCP, of the boot disk. A change replaces the VMs.
   * @default 100 for a distribution's image, else the image's
   */
  readonly disk_size_gb?: number;
  /**
   * `preferred` falls back to on-demand. A change replaces a VM whose choice has gone.
   * @default false
   */
  readonly spot?: boolean | "preferred";
  /**
   * On GCP, without OS Login. A change restarts nothing.
   * @default the private key's `.pub`, else your usual one
   */
  readonly ssh_public_key?: Input<string>;
  /**
   * On GCP. A change restarts nothing.
   * @default false
   */
  readonly use_os_login?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly advanced_machine_features?: {
    readonly enable_nested_virtualization?: boolean;
    readonly enable_uefi_networking?: boolean;
    readonly performance_monitoring_unit?: Input<string>;
    readonly threads_per_core?: number;
    readonly turbo_mode?: Input<string>;
    readonly visible_core_count?: number;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly can_ip_forward?: boolean;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly confidential_instance_config?: {
    readonly confidential_instance_type?: Input<string>;
    readonly enable_confidential_compute?: boolean;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly description?: Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly disks?: readonly {
    readonly boot?: boolean;
    readonly auto_delete?: boolean;
    readonly device_name?: Input<string>;
    readonly interface?: "SCSI" | "NVME";
    readonly mode?: "READ_WRITE" | "READ_ONLY";
    readonly source?: Input<string>;
    readonly type?: "PERSISTENT" | "SCRATCH";
    readonly initialize_params?: {
      readonly disk_size_gb?: number;
      readonly disk_type?: Input<string>;
      readonly labels?: Readonly<Record<string, Input<string>>>;
      readonly provisioned_iops?: number;
      readonly provisioned_throughput?: number;
      readonly source_image?: Input<string>;
      readonly source_snapshot?: Input<string>;
    };
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly display_device?: { readonly enable_display?: boolean };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly guest_accelerators?: readonly {
    readonly accelerator_type: Input<string>;
    readonly accelerator_count: number;
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly hostname?: Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly key_revocation_action_type?: Input<string>;
  /**
   * On GCP. Added to muster's own. A change restarts nothing.
   * @default none
   */
  readonly labels?: Readonly<Record<string, Input<string>>>;
  /**
   * On GCP. A change restarts nothing.
   * @default none
   */
  readonly metadata?: { readonly items: readonly { readonly key: Input<string>; readonly value: Input<string> }[] };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly min_cpu_platform?: Input<string>;
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly network_interfaces?: readonly {
    readonly network?: Input<string>;
    readonly subnetwork?: Input<string>;
    readonly network_i_p?: Input<string>;
    readonly nic_type?: Input<string>;
    readonly queue_count?: number;
    readonly stack_type?: Input<string>;
    readonly access_configs?: readonly {
      readonly name?: Input<string>;
      readonly type?: "ONE_TO_ONE_NAT";
      readonly nat_i_p?: Input<string>;
      readonly network_tier?: "PREMIUM" | "STANDARD";
    }[];
  }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly network_performance_config?: { readonly total_egress_bandwidth_tier: Input<string> };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly params?: { readonly resource_manager_tags?: Readonly<Record<string, Input<string>>> };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly reservation_affinity?: {
    readonly consume_reservation_type: "ANY_RESERVATION" | "SPECIFIC_RESERVATION" | "NO_RESERVATION";
    readonly key?: Input<string>;
    readonly values?: readonly Input<string>[];
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly resource_policies?: readonly Input<string>[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly scheduling?: {
    readonly automatic_restart?: boolean;
    readonly availability_domain?: number;
    readonly host_error_timeout_seconds?: number;
    readonly instance_termination_action?: "DELETE" | "STOP";
    readonly local_ssd_recovery_timeout?: { readonly seconds: number };
    readonly max_run_duration?: { readonly seconds: number };
    readonly min_node_cpus?: number;
    readonly node_affinities?: readonly {
      readonly key: Input<string>;
      readonly operator: "IN" | "NOT_IN";
      readonly values?: readonly Input<string>[];
    }[];
    readonly on_host_maintenance?: "MIGRATE" | "TERMINATE";
    readonly preemptible?: boolean;
    readonly provisioning_model?: "STANDARD" | "SPOT" | "FLEX_START" | "RESERVATION_BOUND";
    readonly termination_time?: Input<string>;
  };
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly service_accounts?: readonly { readonly email?: Input<string>; readonly scopes?: readonly Input<string>[] }[];
  /**
   * As in the cloud's API. A change replaces the VMs.
   * @default the cloud's
   */
  readonly shielded_instance_config?: {
    readonly enable_integrity_monitoring?: boolean;
    readonly enable_secure_boot?: boolean;
    readonly enable_vtpm?: boolean;
  };
  /**
   * On GCP. Added to muster's own. A change restarts nothing.
   * @default none
   */
  readonly tags?: { readonly items?: readonly Input<string>[] };
}

export interface TunnelSpec {
  /**
   * Forwarded ports or a routed network. A change restarts the tunnelled workers.
   * @default `ports`, unless only `routed` can work
   */
  readonly mode?: "ports" | "routed";
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16379
   */
  readonly gcs_tunnel_port?: Input<number>;
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16800
   */
  readonly ray_node_manager_port?: Input<number>;
  /**
   * Each further worker on a host adds 100. A change restarts the tunnelled workers.
   * @default 16801
   */
  readonly ray_object_manager_port?: Input<number>;
  /**
   * Each further worker on a host adds 1000. A change restarts the tunnelled workers.
   * @default 30000
   */
  readonly ray_worker_port_min?: number;
  /**
   * Each further worker on a host adds 1000. A change restarts the tunnelled workers.
   * @default 30024
   */
  readonly ray_worker_port_max?: number;
  /**
   * Each further worker in the cluster adds 100. A change restarts the tunnelled workers.
   * @default 18000
   */
  readonly tool_port_min?: number;
  /**
   * Each further worker in the cluster adds 100. A change restarts the tunnelled workers.
   * @default 18010
   */
  readonly tool_port_max?: number;
  /**
   * Forwarded to the head. A change renews the tunnels.
   * @default 8000
   */
  readonly head_tool_port_min?: number;
  /**
   * Forwarded to the head. A change renews the tunnels.
   * @default 8010
   */
  readonly head_tool_port_max?: number;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 29800
   */
  readonly head_node_manager_port?: Input<number>;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 29801
   */
  readonly head_object_manager_port?: Input<number>;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 40000
   */
  readonly head_worker_port_min?: number;
  /**
   * Pinned on the head. A change restarts the head and its workers.
   * @default 40099
   */
  readonly head_worker_port_max?: number;
  /**
   * Has no effect. A change restarts nothing.
   * @default true
   */
  readonly kill_orphaned_tunnels?: boolean;
  /**
   * Run once on the tunnelled host. A change runs them again.
   * @default muster sets up sshd
   */
  readonly pre_tunnel_commands?: readonly Input<string>[];
}

export interface TopologySpec {
  /**
   * The machine that publishes. It holds no rank. A change restarts what its keys say.
   * @default none; it is required
   */
  readonly controller: ControllerSpec;
  /**
   * In rank order. Each `host` appears once. A change restarts the run.
   * @default none; it is required
   */
  readonly workers: readonly ListedWorkerSpec[];
  /**
   * Variables for every worker. A change restarts the run.
   * @default none
   */
  readonly env?: Readonly<Record<string, Input<string>>>;
  /**
   * Passed on to floDl. A change restarts the run.
   * @default none
   */
  readonly gpu_ram_share?: number;
}

export interface ControllerSpec {
  /**
   * Where joiners dial. A change restarts the run.
   * @default none; it is required
   */
  readonly host: Input<string>;
  /**
   * Where joiners dial. A change restarts the run.
   * @default 1337
   */
  readonly port?: Input<number>;
  /**
   * With `arch`, gives the trial build its libtorch. A change restarts nothing.
   * @default none; it is required
   */
  readonly path: Input<string>;
  /**
   * Has no effect. A change restarts nothing.
   * @default none
   */
  readonly docker?: Input<string>;
  /**
   * As a worker's. A change restarts nothing.
   * @default none
   */
  readonly arch?: Input<string>;
  /**
   * Only exported. A change restarts nothing.
   * @default none
   */
  readonly data_path?: Input<string>;
  /**
   * The window for a standing fleet. A change restarts the run.
   * @default only listed workers
   */
  readonly join?: JoinSpec;
}

export interface JoinSpec {
  /**
   * The quorum. `discovery` needs it. A change restarts the run.
   * @default the listed ranks
   */
  readonly min_rank_start?: number;
  /**
   * From these seconds on, close as soon as there is a quorum. A change restarts the run.
   * @default 300
   */
  readonly join_timeout?: number;
  /**
   * Close at once on reaching it. A change restarts the run.
   * @default none
   */
  readonly target_ranks?: number;
  /**
   * Fail after these seconds. The next `up` opens the window again. A change restarts the run.
   * @default 600
   */
  readonly max_join_timeout?: number;
  /**
   * Has no effect. A change restarts the run.
   * @default false
   */
  readonly open_admission?: boolean;
  /**
   * Admit joiners. A change restarts the run.
   * @default false
   */
  readonly discovery?: boolean;
  /**
   * 32 hex digits. Give one to keep it across stacks. A change restarts the listener.
   * @default made for the stack
   */
  readonly token?: Input<string>;
  /**
   * Listen on loopback, for joiners that come through an `ssh -L` of their own. A change restarts the run.
   * @default false
   */
  readonly tunnel_only?: boolean;
  /**
   * `manual` closes only on `muster start`, and `hybrid` either way. A change restarts the run.
   * @default auto
   */
  readonly start?: "auto" | "manual" | "hybrid";
}

export interface ListedWorkerSpec {
  /**
   * Its name. A change restarts the run.
   * @default none; it is required
   */
  readonly host: Input<string>;
  /**
   * Must stay empty. They follow from `local_devices`. A change is refused.
   * @default none
   */
  readonly ranks?: readonly number[];
  /**
   * `all`, `auto`, `[0, 2]`, `{gpu: 2}`, `{gpu: 2, model: A100, memory: 40GiB}` or `{cpu: 4}`. Each device carries a rank. A change restarts the run.
   * @default none; it is required
   */
  readonly local_devices:
    | "all"
    | "auto"
    | readonly number[]
    | { readonly gpu: number; readonly model?: Input<string>; readonly memory?: number | Input<string> }
    | { readonly cpu: number };
  /**
   * The interface for NCCL and gloo. It may be `""` only when there is one worker. A change restarts the run.
   * @default none; it is required
   */
  readonly nccl_socket_ifname: Input<string>;
  /**
   * The root of muster's folder on the host. It may have the host's variables. muster touches nothing else in it. A change restarts the run and its containers.
   * @default none; it is required
   */
  readonly path: Input<string>;
  /**
   * Wins over `auth`. A change restarts nothing while it leads to the same folder.
   * @default `auth`
   */
  readonly ssh?: SshSpec;
  /**
   * Reach it through a tunnel. A change restarts the run.
   * @default false
   */
  readonly tunnel?: boolean;
  /**
   * Chooses the GPU vendor on a host that has both. If `<path>/libtorch/<arch>` exists, builds and ranks get it as `LIBTORCH_PATH` and on `LD_LIBRARY_PATH`. `FDL_GPU_FEATURE` is `cuda`, `rocm` or empty. A change restarts the run.
   * @default none
   */
  readonly arch?: Input<string>;
  /**
   * Checked on the host and never copied. Ranks get it as `MUSTER_DATA_PATH`. A change restarts the run and its containers.
   * @default none
   */
  readonly data_path?: Input<string>;
  /**
   * Wins over the cluster's. A change restarts the run.
   * @default none
   */
  readonly gpu_ram_share?: number;
  /**
   * Only exported. A change restarts nothing.
   * @default none
   */
  readonly docker?: Input<string>;
  /**
   * Wins over the cluster's. A change restarts the run.
   * @default none
   */
  readonly env?: Readonly<Record<string, Input<string>>>;
}

export interface SshSpec {
  /**
   * What ssh dials. A change restarts nothing while it leads to the same folder.
   * @default the worker's `host`
   */
  readonly target?: Input<string>;
  /**
   * The port of sshd. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly port?: Input<number>;
  /**
   * The user to log in as. A change restarts nothing while it leads to the same folder.
   * @default your ssh config's
   */
  readonly user?: Input<string>;
  /**
   * The key's file. A change restarts nothing.
   * @default your ssh config's
   */
  readonly identity_file?: Input<string>;
  /**
   * Each is one `-o` for ssh. A change restarts nothing while it leads to the same folder.
   * @default none
   */
  readonly options?: readonly Input<string>[];
}

export interface SlurmTypeSpec {
  /**
   * The login node, as ssh knows it, or `localhost` on the cluster itself. A change restarts the run.
   * @default none; it is required
   */
  readonly login: Input<string>;
  /**
   * How many nodes. They are `"@TYPE:0"` and so on. A change restarts the run.
   * @default 1
   */
  readonly count?: number;
  /**
   * For each node. A change restarts the run.
   * @default 0
   */
  readonly gpus?: number;
  /**
   * For each node. A change restarts the run.
   * @default the GPUs' share of the node, or one for each rank
   */
  readonly cpus?: number;
  /**
   * For each node, such as `64G`. A bare number is in MiB. A change restarts the run.
   * @default the GPUs' share of the node
   */
  readonly memory?: number | Input<string>;
  /**
   * The partition. A change restarts the run.
   * @default the site's
   */
  readonly partition?: Input<string>;
  /**
   * The account that is charged. A change restarts the run.
   * @default the site's
   */
  readonly account?: Input<string>;
  /**
   * The time limit, such as `4h` or `4:00:00`. A bare number is in minutes. A change restarts the run.
   * @default the partition's
   */
  readonly time?: Input<string>;
  /**
   * Any other options of sbatch, as words. A change restarts the run.
   * @default none
   */
  readonly sbatch?: readonly Input<string>[];
  /**
   * Loaded for the build and for the ranks. A change restarts the run.
   * @default none
   */
  readonly modules?: readonly Input<string>[];
  /**
   * A folder that the login node and the compute nodes can write to. A change restarts the run.
   * @default `$SCRATCH`, or else the home folder
   */
  readonly path?: Input<string>;
  /**
   * How long the nodes are kept after the run for the next one. A change restarts nothing.
   * @default 0
   */
  readonly hold?: number | Input<string>;
}

export interface PublishSpec {
  /**
   * A folder relative to the file, `file:///folder`, `rsync://[user@]host[:port]:/folder`, or `git+https://`, `git+ssh://` or `git+file://` with `#ref`. A change restarts the run if its contents differ.
   * @default none; it is required
   */
  readonly source: Input<string>;
  /**
   * The project's folder inside the source. A change restarts the run.
   * @default the root
   */
  readonly cwd?: Input<string>;
  /**
   * A command for `sh`. It runs once as a trial, then on each worker. `false` skips the trial. A change restarts the run.
   * @default `cargo build --release` where there is a `Cargo.toml`
   */
  readonly build?: false | Input<string>;
  /**
   * Where the trial build runs. `worker` is the first worker, for code that this machine cannot build. A change restarts the run.
   * @default controller; with `python`, worker
   */
  readonly build_on?: "controller" | "worker";
  /**
   * The file that each rank runs, relative to `cwd`. After an interpreter that ends in `-m`, a module. Give this or `command`. A change restarts the run.
   * @default none
   */
  readonly bin?: Input<string>;
  /**
   * A line for bash, in place of `bin`. A change restarts the run.
   * @default none
   */
  readonly command?: Input<string>;
  /**
   * The arguments that follow either. A change restarts the run.
   * @default none
   */
  readonly args?: readonly Input<string>[];
  /**
   * `true` makes on each worker the environment that the source declares. A mapping may give its `version`, `requirements`, `extras` and `groups`. A change restarts the run.
   * @default the host's own Python
   */
  readonly python?:
    | boolean
    | {
        readonly version?: Input<string>;
        readonly requirements?: Input<string>;
        readonly extras?: readonly Input<string>[];
        readonly groups?: readonly Input<string>[];
      };
  /**
   * A folder in which `tree` links to the published tree. A change restarts the run.
   * @default none
   */
  readonly to?: Input<string>;
  /**
   * The ssh key for an rsync or git source. A change restarts nothing.
   * @default your ssh config's
   */
  readonly identity?: Input<string>;
}

export interface RunSpec {
  /**
   * A program such as `python`, or a list such as `[uv, run, python]`. A change restarts the run.
   * @default `bin` is executed
   */
  readonly interpreter?: Input<string> | readonly Input<string>[];
  /**
   * `flodl` starts a floDl binary as its launcher and agents. `ray` runs the command once, as a driver on the head. A change restarts the run.
   * @default ranks
   */
  readonly launcher?: "ranks" | "flodl" | "ray";
  /**
   * With `worker`, the command runs once on each worker and starts the ranks itself. With `run`, it is one plain process. A change restarts the run.
   * @default rank
   */
  readonly per?: "rank" | "worker" | "run";
  /**
   * The runs whose outputs this one starts with, by number or name. A change restarts the run.
   * @default none
   */
  readonly from?: readonly Input<string>[];
  /**
   * A hook on the controller, for when the run starts after a wait, recovers or ends. A change restarts nothing.
   * @default none
   */
  readonly notify?: Input<string>;
  /**
   * `up` stays until the run ends, and fails if a rank does. A change restarts nothing.
   * @default false
   */
  readonly wait?: boolean;
  /**
   * `keep` lets a running job finish. The first `up` after that starts the new one. A change restarts nothing.
   * @default restart
   */
  readonly on_change?: "restart" | "keep";
  /**
   * How often all ranks start again after a failure. A change restarts the run.
   * @default 0
   */
  readonly max_restarts?: number;
  /**
   * How long a host may be silent before it counts as lost. A change restarts nothing.
   * @default 10m
   */
  readonly unreachable_timeout?: number | Input<string>;
  /**
   * A folder, from the working folder, that the workers share and that is whole at each start. Or `{path, every, shared}`. A change restarts the run.
   * @default none
   */
  readonly checkpoint?: Input<string> | CheckpointSpec;
  /**
   * `recover` moves a lost host's workers to a spare, and goes on. A change restarts nothing.
   * @default fail
   */
  readonly on_lost_host?: "fail" | "recover";
  /**
   * A recovery may go on with this few ranks. A change restarts nothing.
   * @default all of them
   */
  readonly min_ranks?: number;
  /**
   * An attempt fails once no rank has printed or written a checkpoint for this long. A change restarts the run if it is added or removed.
   * @default none
   */
  readonly stall_timeout?: number | Input<string>;
  /**
   * How long ranks have from TERM to KILL, at most 1h. A change restarts nothing.
   * @default 10s
   */
  readonly stop_timeout?: number | Input<string>;
  /**
   * Wait for the GPUs in place of being refused. A change restarts nothing.
   * @default false
   */
  readonly queue?: boolean;
  /**
   * `down` takes the stack down once the run has ended and its results are safe. A change restarts nothing.
   * @default keep
   */
  readonly on_end?: "keep" | "down";
  /**
   * Take GPUs that another stack holds. A change restarts nothing.
   * @default false
   */
  readonly share_devices?: boolean;
  /**
   * Paths or patterns to copy back from the workers. `[]` keeps only the logs. A change restarts nothing.
   * @default all that the ranks wrote
   */
  readonly collect?: readonly Input<string>[];
  /**
   * How much is copied from each owned worker when `collect` is not set. The host keeps the rest. A change restarts nothing.
   * @default 10GiB
   */
  readonly collect_limit?: number | Input<string>;
  /**
   * Where results go, relative to the file. Each stack has a folder in it. A change restarts nothing.
   * @default muster's data folder
   */
  readonly results?: Input<string>;
}

export interface CheckpointSpec {
  /**
   * The folder. Ranks get it as `MUSTER_CHECKPOINT_DIR`. A change restarts the run.
   * @default none; it is required
   */
  readonly path: Input<string>;
  /**
   * How often it is copied to the controller. A change restarts nothing.
   * @default 5m
   */
  readonly every?: number | Input<string>;
  /**
   * `true` refuses hosts that can neither share nor mount the folder. `false` gives each worker a copy. A change restarts the run.
   * @default auto
   */
  readonly shared?: "auto" | boolean;
}

export interface ProviderSpec {
  /**
   * The head's host. A change restarts the head and its workers.
   * @default no head
   */
  readonly head_ip?: Input<string>;
  /**
   * `local`, in a Ray file. A change restarts nothing.
   * @default none
   */
  readonly type?: Input<string>;
  /**
   * In a Ray file only. Where the head is dialled. The workers are then reached through it. A change restarts nothing.
   * @default none
   */
  readonly external_head_ip?: Input<string>;
  /**
   * In a Ray file only. Each host but the head gets one worker. A change starts or stops the difference.
   * @default none
   */
  readonly worker_ips?: readonly Input<string>[];
}

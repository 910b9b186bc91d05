# What each key of the file means. `npm run generate` joins this with the zod schemas.
# A key has its meaning, its default, and what a change of it does. `at` names a type for each place of the group.
- title: Top level
  at: { "": ClusterSpec }
  keys:
    cluster_name: [A label for the file's readers. It is the stack that has a name, default, restarts nothing]
    available_node_types: [Kinds of worker by name, none, starts and stops only the workers that differ]
    cluster: [floDl's topology. It may stand beside node types, none, restarts what its keys say]
    auth: [How ssh logs in, your ssh config, restarts nothing]
    env: ["Variables for builds and ranks", none, restarts the run]
    publish: [The code to run, nothing is run, restarts the run]
    run: [How the ranks are run, see its keys, restarts what its keys say]
    sweep: [The grid for `muster sweep`, none, restarts nothing]
    provider: [Where Ray's head is, no head, restarts what its keys say]
    docker: [The workers' container, no container, restarts the workers in it]
    initialization_commands:
      - First, on each node's host, each in a session of its own. What they leave running ends when the host leaves the
        stack
      - none
      - restarts every node
    file_mounts:
      - "`{path on the host: path here}`, synced with `rsync -az`. Parents are created and nothing is deleted. A
        trailing `/` sends a folder's contents"
      - none
      - syncs and restarts nothing
    rsync_exclude: [Patterns that mounts leave out, none, restarts nothing]
    rsync_filter:
      ["Names of files, such as `.gitignore`, that list more such patterns in each folder", none, restarts nothing]
    setup_commands: [Run once on every node at bring-up, none, restarts every node and the run]
    head_env_commands: [Enter the head's environment at bring-up and teardown, none, restarts the head and its workers]
    head_setup_commands: [Run once on the head at bring-up, none, restarts the head and its workers]
    head_start_ray_commands: [Start Ray's head, "none; in a Ray file, Ray's", restarts the head and its workers]
    worker_start_ray_commands:
      [Start Ray on each worker. They have `RAY_HEAD_IP`, "none; in a Ray file, Ray's", restarts the workers]
    head_teardown_commands:
      - Run before the head's Ray is stopped. If one fails, the rest are skipped and Ray is stopped all the same
      - none
      - restarts nothing
    worker_setup_commands: [In a Ray file only. Run once on each worker at bring-up, none, restarts the workers]
    min_workers:
      &rayCount [
        In a Ray file only. How many of `worker_ips` get a worker,
        all but the head,
        starts or stops the difference,
      ]
    max_workers: *rayCount
    auth_mode: ["`token` or `disabled`, as Ray's `RAY_AUTH_MODE`", "`token`", restarts Ray]
    scoped_teardown: [Has no effect. muster only ever stops its own Ray, "true", restarts nothing]
    aws_nodes: [VMs to rent from AWS, none, restarts the head when it first appears]
    slurm_nodes: [The nodes of a Slurm job. Its name stands in for a host's, none, restarts what its keys say]
    gcp_nodes: [VMs to rent from GCP, none, restarts the head when it first appears]
    tunnel_defaults: [For the VMs that have no `tunnel` of their own, see its keys, restarts the tunnelled workers]
    connection: ["CHIA's word for how VMs reach the head. muster always uses `tunnel`", tunnel, restarts nothing]
    aws_tunnel_defaults: [Another name for `tunnel_defaults`, see its keys, restarts the tunnelled workers]

- title: A node type
  at: { available_node_types.*: NodeTypeSpec }
  keys:
    num_workers:
      [
        How many workers,
        "`max_workers`, `min_workers` or 1",
        &count "starts or stops the difference, and restarts the run",
      ]
    max_workers: [Stands in for `num_workers`, none, *count]
    min_workers: [Stands in for `num_workers`, none, *count]
    compatible_ips:
      - The hosts that they may run on. `localhost`, or this machine's name or address, needs no sshd
      - none
      - moves only the workers whose host has left the list
    balance_level:
      - "Each worker goes to the host with the fewest workers: of any type (`cluster`) or of this one (`worker`)"
      - cluster
      - restarts nothing
    local_devices:
      &devices [
        "`all`, `auto`, `[0, 2]`, `{gpu: 2}`, `{gpu: 2, model: A100, memory: 40GiB}` or `{cpu: 4}`. Each device carries
        a rank",
        no ranks,
        restarts the run,
      ]
    env: [Variables for builds and ranks. They win over the top-level ones, none, restarts the run]
    nccl_socket_ifname: [The interface for NCCL and gloo, the route to rank 0, restarts the run]
    path:
      &path [
        The root of muster's folder on the host. It may have the host's variables. muster touches nothing else in it,
        "`~`",
        restarts the run and its containers,
      ]
    data_path:
      &data [
        Checked on the host and never copied. Ranks get it as `MUSTER_DATA_PATH`,
        none,
        restarts the run and its containers,
      ]
    resources:
      - What its workers offer Ray, in whole numbers. `CPU`, `GPU`, `memory` and `object_store_memory` become Ray's own
        flags
      - none
      - restarts the type
    worker_env_commands:
      [
        "Enter the environment: at bring-up, at teardown, and ahead of builds and ranks",
        none,
        &both restarts the type and the run,
      ]
    worker_setup_commands: [Run once at bring-up, none, *both]
    docker: [Replaces the top-level block whole, the top-level one, *both]

- title: "`publish`"
  at: { publish: PublishSpec }
  keys:
    source:
      - "A folder relative to the file, `file:///folder`, `rsync://[user@]host[:port]:/folder`, or `git+https://`,
        `git+ssh://` or `git+file://` with `#ref`"
      - none
      - restarts the run if its contents differ
    bin:
      - "The file that each rank runs, relative to `cwd`. After an interpreter that ends in `-m`, a module. Give this or
        `command`"
      - none
      - restarts the run
    command: ["A line for bash, in place of `bin`", none, restarts the run]
    args: [The arguments that follow either, none, restarts the run]
    python:
      - "`true` makes on each worker the environment that the source declares. A mapping may give its `version`,
        `requirements`, `extras` and `groups`"
      - the host's own Python
      - restarts the run
    cwd: [The project's folder inside the source, the root, restarts the run]
    build:
      - A command for `sh`. It runs once as a trial, then on each worker. `false` skips the trial
      - "`cargo build --release` where there is a `Cargo.toml`"
      - restarts the run
    build_on:
      [
        "Where the trial build runs. `worker` is the first worker, for code that this machine cannot build",
        "controller; with `python`, worker",
        restarts the run,
      ]
    identity: [The ssh key for an rsync or git source, your ssh config's, restarts nothing]
    to: [A folder in which `tree` links to the published tree, none, restarts the run]

- title: "`run`"
  at: { run: RunSpec }
  keys:
    interpreter:
      ["A program such as `python`, or a list such as `[uv, run, python]`", "`bin` is executed", restarts the run]
    wait: ["`up` stays until the run ends, and fails if a rank does", "false", restarts nothing]
    on_change:
      ["`keep` lets a running job finish. The first `up` after that starts the new one", restart, restarts nothing]
    max_restarts: [How often all ranks start again after a failure, "0", restarts the run]
    unreachable_timeout: [How long a host may be silent before it counts as lost, 10m, restarts nothing]
    checkpoint:
      - "A folder, from the working folder, that the workers share and that is whole at each start. Or `{path, every,
        shared}`"
      - none
      - restarts the run
    on_lost_host: ["`recover` moves a lost host's workers to a spare, and goes on", fail, restarts nothing]
    min_ranks: [A recovery may go on with this few ranks, all of them, restarts nothing]
    stall_timeout:
      - An attempt fails once no rank has printed or written a checkpoint for this long
      - none
      - restarts the run if it is added or removed
    stop_timeout: ["How long ranks have from TERM to KILL, at most 1h", 10s, restarts nothing]
    queue: [Wait for the GPUs in place of being refused, "false", restarts nothing]
    on_end: ["`down` takes the stack down once the run has ended and its results are safe", keep, restarts nothing]
    collect:
      [
        "Paths or patterns to copy back from the workers. `[]` keeps only the logs",
        all that the ranks wrote,
        restarts nothing,
      ]
    collect_limit:
      [
        "How much is copied from each owned worker when `collect` is not set. The host keeps the rest",
        10GiB,
        restarts nothing,
      ]
    results:
      ["Where results go, relative to the file. Each stack has a folder in it", muster's data folder, restarts nothing]
    share_devices: [Take GPUs that another stack holds, "false", restarts nothing]
    per:
      - "With `worker`, the command runs once on each worker and starts the ranks itself. With `run`, it is one plain
        process"
      - rank
      - restarts the run
    from: ["The runs whose outputs this one starts with, by number or name", none, restarts the run]
    notify: ["A hook on the controller, for when the run starts after a wait, recovers or ends", none, restarts nothing]
    launcher:
      - "`flodl` starts a floDl binary as its launcher and agents. `ray` runs the command once, as a driver on the head"
      - ranks
      - restarts the run

- title: "`run.checkpoint`"
  at: { run.checkpoint: CheckpointSpec }
  keys:
    path: ["The folder. Ranks get it as `MUSTER_CHECKPOINT_DIR`", required, restarts the run]
    every: [How often it is copied to the controller, 5m, restarts nothing]
    shared:
      - "`true` refuses hosts that can neither share nor mount the folder. `false` gives each worker a copy"
      - auto
      - restarts the run

- title: "`sweep`"
  at: { sweep: null }
  keys:
    grid: ["A list of values for each `${NAME}`. Every combination is a point", none, begins a new sweep]
    concurrency: [How many points may be up at once, "1", restarts nothing]
    metrics: [A JSON file of names and numbers that the ranks write. It is collected, none, begins a new sweep]

- title: "`auth`, and each host in `auth.overrides`"
  at: { auth: AuthSpec, auth.overrides.*: HostAuthSpec }
  keys:
    ssh_user: [The user to log in as, your ssh config's, &login restarts nothing while it leads to the same folder]
    ssh_private_key: [The key's file, your ssh config's, restarts nothing]
    ssh_port: [The port of sshd, your ssh config's, *login]
    ssh_proxy_command: [As ssh's `ProxyCommand`, your ssh config's, *login]
    ssh_forward_agent: [Forward your ssh agent, "false", restarts nothing]
    overrides: [Logins by host, none, *login]
    tunnel: ["For one host: `true`, `false` or a tunnel's keys", only VMs have one, restarts the host's workers]

- title: "`provider`"
  at: { provider: ProviderSpec }
  keys:
    head_ip: [The head's host, no head, restarts the head and its workers]
    external_head_ip:
      [In a Ray file only. Where the head is dialled. The workers are then reached through it, none, restarts nothing]
    type: ["`local`, in a Ray file", none, restarts nothing]
    worker_ips: [In a Ray file only. Each host but the head gets one worker, none, starts or stops the difference]

- title: "`docker`"
  at: { docker: DockerSpec, available_node_types.*.docker: TypeDockerSpec }
  keys:
    image: ["It needs bash, coreutils, grep and `setsid`", none, &container restarts the workers in it and the run]
    container_name: [The worker's index is added. Two of one name on a host are refused, chia_container, *container]
    pull_before_run: [An image that the host lacks is pulled in any case, "true", restarts nothing]
    pull_timeout: [In seconds, "600", restarts nothing]
    run_options:
      ["For `docker run`, after `--net=host --shm-size=8g`. The host's shell evaluates them", none, *container]
    run_setup_commands: ["Run in a new container, before the worker's other commands", none, *container]
    use_podman: [In a Ray file only. Use Podman in place of Docker, "false", restarts every node]
    head_image: [In a Ray file only, "`image`", restarts the head and its workers]
    worker_image: [In a Ray file only, "`image`", restarts the workers]
    head_run_options: [In a Ray file only. Added to `run_options`, none, restarts the head and its workers]
    worker_run_options: [In a Ray file only. Added to `run_options`, none, restarts the workers]
    disable_automatic_runtime_detection: [In a Ray file only. Do not use NVIDIA's runtime, "false", restarts every node]

- title: A type of `slurm_nodes`
  at: { slurm_nodes.*: SlurmTypeSpec }
  keys:
    login: ["The login node, as ssh knows it, or `localhost` on the cluster itself", none, restarts the run]
    count: ['How many nodes. They are `"@TYPE:0"` and so on', "1", restarts the run]
    gpus: [For each node, "0", restarts the run]
    cpus: [For each node, "the GPUs' share of the node, or one for each rank", restarts the run]
    memory: ["For each node, such as `64G`. A bare number is in MiB", "the GPUs' share of the node", restarts the run]
    partition: [The partition, the site's, restarts the run]
    account: [The account that is charged, the site's, restarts the run]
    time: ["The time limit, such as `4h` or `4:00:00`. A bare number is in minutes", the partition's, restarts the run]
    sbatch: ["Any other options of sbatch, as words", none, restarts the run]
    modules: [Loaded for the build and for the ranks, none, restarts the run]
    path:
      [
        A folder that the login node and the compute nodes can write to,
        "`$SCRATCH`, or else the home folder",
        restarts the run,
      ]
    hold: [How long the nodes are kept after the run for the next one, "0", restarts nothing]
- title: "`aws_nodes`"
  at: { aws_nodes: AwsSpec }
  keys:
    region: [Any other key here is the name of a type, us-west-2, replaces the VMs]
    ssh_allow:
      &allow [IPv4 addresses and ranges that may reach sshd, those of this machine and the hub, restarts nothing]

- title: "`gcp_nodes`"
  at: { gcp_nodes: GcpSpec }
  keys:
    project: [Any other key here is the name of a type, none, replaces the VMs]
    zone: ["One, or a list, for the types that name none", us-central1-a, replaces a VM whose zone has gone]
    network: [The VPC, default, replaces the VMs]
    subnetwork: [A subnetwork of it, the cloud's, replaces the VMs]
    ssh_allow: *allow

- title: A type of VM
  at: { aws_nodes.*: AwsTypeSpec, gcp_nodes.*: GcpTypeSpec }
  others: [As in the cloud's API, the cloud's, replaces the VMs]
  keys:
    count: [How many, none, rents or ends the difference]
    InstanceType: ["On AWS. One, or a list to try in order", none, &choice replaces a VM whose choice has gone]
    KeyName: ["On AWS, the key pair", none, replaces the VMs]
    ImageId: [On AWS, Ubuntu 24.04 for the region and architecture, replaces the VMs]
    TagSpecifications: [On AWS. Added to muster's own, none, restarts nothing]
    SecurityGroupIds: [On AWS. Added to muster's own, none, restarts nothing]
    machine_type: ["On GCP. One, or a list to try in order", none, *choice]
    image: [On GCP, Ubuntu 24.04 for the architecture, replaces the VMs]
    zone: ["On GCP. One, or a list to try in order", the section's, *choice]
    disk_size_gb: ["On GCP, of the boot disk", "100 for a distribution's image, else the image's", replaces the VMs]
    spot: ["`preferred` falls back to on-demand", "false", *choice]
    use_os_login: [On GCP, "false", restarts nothing]
    ssh_public_key: ["On GCP, without OS Login", "the private key's `.pub`, else your usual one", restarts nothing]
    labels: [On GCP. Added to muster's own, none, restarts nothing]
    tags: [On GCP. Added to muster's own, none, restarts nothing]
    metadata: [On GCP, none, restarts nothing]
    ssh_user: [OS Login needs it, "`auth`'s, else `ubuntu` on AWS's default image", restarts nothing]
    ssh_private_key: [The key's file, "`auth`'s", restarts nothing]
    ssh_timeout: [Seconds to wait for sshd, "120, or 1500 for bare metal", restarts nothing]
    skip_default_setup: [Install neither Docker nor conda, "false", restarts nothing]
    setup_commands: [Run once on each VM, none, runs them again and restarts nothing]
    setup_timeout: [Seconds for the default setup and `setup_commands`, "1800", restarts nothing]
    after:
      [
        "Rent these only once a run has waited this long in [its other places](places.md)",
        they are rented at once,
        restarts nothing,
      ]
    max_lifetime: ["Such as `12h`. The VM then ends by itself", none, replaces the VMs]

- title: "`tunnel_defaults`, and a host's `tunnel`"
  at: { tunnel_defaults: TunnelSpec, aws_tunnel_defaults: TunnelSpec, auth.overrides.*.tunnel: HostTunnelSpec }
  keys:
    mode:
      [
        Forwarded ports or a routed network,
        "`ports`, unless only `routed` can work",
        &tunnelled restarts the tunnelled workers,
      ]
    gcs_tunnel_port: [Each further worker on a host adds 100, "16379", *tunnelled]
    ray_node_manager_port: [Each further worker on a host adds 100, "16800", *tunnelled]
    ray_object_manager_port: [Each further worker on a host adds 100, "16801", *tunnelled]
    ray_worker_port_min: [Each further worker on a host adds 1000, "30000", *tunnelled]
    ray_worker_port_max: [Each further worker on a host adds 1000, "30024", *tunnelled]
    tool_port_min: [Each further worker in the cluster adds 100, "18000", *tunnelled]
    tool_port_max: [Each further worker in the cluster adds 100, "18010", *tunnelled]
    head_node_manager_port: [Pinned on the head, "29800", &head restarts the head and its workers]
    head_object_manager_port: [Pinned on the head, "29801", *head]
    head_worker_port_min: [Pinned on the head, "40000", *head]
    head_worker_port_max: [Pinned on the head, "40099", *head]
    head_tool_port_min: [Forwarded to the head, "8000", renews the tunnels]
    head_tool_port_max: [Forwarded to the head, "8010", renews the tunnels]
    pre_tunnel_commands: [Run once on the tunnelled host, muster sets up sshd, runs them again]
    kill_orphaned_tunnels: [Has no effect, "true", restarts nothing]
    tunnel_ip: [Has no effect, none, restarts nothing]

- title: "`cluster`"
  at: { cluster: TopologySpec }
  keys:
    controller: [The machine that publishes. It holds no rank, none, restarts what its keys say]
    workers: [In rank order. Each `host` appears once, none, restarts the run]
    env: [Variables for every worker, none, restarts the run]
    gpu_ram_share: [Passed on to floDl, none, restarts the run]

- title: "`cluster.controller`"
  at: { cluster.controller: ControllerSpec }
  keys:
    host: [Where joiners dial, none, restarts the run]
    port: [Where joiners dial, "1337", restarts the run]
    path: ["With `arch`, gives the trial build its libtorch", none, restarts nothing]
    arch: [As a worker's, none, restarts nothing]
    data_path: [Only exported, none, restarts nothing]
    docker: [Has no effect, none, restarts nothing]
    join: [The window for a standing fleet, only listed workers, restarts the run]

- title: "`cluster.controller.join`"
  at: { cluster.controller.join: JoinSpec }
  keys:
    discovery: [Admit joiners, "false", restarts the run]
    min_rank_start: [The quorum. `discovery` needs it, the listed ranks, restarts the run]
    target_ranks: [Close at once on reaching it, none, restarts the run]
    join_timeout: ["From these seconds on, close as soon as there is a quorum", "300", restarts the run]
    max_join_timeout: [Fail after these seconds. The next `up` opens the window again, "600", restarts the run]
    start: ["`manual` closes only on `muster start`, and `hybrid` either way", auto, restarts the run]
    token: [32 hex digits. Give one to keep it across stacks, made for the stack, restarts the listener]
    tunnel_only:
      ["Listen on loopback, for joiners that come through an `ssh -L` of their own", "false", restarts the run]
    open_admission: [Has no effect, "false", restarts the run]

- title: Each of `cluster.workers`
  at: { cluster.workers: ListedWorkerSpec }
  keys:
    host: [Its name, none, restarts the run]
    local_devices: *devices
    nccl_socket_ifname:
      ['The interface for NCCL and gloo. It may be `""` only when there is one worker', none, restarts the run]
    path: *path
    data_path: *data
    arch:
      - Chooses the GPU vendor on a host that has both. If `<path>/libtorch/<arch>` exists, builds and ranks get it as
        `LIBTORCH_PATH` and on `LD_LIBRARY_PATH`. `FDL_GPU_FEATURE` is `cuda`, `rocm` or empty
      - none
      - restarts the run
    env: [Wins over the cluster's, none, restarts the run]
    gpu_ram_share: [Wins over the cluster's, none, restarts the run]
    ssh: [Wins over `auth`, "`auth`", *login]
    tunnel: [Reach it through a tunnel, "false", restarts the run]
    docker: [Only exported, none, restarts nothing]
    ranks: [Must stay empty. They follow from `local_devices`, none, is refused]

- title: A worker's `ssh`
  at: { cluster.workers.ssh: SshSpec }
  keys:
    target: [What ssh dials, the worker's `host`, *login]
    port: [The port of sshd, your ssh config's, *login]
    user: [The user to log in as, your ssh config's, *login]
    identity_file: [The key's file, your ssh config's, restarts nothing]
    options: [Each is one `-o` for ssh, none, *login]

# A Ray head and two kinds of worker, in CHIA's dialect. Put in your own hosts.
# RAY_BIN is a folder with the same Ray and Python on each of them.
cluster_name: ray-example

provider:
  head_ip: node1

head_env_commands: &activate
  - export PATH=${RAY_BIN}:$PATH RAY_USAGE_STATS_ENABLED=0

available_node_types:
  simulate:
    resources: { simulate: 4 }
    num_workers: 2
    compatible_ips: [node2, node3]
    worker_env_commands: *activate
  analyse:
    resources: { analyse: 1 }
    compatible_ips: [node1]
    worker_env_commands: *activate

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379

# A Ray driver on the head, whose tasks run on two unlike workers. Put in your own hosts.
# RAY_BIN is a folder with the same Ray and Python on each of them.
provider:
  head_ip: node1

head_env_commands: &activate
  - export PATH=${RAY_BIN}:$PATH RAY_USAGE_STATS_ENABLED=0

available_node_types:
  large: { compatible_ips: [node2], resources: { CPU: 2 }, worker_env_commands: *activate }
  small: { compatible_ips: [node3], resources: { CPU: 1 }, worker_env_commands: *activate }

head_start_ray_commands:
  - ray start --head --port=6379 --num-cpus=0

worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379

publish:
  source: job
  command: python driver.py

run:
  launcher: ray
  wait: true

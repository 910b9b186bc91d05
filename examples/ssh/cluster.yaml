# One script on two machines of your own. Put in anything that `ssh` logs in to without a prompt.
available_node_types:
  trainer:
    num_workers: 2
    compatible_ips: [node1, node2]
    local_devices: { cpu: 1 } # or all, for one rank on each GPU
    # worker_env_commands: [source ~/venv/bin/activate]

publish:
  source: ./train
  bin: train.py

run:
  interpreter: python3
  wait: true

# A PyTorch run on two hosts that survives the loss of either. node3 is the spare. Put in your own hosts.
# PYTHON is an interpreter that has PyTorch, at the same path on each of them.
available_node_types:
  trainer:
    num_workers: 2
    compatible_ips: [node1, node2, node3]
    local_devices: { cpu: 1 }

publish:
  source: ./train
  bin: train.py
  args: [--steps, "600", --pause, "0.2"]

run:
  interpreter: ${PYTHON}
  checkpoint: { path: checkpoints, every: 10s }
  on_lost_host: recover
  unreachable_timeout: 20s
  min_ranks: 1 # with no spare left, go on alone
  stall_timeout: 5m

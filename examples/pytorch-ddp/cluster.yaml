# An ordinary PyTorch DDP script on three hosts with 2, 1 and 3 ranks. Put in your own hosts.
# PYTHON is an interpreter that has PyTorch, at the same path on each of them.
cluster_name: pytorch-ddp

available_node_types:
  medium:
    compatible_ips: [node1]
    local_devices: { cpu: 2 } # or all, for one rank on each GPU
  small:
    compatible_ips: [node2]
    local_devices: { cpu: 1 }
  large:
    compatible_ips: [node3]
    local_devices: { cpu: 3 }

publish:
  source: ./train
  bin: train.py
  args: [--steps, "30"]

run:
  interpreter: ${PYTHON}
  wait: true
  max_restarts: 2 # the script resumes from its checkpoint
  collect: [checkpoint.pt]

# `accelerate launch` on two hosts of unequal size. Put in your own hosts, and `local_devices: all` for their GPUs.
available_node_types:
  large: { compatible_ips: [node1], local_devices: { cpu: 2 } }
  small: { compatible_ips: [node2], local_devices: { cpu: 1 } }

publish:
  source: .
  python: true
  # Accelerate divides --num_processes by --num_machines to get this host's share.
  command: >-
    accelerate launch --multi_gpu --num_machines $MUSTER_NODE_COUNT --machine_rank $MUSTER_NODE_RANK --main_process_ip
    $MASTER_ADDR --main_process_port $MASTER_PORT --num_processes $((MUSTER_DEVICE_COUNT * MUSTER_NODE_COUNT)) train.py

run:
  per: worker
  wait: true

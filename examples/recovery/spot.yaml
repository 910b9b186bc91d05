# The same run on two machines of your own and two spot VMs. An interrupted VM is replaced, and all are ended once the
# results are home. Put in your own hosts, which need sudo for the tunnels. Then:
#   KEY_NAME=my-key KEY_FILE=~/.ssh/my-key.pem muster up spot.yaml
aws_nodes:
  cheap:
    InstanceType: [c7i.large, c5.large] # tried in this order, each in every zone
    spot: true # or preferred, to fall back to on-demand
    count: 2
    KeyName: ${KEY_NAME}
    ssh_private_key: ${KEY_FILE}
    max_lifetime: 2h
    skip_default_setup: true

available_node_types:
  trainer:
    num_workers: 4
    compatible_ips: [node1, node2, "@cheap:0", "@cheap:1"]
    local_devices: { cpu: 1 }

publish:
  source: ./train
  python: { version: "3.11" } # uv installs requirements.txt on every host
  bin: train.py
  args: [--steps, "600", --pause, "0.2"]

run:
  checkpoint: { path: checkpoints, every: 10s }
  on_lost_host: recover
  unreachable_timeout: 20s
  on_end: down

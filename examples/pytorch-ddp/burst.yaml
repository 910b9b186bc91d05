# The same training on two machines of your own and two rented ones. The ranks span the boundary, so the tunnels are
# routed, which takes sudo on all four:
#   KEY_NAME=my-key KEY_FILE=~/.ssh/my-key.pem muster up burst.yaml
aws_nodes:
  region: us-east-1
  burst:
    InstanceType: c7i.large
    count: 2
    KeyName: ${KEY_NAME}
    ssh_private_key: ${KEY_FILE}
    max_lifetime: 2h
    skip_default_setup: true

available_node_types:
  own:
    num_workers: 2
    compatible_ips: [node1, node2]
    local_devices: { cpu: 1 }
  rented:
    num_workers: 2
    compatible_ips: ["@burst:0", "@burst:1"]
    local_devices: { cpu: 2 }

publish:
  source: ./train
  python: { version: "3.11" } # one Python and one PyTorch on all four, from requirements.txt
  bin: train.py
  args: [--steps, "30"]

run:
  wait: true
  max_restarts: 2 # the script resumes from its checkpoint
  collect: [checkpoint.pt]

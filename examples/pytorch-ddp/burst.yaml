# The same training on two machines of your own and two rented ones. The ranks span the boundary, so the tunnels are
# routed, which takes sudo on all four. Each host needs a Python with PyTorch:
#   PYTHON=python3 KEY_NAME=my-key KEY_FILE=~/.ssh/my-key.pem VM_USER=ubuntu muster up burst.yaml
aws_nodes:
  region: us-east-1
  burst:
    InstanceType: c7i.large
    count: 2
    KeyName: ${KEY_NAME}
    ssh_private_key: ${KEY_FILE}
    ssh_user: ${VM_USER}
    max_lifetime: 2h
    skip_default_setup: true
    setup_commands:
      - ${PYTHON} -c 'import torch' || { sudo apt-get update && sudo apt-get install -y python3-torch; }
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
  bin: train.py
  args: [--steps, "30"]

run:
  interpreter: ${PYTHON}
  wait: true
  max_restarts: 2 # the script resumes from its checkpoint
  collect: [checkpoint.pt]

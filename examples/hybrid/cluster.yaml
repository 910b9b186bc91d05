# A Ray head and workers of your own, with more workers rented from AWS and from GCP. Put in your own hosts, key pair
# and project. The VMs get a chia_env with Python 3.10.19 and Ray 2.54, so your own hosts need one like it.
provider:
  head_ip: node1

head_env_commands: &activate
  - source ~/.bashrc && conda activate chia_env

aws_nodes:
  region: us-east-1
  large:
    InstanceType: c5.4xlarge
    count: 2
    KeyName: research
    ssh_private_key: ~/.ssh/research.pem
    max_lifetime: 12h
    BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs: { VolumeSize: 200, VolumeType: gp3 }

gcp_nodes:
  project: my-project
  cheap:
    machine_type: n2-standard-8
    count: 1
    spot: true
    ssh_user: research # made on the VM, with your usual public key
    max_lifetime: 12h

tunnel_defaults:
  mode: routed # every worker reaches every other; ports needs no sudo on your own hosts

available_node_types:
  licensed:
    resources: { licence: 1 }
    num_workers: 2
    compatible_ips: [node2, node3]
    worker_env_commands: *activate
  simulate:
    resources: { simulate: 8 }
    num_workers: 3
    compatible_ips: ["@large:0", "@large:1", "@cheap:0"]
    worker_env_commands: *activate

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379

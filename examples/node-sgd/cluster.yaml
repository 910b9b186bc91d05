# Three ranks on this machine train one classifier together. It needs nothing but Node.
cluster_name: node-sgd

available_node_types:
  trainer:
    compatible_ips: [localhost]
    local_devices: { cpu: 3 }

publish:
  source: ./train
  bin: train.mjs
  args: [--steps, "400", --rate, "2"]

run:
  interpreter: node
  wait: true

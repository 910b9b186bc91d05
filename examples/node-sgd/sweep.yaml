# The same training at each learning rate: muster sweep sweep.yaml
available_node_types:
  trainer:
    compatible_ips: [localhost]
    local_devices: { cpu: 1 }

publish:
  source: ./train
  bin: train.mjs
  args: [--rate, "${RATE}"]

run:
  interpreter: node

sweep:
  grid: { RATE: [0.02, 2] }
  concurrency: 2
  metrics: metrics.json

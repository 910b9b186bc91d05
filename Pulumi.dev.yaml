config:
  muster:file: examples/node-sgd/cluster.yaml

# A floDl program on two hosts. Put in your own, each with Rust and with libtorch under ~/libtorch/precompiled/cu128.
cluster:
  controller: { host: localhost, path: "~" }
  workers:
    - { host: node1, local_devices: all, nccl_socket_ifname: eth0, path: "~", arch: precompiled/cu128 }
    - { host: node2, local_devices: all, nccl_socket_ifname: eth0, path: "~", arch: precompiled/cu128 }

publish:
  source: .
  build_on: worker
  bin: target/release/train
  args: ["5"]

run:
  launcher: flodl
  wait: true

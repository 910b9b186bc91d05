#!/usr/bin/env bash
# Builds examples/flodl and its faulty twin for the lab. floDl's ranks take a GPU, so the registry's crate is edited to take the CPU.
set -euo pipefail
umask 022
cd "$(dirname "$0")/../.."

libtorch=/opt/muster-test/libtorch build=/opt/muster-test/flodl
sources=(examples/flodl/Cargo.toml examples/flodl/src/main.rs test/fixtures/flodl/faulty.rs test/lab/install-flodl.sh)
made_from=$(cat "${sources[@]}" | cksum)
[[ $(cat "$build/made-from" 2>/dev/null) != "$made_from" ]] || exit 0

echo "Building floDl in $build"
conda=(--yes --quiet --override-channels --channel conda-forge)
# floDl 0.8 does not compile against a later libtorch, nor with Debian's Rust.
[[ -d $libtorch/lib ]] || micromamba create "${conda[@]}" --prefix "$libtorch" 'libtorch=2.10.*=cpu_generic*'
if [[ $(rustc -V 2>/dev/null) < "rustc 1.91" ]]; then
  [[ -d $build/rust ]] || micromamba create "${conda[@]}" --prefix "$build/rust" rust
  PATH=$build/rust/bin:$PATH
fi

mkdir -p "$build/src/bin"
cp examples/flodl/Cargo.toml "$build"
cp examples/flodl/src/main.rs "$build/src"
cp test/fixtures/flodl/faulty.rs "$build/src/bin"
cd "$build"
if [[ ! -d edited ]]; then
  cargo vendor --quiet vendor >/dev/null
  sed -i -E 's/(worker\.ranks\[idx\]), Device::CUDA\([^)]*\)/\1, Device::CPU/' vendor/flodl/src/distributed/cluster.rs
  sed -i 's/ffi_call!(flodl_pin_memory, self.handle)/Ok(self.clone())/' vendor/flodl/src/tensor/mod.rs
  mv vendor/flodl edited && rm -r vendor
fi
LIBTORCH_PATH=$libtorch RUSTFLAGS="-C link-arg=-Wl,-rpath,$libtorch/lib" CARGO_PROFILE_DEV_DEBUG=0 \
  cargo build --quiet --config 'patch.crates-io.flodl.path="edited"'
echo "$made_from" >made-from

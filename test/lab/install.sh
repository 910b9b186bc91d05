#!/usr/bin/env bash
# Installs what the lab's hosts run: Debian packages, and a Python with PyTorch and Ray under /opt/muster-test. Needs root.
set -euo pipefail
umask 022

packages=(iproute2 nftables iptables iperf3 openssh-server sudo util-linux procps rsync tmux git cargo python3-venv docker.io docker-registry chromium)
missing=$(for name in "${packages[@]}"; do [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || echo "$name"; done)
if [[ $missing ]]; then
  echo "Installing for the lab: ${missing//$'\n'/ }"
  apt-get update -qq
  # shellcheck disable=SC2086 # A list of package names.
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
fi

python=/opt/muster-test/python
mkdir -p "${python%/*}"
if ! "$python/bin/python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' 2>/dev/null; then
  echo "Installing PyTorch in $python"
  rm -rf "$python"
  if command -v micromamba >/dev/null; then
    # A fraction of the size of PyPI's build, which brings CUDA.
    micromamba create --yes --quiet --prefix "$python" --override-channels --channel conda-forge python=3.11 pip pytorch-cpu numpy
  else
    /usr/bin/python3 -m venv "$python"
    "$python/bin/pip" install --quiet torch numpy
  fi
fi
[[ -x $python/bin/ray ]] || "$python/bin/python" -m pip install --quiet --root-user-action=ignore 'ray[default]==2.54.0'

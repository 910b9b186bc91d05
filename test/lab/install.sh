#!/usr/bin/env bash
# Installs what the lab's hosts run: Debian packages, and Pythons with PyTorch, Ray and conda, a package index and floDl under /opt/muster-test. Needs root.
set -euo pipefail
umask 022

packages=(iproute2 nftables iptables iperf3 openssh-server sudo util-linux procps rsync sshfs strace libfaketime tmux git git-lfs cargo python3-venv docker.io docker-registry podman chromium)
packages+=(python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,oauthlib,requests,serial,yaml})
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

ray_current=/opt/muster-test/ray-current
[[ -x $ray_current/bin/ray ]] ||
  { "$python/bin/python" -m venv "$ray_current" && "$ray_current/bin/pip" install --quiet 'ray[default]==2.61.0'; }

here=$(dirname "$0") index=/opt/muster-test/index
projects=(uv 'transformers>=5,<6' 'accelerate<2' 'jax<0.11' 'lightning<3' 'orbax-checkpoint<0.13' tensorboard numpy setuptools hatchling editables six iniconfig)
if [[ $(cat "$index.holds" 2>/dev/null) != "${projects[*]}" ]]; then
  echo "Making the lab's package index in $index"
  rm -rf "$index"
  "$python/bin/python" "$here/build-index.py" "$index" "${projects[@]}"
  echo "${projects[*]}" >"$index.holds"
fi

tools=/opt/muster-test/python-tools
if [[ ! -d $tools ]]; then
  "$python/bin/python" -m pip download --quiet --only-binary=:all: --dest "$tools.new" pip wheel setuptools-scm 'poetry>=2.1,<3'
  mv "$tools.new" "$tools"
fi

conda=/opt/muster-test/conda
[[ -x $conda/bin/conda ]] || micromamba create --yes --quiet --prefix "$conda" --override-channels --channel conda-forge conda
apptainer=/opt/muster-test/apptainer
[[ -x $apptainer/bin/apptainer ]] || micromamba create --yes --quiet --prefix "$apptainer" --override-channels --channel conda-forge apptainer
bash "$here/install-flodl.sh"

# unpack NAME PACKAGE...: in place of installing them, which would have them run at this machine's next boot.
unpack() {
  local download each
  [[ ! -e /opt/muster-test/$1/unpacked ]] || return 0
  download=$(mktemp -d) && chmod 777 "$download"
  (cd "$download" && { apt-get download -qq "${@:2}" || { apt-get update -qq && apt-get download -qq "${@:2}"; }; })
  for each in "$download"/*.deb; do dpkg --extract "$each" "/opt/muster-test/$1"; done
  rm -r "$download" && touch "/opt/muster-test/$1/unpacked"
}

unpack cloud-init cloud-init
unpack slurm slurm{ctld,d,-client,-wlm-basic-plugins} munge libmunge2 libhwloc15 libnuma1

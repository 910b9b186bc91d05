# What a new VM gets unless skip_default_setup is set. It runs as a hook, under set -e, and each part can be repeated.

default_setup_functions=(default_setup install_packages install_conda install_chia_env)

default_setup() {
  install_packages
  sudo -n usermod -aG docker "$(id -un)"
  [[ ! -d /run/systemd/system ]] || sudo -n systemctl enable --now docker
  install_conda
  install_chia_env
}

install_packages() {
  local tool missing=()
  for tool in git curl rsync iptables docker; do
    PATH=$PATH:/usr/sbin:/sbin command -v $tool >/dev/null || missing+=("$tool")
  done
  # For run.checkpoint. Most systems that have yum keep it in a further repository.
  command -v sshfs >/dev/null || ! command -v apt-get >/dev/null || missing+=(sshfs)
  ((${#missing[@]} > 0)) || return 0
  if command -v apt-get >/dev/null; then
    # A daily update may hold the lock on the lists, which no option waits for.
    for tool in 1 2 3 4 5 6; do ! sudo -n apt-get update -q || break; sleep 10; done
    sudo -n env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qy "${missing[@]/%docker/docker.io}"
  else
    sudo -n yum install -y "${missing[@]}"
  fi
}

# Miniforge, since it has an ARM build and no terms to accept. It goes where files written for CHIA look for conda.
install_conda() {
  local version=25.3.1-0 sum installer=~/.muster-conda.sh line='. ~/miniconda3/etc/profile.d/conda.sh' file
  if [[ ! -e ~/miniconda3/etc/profile.d/conda.sh ]]; then
    case $(uname -m) in
      x86_64) sum=376b160ed8130820db0ab0f3826ac1fc85923647f75c1b8231166e3d559ab768 ;;
      aarch64) sum=a57c9e3d6c0c449c0283fd07e0bfa30d95eb8d547a14e8dc06c606405d01a7f0 ;;
      *) echo "The default setup knows x86_64 and aarch64, not $(uname -m)." && return 1 ;;
    esac
    curl -fsSL --retry 5 -o "$installer" \
      "https://github.com/conda-forge/miniforge/releases/download/$version/Miniforge3-$version-Linux-$(uname -m).sh"
    echo "$sum  $installer" | sha256sum --check
    bash "$installer" -b -u -p ~/miniconda3
    rm "$installer"
  fi
  # Some files source .bashrc first and some do not. The line goes ahead of .bashrc's test for an interactive shell.
  for file in ~/.bash_profile ~/.bash_login ~/.profile; do [[ ! -e $file ]] || break; done
  for file in "$file" ~/.bashrc; do
    [[ -s $file ]] || echo >>"$file"
    grep -qxF "$line" "$file" || sed -i --follow-symlinks "1i $line" "$file"
  done
}

# The versions are CHIA's. Ray refuses a worker whose Python or Ray differs from the head's.
install_chia_env() {
  local python=~/miniconda3/envs/chia_env/bin/python
  if [[ ! -x $python ]]; then
    rm -rf "${python%/bin/python}"
    ~/miniconda3/bin/conda create -qy -n chia_env python=3.10.19 pip
  fi
  "$python" -m pip install -q chialoops==2.0.1
}

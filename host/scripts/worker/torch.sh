# Whether the torch of a run's environment can use the GPUs that the worker is to hold.

# Sets driver, and cuda to the newest CUDA that it runs. Both are empty where that is not known.
read_driver() {
  local smi
  driver='' cuda=''
  [[ $gpu_vendor == nvidia ]] && smi=$(on_path nvidia-smi || on_path /usr/lib/wsl/lib/nvidia-smi) || return 0
  read -r driver < <(within 20 as_user "$smi" --query-gpu=driver_version --format=csv,noheader 2>/dev/null)
  [[ $driver =~ ^[0-9]+(\.[0-9]+)+$ ]] || { driver='' && return; }
  cuda=$((${driver%%.*} >= 580 ? 13 : ${driver%%.*} >= 525 ? 12 : 11))
}

# Hosts with an older driver or with AMD's GPUs may need another build, and so have versions of their own.
gpu_kind() {
  if [[ $gpu_vendor == amd ]]; then echo -rocm; elif [[ $cuda ]] && ((cuda < 13)); then echo "-cuda$cuda"; else echo -default; fi
}

# Status 2 says that another build of it might.
check_torch() {
  [[ ($cuda || $gpu_vendor == amd) && -x $venv/bin/python ]] || return 0
  run_python "$python_check_torch" "$gpu_vendor" "$driver" "$cuda"
}

# A login node, where the environment was made, has no driver to go by.
check_torch_on_node() {
  local venv driver cuda gpu_vendor=$vendor
  [[ $vendor != cpu ]] && read -r venv 2>/dev/null <"$run/python" || return 0
  [[ ! -e /dev/kfd ]] || gpu_vendor=amd
  read_driver
  check_torch
}

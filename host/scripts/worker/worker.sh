# A step's settings hold one piece of bash for each worker on the host. This file turns one into variables.
# shellcheck disable=SC2030,SC2031 # What a subshell sets is meant for it alone.

# each_worker FUNCTION: in turn, and no further than the first failure.
each_worker() {
  local own
  for own in "${workers[@]}"; do
    (
      eval "$own"
      settings+=$'\n'$own
      use_worker
      "$1"
    ) || return
  done
}

use_worker() {
  local owner
  base=$(absolute "$base")
  run=$base/runs/$nonce/$key pythons=$base/runs/.python
  # A program is given the path that the link leads to, since it may take .. of it by its text.
  IFS= read -r owner 2>/dev/null <"$run/tree-of" || owner=$run
  if [[ -L $run/tree ]]; then real_tree=$owner/$deep_tree; else real_tree=$run/tree; fi
}

# in_worker SCOPE FUNCTION: becomes the function, run in the worker's container and after its env commands.
# The paths are settled here, since a container has another home folder.
in_worker() {
  settings+=$'\n'$(printf 'base=%q root=%q data_path=%q' "$base" "$(absolute "$root")" "${data_path:+$(absolute "$data_path")}")
  node_shell "$1" "use_worker && $2" < <(echo 'exec 19>&1' && opening_lines && ray_client_lines && echo 'set -e' && hook_lines "${activate[@]}")
}

# What comes ahead of the env commands. On the controller itself, the user's terminal is where we were started.
opening_lines() {
  [[ $shell != ray ]] || echo 'source ~/.bashrc >&2'
  [[ ! $as_terminal || $shell == ray || $container$MUSTER_PATH${apptainer[*]} ]] || terminal_lines
}

# What builds and ranks both get, ahead of the file's env.
export_paths() {
  local libtorch=$root/libtorch/$arch
  export FDL_GPU_FEATURE=$gpu_feature
  [[ ! $data_path ]] || export MUSTER_DATA_PATH=$data_path
  # The tree is the host's user's, and git would refuse it to the container's.
  [[ ! $container || ! -d $real_tree/.git || $GIT_CONFIG_COUNT ]] ||
    { GIT_CONFIG_VALUE_0=$(cd "$real_tree" && pwd -P) && export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0; }
  [[ $arch && -d $libtorch ]] || return 0
  export LIBTORCH_PATH=$libtorch LD_LIBRARY_PATH=$libtorch/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  # As floDl has it: libtorch's own copy of ROCm may not fit the host's driver.
  [[ $gpu_feature != rocm ]] || LD_LIBRARY_PATH=${ROCM_PATH:-/opt/rocm}/lib:$LD_LIBRARY_PATH
}

# The nonce in the manifest of the worker's own copy.
held_nonce() {
  local line
  while IFS= read -r line || [[ $line ]]; do
    [[ $line != run:* ]] || printf %s "${line//[^0123456789abcdef]/}"
  done 2>/dev/null <"$run/tree/.fdl-run.yml"
}

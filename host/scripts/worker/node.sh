# Brings one node, which is the head or a worker, up and down. Its records are in nodes/KEY of the stack's folder.

use_node() {
  [[ $folder == /* ]] || folder=$HOME/$folder
  node=$folder/nodes/$key shim=$folder/nodes/$key/shim
  [[ ! $container ]] || shim=/tmp/muster-${folder##*/}-$key
}

open_node() {
  open_site
  use_node
  [[ -d $node ]] || mkdir -p "$node" || exit
}

boot_id() {
  local boot
  # What is set up on a login node lies on the cluster's disk, whichever of them answers.
  ! is_login_node || { echo any && return; }
  read -r boot 2>/dev/null </proc/sys/kernel/random/boot_id && echo "$boot"
}

# True if the node is up as the settings describe it. A repeated step, or one that only syncs files, then runs no hook.
is_current() {
  holds "$node/token" "$token" && is_alive "$key"
}

# The first part: on the host, each command in its own session. After a failure, those that passed are not repeated.
# What they leave running may serve the host's other nodes, so it is the host's and ends only with the claim.
node_init() {
  local container='' chain
  open_node
  ! is_current || return 0
  install_shim
  chain=$(boot_id)
  set -- "${init[@]}"
  while (($# > 0)); do
    chain=$(printf '%s' "$chain$3" | cksum)
    if ! grep -qsxF "$chain" "$node/initialised"; then
      each_alone init/ '' "${@:1:3}" || exit
      echo "$chain" >>"$node/initialised"
    fi
    shift 3
  done
  # A new group, such as docker, reaches only a new connection.
  [[ $(id -G) == "$(id -G "$(id -un)")" ]] || echo "log in again"
}

# The second part, once the mounts are there.
node_start() {
  open_node
  if ! is_current; then
    take_over "$node/starter" stop_starting
    rm -f "$node/token"
    stop_node 2
    keep_task_files || exit
    [[ ! $container ]] || start_container
    on_node install_shim || { tell_if_dead; exit 1; }
    { run_session && record_node; } || abandon_node
  fi
  cat "$node/ray"
}

# What run_setup_commands leave running stays, once they have all passed.
stop_starting() {
  stop_node 2
  [[ $container && ! -e $node/prepared ]] && container_runs || return 0
  on_node "stop_owned node/$key/container 2"
  rm -f "$node/prepared"
}

run_session() {
  local scope=node/$key/session starting
  starting=$(ray_function)
  # As for a rank, a sleeping process keeps the session known, and so a Ray whose environment was cleared.
  [[ ! $expects_ray ]] || starting+=$'\n(sleep 2147483647 &>/dev/null 19>&- &)'
  [[ ! $head_ip ]] || starting+=$'\n'"export RAY_HEAD_IP=$(printf %q "$head_ip")"
  ((${#tunnel_env[@]} == 0)) || starting+=$'\n'"export $(printf '%q ' "${tunnel_env[@]}")"
  if [[ $shell == ray ]]; then
    each_alone "$scope" '' "${setup[@]}" && each_alone "$scope" "$starting" "${start[@]}"
    return
  fi
  set -- "${activate[@]}" "${setup[@]}"
  (($# + ${#start[@]} == 0)) || session "$scope" "$(hook_lines "$@" && echo "$starting" && hook_lines "${start[@]}")" "$@" "${start[@]}"
}

record_node() {
  if ! on_node await_ray >"$node/ray"; then
    printf '%s\n' "On $name, the start commands passed but left no Ray running. They printed:" "$(log_tail "$node/setup.log" 20)" >&2
    return 1
  fi
  check_token || return
  [[ ! $ray_token ]] || echo has-token >>"$node/ray"
  [[ ! $asks_token ]] || echo asks-token >>"$node/ray"
  boot_id >"$node/boot"
  echo "$container" >"$node/container"
  echo "$token" | put "$node/token"
}

abandon_node() {
  tell_if_dead
  stop_node 2
  exit 1
}

# stop_node GRACE: Ray first, then whatever else the hooks left running.
stop_node() {
  [[ ! $container ]] || container_runs || return 0
  on_node "! has_marked node/$key/ || { stop_ray $1 && stop_owned node/$key/session $1; }"
}

# The node's delete. Its processes are stopped whatever the hooks do.
node_down() {
  use_node
  [[ -d $node ]] || return 0
  rm -f "$node/token" "$node/initialised"
  hook_seconds=600 going_down=1
  if [[ ! $container ]] || container_runs; then
    [[ ! $container ]] || stop_ranks_of "$key"
    set -- "${activate[@]}" "${teardown[@]}"
    (($# == 0)) || session "node/$key/session" "$(ray_function && hook_lines "$@")" "$@"
    stop_node 10
  fi
  remove_node
}

remove_node() {
  stop_owned "node/$key/" && keep_task_files && { [[ ! -e $folder/docker ]] || remove_containers "$key"; } && rm -rf "$folder/nodes/${key:?}"
}

# Nodes and parts that no delete will come for: one that never came up, or that left the file while its host was unreachable.
remove_strays() {
  local key
  for key in $strays; do
    if [[ $key == network/* ]]; then (part_name=${key#*/} && remove_part); else remove_node; fi || return
  done
}

# is_alive KEY: from its records alone. A node with neither Ray nor a container has nothing that could die.
is_alive() {
  local key=$1 node=$folder/nodes/$1 container
  [[ -e $node/token ]] && holds "$node/boot" "$(boot_id)" && read -r container <"$node/container" || return
  [[ ! $container ]] || { container_runs && ! lacks_variables; } || return
  [[ $(<"$node/ray") != *"vital "* ]] || on_node "are_running $(grep '^vital ' "$node/ray" | cut -d' ' -f2 | tr '\n' ' ')"
}

report_nodes() {
  local each
  for each in "$folder"/nodes/*; do
    [[ -d $each ]] || continue
    echo "node ${each##*/}"
    ! is_alive "${each##*/}" 2>/dev/null || echo "alive ${each##*/}"
  done
}

# For a worker that Ray does not list as it should: the next look finds it dead, and the next up starts it again.
node_disown() {
  rm -f "$folder/nodes/$key/token"
}

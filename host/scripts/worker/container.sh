# A node's container. It is known for ours by its labels, never by its name.

# on_node COMMAND: runs a line of these functions where the node's processes are.
on_node() {
  if [[ $container ]]; then
    script_of "$1" | docker_cli exec -i "$container" "${run_stdin[@]}"
  else
    (eval "$1")
  fi
}

# node_shell SCOPE [FUNCTION]: as login_shell, in the node's container if it has one.
node_shell() {
  [[ $container ]] || login_shell "$@"
  local script
  script=$(declare -f muster_restore_path)$'\nmuster_restore_path\n'$(cat)
  # Docker carries the two streams apart, which would lose the order of their lines.
  on_node "printf %s $(printf %q "$script") | in_image=1 login_shell $1 $(printf %q "$2") 2>&1"
}

container_runs() {
  [[ $(docker_cli ps -q --filter "label=$(owner_label)" --filter "label=muster.node=$key") ]]
}

start_container() {
  local running owner stack made_from recipe id=${folder##*/}
  find_docker
  # With the variables' values, since a wrong one may be why the last attempt failed.
  recipe=$(printf %s "$container_token" "$run_options" "${container_setup[@]}" "${fills[@]}" | cksum)
  read -r running owner stack made_from < <(docker_cli container inspect --format \
    "{{.State.Running}} $(printf '{{or (index .Config.Labels "muster.%s") "-"}} ' owner stack token)" "$container" 2>/dev/null)
  # One of this stack's under another name for the host, or of another worker, is on its way out.
  if [[ $running && $owner != */"${id%%-*}"[/-]* ]]; then
    [[ $stack == - ]] && stack="something other than muster" || stack="another stack, $stack"
    fail "On $name, the container $container belongs to $stack. Give this one its own container_name."
  fi
  # What is left of an attempt that failed in a later hook is taken up again.
  [[ $running != true || $made_from != "$container_token" || $(cat "$node/prepared" 2>/dev/null) != "$recipe" ]] || lacks_variables || return 0
  save_elsewhere "$key" || exit
  rm -f "$node/prepared" "$node/handed"
  { [[ ! $running ]] || remove_container "$container"; } && remove_containers "$key" || exit

  if [[ $pull ]] || ! docker_cli image inspect "$image" &>/dev/null; then
    say_phase "docker pull"
    docker_step "$pull_seconds" "docker pull $image (docker.pull_timeout is $pull_seconds s)" docker_cli pull "$image"
  fi
  say_phase "docker run"
  docker_step 600 "docker run, with docker.run_options," create_container
  if ! entrypoint_passes_on; then
    docker_cli rm -f "$container" &>/dev/null
    docker_step 600 "docker run, without the image's entrypoint," create_container --entrypoint=
  fi
  # The container's user is rarely the one that owns a forwarded agent's socket.
  [[ $run_options != *SSH_AUTH_SOCK* ]] || docker_cli exec -u 0 "$container" chmod a+rw /ssh-agent 2>/dev/null
  { on_node install_shim && together "node/$key/container" "${container_setup[@]}"; } || { tell_if_dead; exit 1; }
  echo "$recipe" >"$node/prepared"
}

# One that prepares the environment goes on to our sleep. A server does not, and the container is then made without it.
entrypoint_passes_on() {
  read_clock
  local patience=$((uptime + 15))
  [[ $run_options != *--entrypoint* && $(docker_cli image inspect --format '{{if .Config.Entrypoint}}yes{{end}}' "$image") ]] || return 0
  until on_node muster_enter_image &>/dev/null; do
    container_runs && before "$patience" && sleep 0.3 || return
  done
}

tell_if_dead() {
  [[ $container ]] && ! container_runs || return 0
  local progress=''
  echo "The container $container on $name has ended, with exit status $(docker_cli container inspect --format '{{.State.ExitCode}}' "$container"). It printed:"
  docker_cli logs --tail 30 "$container" 2>&1 | mask_until muster-ends
} >&2

# docker_step SECONDS WHAT COMMAND...
docker_step() {
  rm -f "$node/docker.log"
  logged "$node/docker.log" "$1" "${@:3}" </dev/null || fail_with "$node/docker.log" $? "On $name, $2"
}

# Docker may be on the login's PATH only, or be a rootless one that the login names. Deletes read what is found.
find_docker() {
  local found client=docker address=\$DOCKER_HOST
  [[ ! $podman ]] || client=podman address=''
  found=$(echo "command -v $client && echo \"$address\"" | shell='' login_shell "node/$key/container")
  [[ $found ]] || fail "On $name, $client is not on the login's PATH."
  echo "$found" >"$folder/docker.new"
  docker_cli_from "$folder/docker.new" version >/dev/null || fail "On $name, Docker does not answer. Is it running, and is $(id -un) in its group?"
  mv -f "$folder/docker.new" "$folder/docker"
}

nfs_and_docker="The stack's folder is on NFS, where Docker's daemon usually counts as nobody and cannot enter it. Set path to a folder on the host's own disk."

is_on_nfs() {
  [[ $(stat -f -c %T "$1" 2>/dev/null) == nfs* ]]
}

# create_container [OPTION]
create_container() {
  local options=() hidden=() entry=() ours=(--label "$(owner_label)" --label "muster.node=$key" --label "muster.stack=$stack_name" --label "muster.token=$container_token")
  # The options are shell, as a hook is. They are evaluated in a login shell, which hands back the words.
  local word
  # shellcheck disable=SC2016 # The login shell expands it.
  while IFS= read -r -d '' word; do options+=("$word"); done < <(
    { echo 'set -e' && eval_line "muster_options=($run_options"$'\n)' && printf %s 'printf "%s\0" "${muster_options[@]}" end'; } |
      shell='' login_shell "node/$key/container"
  )
  ((${#options[@]} > 0)) || return
  unset "options[$((${#options[@]} - 1))]"
  take_secret_variables
  add_binds && add_gpus && add_infiniband || return
  options+=("$@")
  ((${#hidden[@]} == 0)) || wrap_entrypoint || return
  docker_cli run --detach --name "$container" --net=host --shm-size=8g "${ours[@]}" "${options[@]}" "$image" "${entry[@]}" sleep infinity ||
    { set -- $?; ! is_on_nfs "$folder" || echo "$nfs_and_docker"; return "$1"; }
  ((${#hidden[@]} == 0)) || { : >"$node/handed" && hand_over muster-entrypoint "${hidden[@]}"; }
}

# Moves each `-e NAME=secret` from options to hidden.
take_secret_variables() {
  local pair words secret
  set -- "${options[@]}"
  options=()
  while (($# > 0)); do
    words=1 pair=''
    case $1 in
      -e | --env) words=2 pair=$2 ;;
      --env=* | -e=*) pair=${1#*=} ;;
      -e?*) pair=${1#-e} ;;
    esac
    # The container's runtime reads these itself.
    [[ $pair =~ ^[A-Za-z_][A-Za-z0-9_]*= && ! $pair =~ ^(NVIDIA_(DRIVER|REQUIRE|DISABLE|MIG)_[A-Z_]*|[A-Z]*_VISIBLE_DEVICES)= ]] || pair=''
    for secret in "${secrets[@]}"; do
      [[ $pair != *"$secret"* ]] || { hidden+=("$pair") && shift $words && continue 2; }
    done
    options+=("$1") && shift
  done
}

# Puts the wait for the hidden variables ahead of the entrypoint. A sleeping process keeps them for muster_enter_image too, as the
# entrypoint may never come to our command.
wrap_entrypoint() {
  local word previous='' is_given=''
  for word in "${options[@]}"; do
    [[ $previous != --entrypoint ]] || is_given=1 entry=(${word:+"$word"})
    [[ $word != --entrypoint=* ]] || { word=${word#*=} && is_given=1 entry=(${word:+"$word"}); }
    previous=$word
  done
  [[ $is_given ]] || while IFS= read -r -d '' word; do entry+=("$word"); done < <(
    docker_cli image inspect --format '{{range .Config.Entrypoint}}{{printf "%s\x00" .}}{{end}}' "$image"
  )
  options+=(--entrypoint=bash)
  # shellcheck disable=SC2016 # That shell expands it.
  entry=(--norc -p -c "$await_variables"'; (sleep 2147483646 &); exec "$@"' muster-entrypoint 31536000 "${entry[@]}")
}

# True of a container that Docker has started again, since its hidden variables were only in memory.
lacks_variables() {
  [[ -e $node/handed ]] && on_node "find_waiter muster-entrypoint"
}

# binds holds a kind, a path on the host and a path in the container for each. An empty last one means the same path.
add_binds() {
  local from to home
  set -- "${binds[@]}"
  while (($# > 0)); do
    from=$(absolute "$2") to=${3:-$from}
    if [[ $1 == ours ]]; then
      # The container's user must write here. The folder above is closed to the host's other users.
      add_base "${from%/*}" && mkdir -p "$from" && chmod a+rwx "$from" || return
      [[ $from != */runs ]] || set -- "$@" places "$(places_in "${from%/*}")" ''
    elif [[ $1 == places ]]; then
      make_base "${from%/*}" && mkdir -p "$from" && chmod a+rwx "$from" || return
    fi
    [[ -e $from ]] || { echo "$from does not exist on this host." && return 1; }
    if [[ $to != /* ]]; then
      home=${home:-$(docker_cli run --rm --net=none --entrypoint printenv "$image" HOME)} || return
      to=$(HOME=$home absolute "$to")
    fi
    # A path that run_options already mounts is left to them.
    [[ " ${options[*]} " == *":$to"[:\ ]* ]] || ours+=(--mount "type=bind,\"source=${from//\"/\"\"}\",\"target=${to//\"/\"\"}\"")
    shift 3
  done
}

# All of the host's GPUs, so that they keep their numbers. The ranks' mask then narrows them.
add_gpus() {
  local device nvidia='' given='--(gpus|runtime|device[= ](/dev/(nvidia|kfd|dri)|[a-z]+\.com/gpu))'
  [[ ! ${options[*]} =~ $given ]] || return 0
  # WSL has the second.
  [[ ! -e /dev/nvidiactl && ! (-e /dev/dxg && -e /usr/lib/wsl/lib/nvidia-smi) ]] || nvidia=1
  if [[ $podman ]]; then
    [[ ! $nvidia || ! $gpus$detect_runtime ]] || ! grep -qrs nvidia.com/gpu /etc/cdi /var/run/cdi || ours+=(--device nvidia.com/gpu=all)
  elif [[ $nvidia ]]; then
    [[ ! $detect_runtime || $(docker_cli info --format '{{.Runtimes}}') != *nvidia* ]] || ours+=(--runtime=nvidia)
    [[ ! $gpus ]] || ours+=(--gpus all)
    # systemd takes away at its next reload any device that Docker was not told of by name.
    for device in /dev/nvidia{[0-9]*,ctl,-uvm,-uvm-tools,-modeset}; do [[ ! $gpus || ! -e $device ]] || ours+=(--device "$device"); done
  fi
  [[ ! $gpus || ! -e /dev/kfd ]] || ours+=(--device /dev/kfd --device /dev/dri)
}

# Without these, NCCL falls back to TCP and says nothing.
add_infiniband() {
  [[ -d /dev/infiniband ]] || return 0
  [[ ${options[*]} == */dev/infiniband* ]] || ours+=(--device /dev/infiniband)
  # Only a daemon that is root may raise the limit.
  [[ ${options[*]} == *memlock* || $podman || $(docker_cli info --format '{{.SecurityOptions}}') == *rootless* ]] || ours+=(--ulimit memlock=-1:-1)
}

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
  script=$(cat)
  # Docker carries the two streams apart, which would lose the order of their lines.
  on_node "printf %s $(printf %q "$script") | login_shell $1 $(printf %q "$2") 2>&1"
}

container_runs() {
  [[ $(docker_cli ps -q --filter "label=$(owner_label)" --filter "label=muster.node=$key") ]]
}

start_container() {
  local running owner stack made_from recipe id=${folder##*/}
  find_docker
  # With the variables' values, since a wrong one may be why the last attempt failed.
  recipe=$(printf %s "$container_token" "$run_options" "${container_setup[@]}" | cksum)
  read -r running owner stack made_from < <(docker_cli container inspect --format \
    "{{.State.Running}} $(printf '{{or (index .Config.Labels "muster.%s") "-"}} ' owner stack token)" "$container" 2>/dev/null)
  # One of this stack's under another name for the host, or of another worker, is on its way out.
  if [[ $running && $owner != */"${id%%-*}"[/-]* ]]; then
    [[ $stack == - ]] && stack="something other than muster" || stack="another stack, $stack"
    fail "On $name, the container $container belongs to $stack. Give this one its own container_name."
  fi
  # What is left of an attempt that failed in a later hook is taken up again.
  [[ $running != true || $made_from != "$container_token" || $(cat "$node/prepared" 2>/dev/null) != "$recipe" ]] || return 0
  rm -f "$node/prepared"
  { [[ ! $running ]] || remove_container "$container"; } && remove_containers "$key" || exit

  if [[ $pull ]] || ! docker_cli image inspect "$image" &>/dev/null; then
    say_phase "docker pull"
    docker_step "$pull_seconds" "docker pull $image (docker.pull_timeout is $pull_seconds s)" docker_cli pull "$image"
  fi
  say_phase "docker run"
  docker_step 600 "docker run, with docker.run_options," create_container
  # The container's user is rarely the one that owns a forwarded agent's socket.
  [[ $run_options != *SSH_AUTH_SOCK* ]] || docker_cli exec -u 0 "$container" chmod a+rw /ssh-agent 2>/dev/null
  on_node install_shim && together "node/$key/container" "${container_setup[@]}" || exit
  echo "$recipe" >"$node/prepared"
}

# docker_step SECONDS WHAT COMMAND...
docker_step() {
  rm -f "$node/docker.log"
  logged "$node/docker.log" "$1" "${@:3}" </dev/null || fail_with "$node/docker.log" $? "On $name, $2"
}

# Docker may be on the login's PATH only, or be a rootless one that the login names. Deletes read what is found.
find_docker() {
  local found
  # shellcheck disable=SC2016 # The login shell expands these.
  found=$(echo 'command -v docker && echo "$DOCKER_HOST"' | shell='' login_shell "node/$key/container")
  [[ $found ]] || fail "On $name, docker is not on the login's PATH."
  echo "$found" >"$folder/docker.new"
  docker_cli_from "$folder/docker.new" version >/dev/null || fail "On $name, Docker does not answer. Is it running, and is $(id -un) in its group?"
  mv -f "$folder/docker.new" "$folder/docker"
}

create_container() {
  local options=() ours=(--label "$(owner_label)" --label "muster.node=$key" --label "muster.stack=$stack_name" --label "muster.token=$container_token")
  # The options are shell, as a hook is. They are evaluated in a login shell, which hands back the words.
  local word
  # shellcheck disable=SC2016 # The login shell expands it.
  while IFS= read -r -d '' word; do options+=("$word"); done < <(
    printf 'set -e; muster_options=(%s\n); printf "%%s\\0" "${muster_options[@]}" end' "$run_options" | shell='' login_shell "node/$key/container"
  )
  ((${#options[@]} > 0)) || return
  unset "options[$((${#options[@]} - 1))]"
  hide_secret_variables
  add_binds && add_gpus || return
  docker_cli run --detach --name "$container" --net=host --shm-size=8g "${ours[@]}" "${options[@]}" "$image" sleep infinity
}

# `-e NAME=secret` becomes `-e NAME`, with the value in the client's environment and so out of the process list.
hide_secret_variables() {
  local i secret flag pair
  for i in "${!options[@]}"; do
    case ${options[i]} in
      --env=*=*) flag=--env= ;;
      -e?*=*) flag=-e ;;
      *) flag='' ;;
    esac
    [[ $flag || ($i != 0 && ${options[i - 1]} =~ ^(-e|--env)$ && ${options[i]} == *=*) ]] || continue
    pair=${options[i]#"$flag"}
    for secret in "${secrets[@]}"; do
      [[ $pair != *"$secret"* ]] || { export "MUSTER_HIDDEN_$pair" && options[i]=$flag${pair%%=*}; }
    done
  done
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
  [[ ! ${options[*]} =~ --(gpus|runtime|device) ]] || return 0
  if [[ $detect_runtime && -e /dev/nvidiactl && $(docker_cli info --format '{{.Runtimes}}') == *nvidia* ]]; then
    ours+=(--runtime=nvidia)
  fi
  [[ $gpus ]] || return 0
  [[ ! -e /dev/nvidiactl ]] || ours+=(--gpus all)
  [[ ! -e /dev/kfd ]] || ours+=(--device /dev/kfd --device /dev/dri)
}

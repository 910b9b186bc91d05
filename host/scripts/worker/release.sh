# Undoes all that the stack did on a host.

# Sets all_bases to the stack's folders on this host. A worker with a path of its own adds one.
find_bases() {
  local base
  all_bases=()
  [[ ! -e $folder/bases ]] || while IFS= read -r base; do all_bases+=("$base"); done <"$folder/bases"
  all_bases+=("$folder")
}

# disk_token_in BASE: a link with a random target, which the first host to probe that disk has made.
disk_token_in() {
  printf %s "${1%/*/*}/.shared/disk"
}

# Removes ROOT/.muster/STACK/HOST/ID, then the three folders above it if they are empty.
remove_base() {
  [[ $1 == *.muster/*/*/"${folder##*/}" ]] || return 0
  local root=${1%.muster/*}
  [[ $(readlink "${root}tree") != "${1#"$root"}/tree" ]] || rm -f "${root}tree"
  # Another stack may be cloning one of its environments.
  rm -f -- "$1"/runs/.python/*/.muster-whole 2>/dev/null
  rm -rf -- "$1" 2>/dev/null || { chmod -R u+rwX -- "$1" 2>/dev/null; rm -rf -- "$1"; } || return
  rm -f -- "$(disk_token_in "$1")"
  rmdir -- "${1%/*}" "$(places_in "$1")" "${1%/*/*}/.shared" "${1%/*/*}" "${1%/*/*/*}" 2>/dev/null || :
}

owner_label() {
  local mark
  mark=$(mark '')
  echo "muster.owner=${mark#*=}"
}

# docker_cli_from FILE ARGUMENT...: the file holds the client's path, and DOCKER_HOST if the login sets one.
docker_cli_from() {
  local client=docker address=
  [[ ! -e $1 ]] || { read -r client && read -r address; } <"$1"
  "${muster_unsealed[@]}" "$client" ${address:+--host "$address"} "${@:2}"
}

docker_cli() {
  docker_cli_from "$folder/docker" "$@"
}

# share_files CONTAINER: lets the host's user change what the container's user wrote in our folders.
share_files() {
  local from to ours=()
  while IFS= read -r from && IFS= read -r to; do
    [[ $from != */.muster/*/*/"${folder##*/}"/* && $from != */.muster/*/.shared/* ]] || ours+=("$to")
  done < <(docker_cli container inspect --format '{{range .Mounts}}{{println .Source}}{{println .Destination}}{{end}}' "$1")
  ((${#ours[@]} > 0)) && docker_cli start "$1" &>/dev/null || return 0
  # A file that is touched needlessly would count as changed. The image may have no find.
  docker_cli exec -u 0 "$1" find "${ours[@]}" ! -type l \( ! -perm -666 -o -type d ! -perm -111 \) -exec chmod a+rwX {} + &>/dev/null ||
    docker_cli exec -u 0 "$1" chmod -R a+rwX "${ours[@]}" &>/dev/null
}

remove_container() {
  share_files "$1"
  docker_cli stop -t 2 "$1" >/dev/null
  # One that was run with --rm is gone by now.
  docker_cli rm -f "$1" &>/dev/null || ! docker_cli container inspect "$1" &>/dev/null
}

# remove_containers NODE: the node's, or if that is empty, all of the stack's.
remove_containers() {
  local ids id
  ids=$(docker_cli ps -aq --filter "label=$(owner_label)" ${1:+--filter "label=muster.node=$1"}) || return
  [[ ! $ids ]] || save_elsewhere "$1" || return
  for id in $ids; do remove_container "$id" || return; done
}

# The controller keeps shells open here. When a link is cut, sshd may not know for hours that one has lost its client.
stop_other_shells() {
  local mark marker=MUSTER_SHELL pid session
  set_mark ''
  # shellcheck disable=SC2013 # These paths are plain words.
  for pid in $(grep -lzasxF -- "$mark" /proc/[0-9]*/cmdline); do
    read -r pid _ _ session _ < <(process_table "${pid//[^0-9]/}")
    [[ ! $pid || $pid == "$$" || $pid != "$session" ]] || kill -HUP "$pid" 2>/dev/null
  done
  return 0
}

release() {
  local base
  [[ ! -d $folder/jobs ]] || release_jobs || return
  stop_owned '' || return
  [[ ! -e $folder/guests ]] || stop_guests || return
  [[ ! -d $folder/network ]] || (remove_parts) || return
  keep_every_task_file || return
  if [[ -e $folder/docker ]]; then
    remove_containers '' || return
  elif [[ ! -e $folder ]]; then
    # With the records gone, it is not known whether this host ever had Docker.
    remove_containers '' 2>/dev/null
  fi
  set -- "/tmp/muster-gpu",*,*,"${folder##*/}",*
  [[ ! -e $1 ]] || rmdir "$@" 2>/dev/null
  base=${folder##*/} && set -- "/tmp/muster-ticket,${base%%-*}",*
  [[ ! -e $1 ]] || rmdir "$@" 2>/dev/null
  settle_stores || return
  find_bases
  for base in "${all_bases[@]}"; do
    remove_base "$base" || return
  done
  [[ $OSTYPE != linux* ]] || stop_other_shells
}

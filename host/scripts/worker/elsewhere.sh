# A VM's disk and a container's go when they do. So once a run's ranks have ended, what has been written there since it
# started is put in a store of its own, runs/NONCE/.elsewhere.WORKER.

# save_elsewhere [NODE]: from that node's container alone, or else from the VM's home and from every container.
save_elsewhere() {
  local current of_node=$1 home=''
  [[ -d $folder/machine || -e $folder/docker ]] && read -r current 2>/dev/null <"$folder/current" || return 0
  # collect: [] asks for the logs alone.
  [[ ! -e $folder/collect || -s $folder/collect ]] || return 0
  [[ $of_node || ! -d $folder/machine ]] || home=$HOME
  each_store save_for_store
}

save_for_store() {
  local worker=${1##*/} into=${1%/*}/.elsewhere.${1##*/}
  [[ $1 == "$base/runs/$current/"[!.]* ]] || return 0
  # A container is about to go even if its ranks are still there.
  [[ $of_node || -e $1/over ]] || ! has_marked "run/$current/$worker/supervisor" || return 0
  # Workers share the home, so the first one gets its files.
  [[ ! $home ]] || { (copy_newer "$1/started" "$into" "$home") && home=''; } || return
  # One that has been made since holds nothing of this run's.
  [[ -s $1/container && ${of_node:-$worker} == "$worker" && ! $folder/nodes/$worker/prepared -nt $1/started ]] || return 0
  save_from_container "$1" "$into"
}

# save_from_container RUN INTO
save_from_container() {
  local id
  id=$(docker_cli ps -aq --filter "label=$(owner_label)" --filter "label=muster.node=${1##*/}")
  [[ $id ]] || return 0
  if docker_cli start "$id" &>/dev/null; then
    # The stack's folder is there too, with nothing but its mounts and what a rank has put beside them.
    { declare -f copy_newer copy_newer_below copy_batch is_disposable && printf 'copy_newer %q %q / %q || exit 9' "$1/started" "$2" "$base"; } |
      docker_cli exec -i -u 0 "$id" bash --norc -p -s
    case $? in
      0) return 0 ;;
      # Half of it would only keep the disk full.
      9) docker_cli exec -u 0 "$id" rm -rf "$2"; return 1 ;;
    esac
  fi
  [[ -d $2 ]] && return
  echo "The container $(<"$1/container") does not start, and may hold files that the ranks wrote. Take them with docker cp, and remove it with docker rm." >&2
  return 1
}

# copy_newer THAN INTO FOLDER...: for a shell of its own. An image may have no find.
copy_newer() {
  local than=$1 into=$2 top source point mounts=$'\n'
  shopt -s dotglob nullglob
  # What is mounted outlives a container. Of a VM's mounts, its disks do not outlive it.
  while read -r source point _; do
    [[ $3 != / && $source == /dev/* ]] || { printf -v point %b "${point//\\/\\0}" && mounts+=$point$'\n'; }
  done </proc/self/mounts
  mkdir -p "$into" || return
  for top in "${@:3}"; do copy_newer_below "${top%/}" || return; done
}

copy_newer_below() {
  local path files=()
  [[ ! $1 || -r $1 || ! $1 -nt $than ]] || { echo "$1 has changed since the run started, and cannot be read." >&2 && return 1; }
  for path in "$1"/*; do
    if [[ -L $path || $mounts == *$'\n'"$path"$'\n'* || $path == */__pycache__/*.pyc ]]; then
      continue
    elif [[ ${path##*/} == .* && ($1 == '' || $1 == /root || ${1%/*} == /home || $1 == "$HOME") ]]; then
      # In a home, these are programs' settings, caches and credentials.
      continue
    elif [[ -d $path ]]; then
      is_disposable "$path" || copy_newer_below "$path" || return
    elif [[ -f $path && $path -nt $than && ($path -nt $into$path || $path -ot $into$path) ]]; then
      files+=("$path")
      ((${#files[@]} < 500)) || { copy_batch "$into$1" "${files[@]}" && files=(); } || return
    fi
  done
  ((${#files[@]} == 0)) || copy_batch "$into$1" "${files[@]}"
}

# copy_batch INTO FILE...: as links where it can, which take no room. A file that has gone meanwhile is no failure.
copy_batch() {
  local file said
  mkdir -p "$1" || return
  ! { ln -f "${@:2}" "$1" || cp -pf "${@:2}" "$1"; } 2>/dev/null || return 0
  for file in "${@:2}"; do
    rm -f "$1/${file##*/}"
    said=$(cp -p "$file" "$1" 2>&1) || [[ ! -e $file ]] && continue
    rm -f "$1/${file##*/}"
    echo "$file has changed since the run started, and could not be put among its results. If it may go, remove it with muster exec. ($said)" >&2
    return 1
  done
}

# The system's folders, muster's own, and caches and environments, by the marks that their tools leave.
is_disposable() {
  local line=''
  case $1 in
    /bin | /boot | /dev | /etc | /lib | /lib64 | /proc | /run | /sbin | /sys | /tmp | /usr | /var | */.muster | */muster-kept) return 0 ;;
    */lib) [[ ! -e $1/../pyvenv.cfg || ! -L $1/../bin/python ]] || return 0 ;;
  esac
  [[ ! -f $1/CACHEDIR.TAG ]] || read -r line <"$1/CACHEDIR.TAG"
  [[ $line == 'Signature: 8a477f597d28d172789f06886806bc55'* || -e $1/conda-meta/history ]]
}

# unlink_elsewhere STORE: before the next run starts, which could write to the files that the store has links to.
unlink_elsewhere() {
  [[ $1 == "$base"/runs/*/.elsewhere.* && -d $folder/machine ]] || return 0
  if [[ $(verdict_on "$1") == delete ]]; then
    rm -rf "$1"
  else
    # shellcheck disable=SC2016 # That shell expands it.
    find "$1" -type f -links +1 -exec sh -c 'for file; do cp -p "$file" "$0" && mv -f "$0" "$file" || exit; done' "$base/.outputs-link" {} + ||
      fail "What the last run wrote in the home folder on $HOSTNAME is not home, and could not be set aside there, so no run was started over it." \
        "Make room, or copy it with: muster pull"
  fi
}

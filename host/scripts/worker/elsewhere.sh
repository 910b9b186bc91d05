# A VM's disk and a container's go when they do. So what has been written there since the current run started is copied
# into that run's store, and comes home with it.

# save_elsewhere [NODE]: from that node's container alone, or else from the VM's home and from every container.
save_elsewhere() {
  local current of_node=$1 home=''
  [[ -d $folder/machine || -e $folder/docker ]] && read -r current 2>/dev/null <"$folder/current" || return 0
  [[ $of_node || ! -d $folder/machine ]] || home=$HOME
  each_store save_for_store
}

save_for_store() {
  local id worker=${1##*/}
  [[ $1 == "$base/runs/$current/"[!.]* ]] || return 0
  # Workers share the home, so the first one gets its files.
  [[ ! $home ]] || { (copy_newer "$home" "$1") && home=''; } || return
  [[ -s $1/container && ${of_node:-$worker} == "$worker" ]] || return 0
  # One that has been made since holds nothing of this run's.
  [[ ! $folder/nodes/$worker/prepared -nt $1/started ]] || return 0
  id=$(docker_cli ps -aq --filter "label=$(owner_label)" --filter "label=muster.node=$worker")
  [[ $id ]] && docker_cli start "$id" &>/dev/null || return 0
  { declare -f copy_newer copy_newer_below copy_batch is_disposable && printf 'copy_newer / %q || exit 9' "$1"; } |
    docker_cli exec -i -u 0 "$id" bash --norc -p -s
  # Any other failure is that of a container which has died again.
  (($? != 9))
}

# copy_newer FOLDER STORE: for a shell of its own. An image may have no find.
copy_newer() {
  local store=$2 source point mounts=$'\n'
  shopt -s dotglob nullglob
  # What is mounted outlives a container. Of a VM's mounts, its disks do not outlive it.
  while read -r source point _; do
    [[ $1 != / && $source == /dev/* ]] || { printf -v point %b "${point//\\/\\0}" && mounts+=$point$'\n'; }
  done </proc/self/mounts
  copy_newer_below "${1%/}"
}

copy_newer_below() {
  local path files=() to=$store/elsewhere
  for path in "$1"/*; do
    if [[ -L $path || $mounts == *$'\n'"$path"$'\n'* ]]; then
      continue
    elif [[ ${path##*/} == .* && ($1 == '' || $1 == /root || ${1%/*} == /home || $1 == "$HOME") ]]; then
      # In a home, these are programs' settings, caches and credentials.
      continue
    elif [[ -d $path ]]; then
      is_disposable "$path" || copy_newer_below "$path" || return
    elif [[ -f $path && $path -nt $store/started && ($path -nt $to$path || $path -ot $to$path) ]]; then
      files+=("$path")
      ((${#files[@]} < 500)) || { copy_batch "$to$1" "${files[@]}" && files=(); } || return
    fi
  done
  ((${#files[@]} == 0)) || copy_batch "$to$1" "${files[@]}"
}

# copy_batch INTO FILE...: a file that has gone meanwhile is no failure. Where there is no room for a copy, a link will do.
copy_batch() {
  local file said
  mkdir -p "$1" || return
  ! cp -pf "${@:2}" "$1" 2>/dev/null || return 0
  for file in "${@:2}"; do
    said=$(cp -pf "$file" "$1" 2>&1) && continue
    rm -f "$1/${file##*/}"
    ln "$file" "$1" 2>/dev/null || [[ ! -e $file ]] && continue
    echo "$file has changed since the run started, and could not be put among its results ($said)" >&2
    return 1
  done
}

# The system's folders, muster's own, and those that remakeable.ts knows by their marks.
is_disposable() {
  local line=''
  case $1 in
    /bin | /boot | /dev | /etc | /lib | /lib64 | /proc | /run | /sbin | /sys | /tmp | /usr | /var) return 0 ;;
    */.muster | */muster-kept | */__pycache__) return 0 ;;
  esac
  [[ ! -f $1/CACHEDIR.TAG ]] || read -r line <"$1/CACHEDIR.TAG"
  [[ $line == 'Signature: 8a477f597d28d172789f06886806bc55'* || -e $1/conda-meta/history || ($1 == */lib && -e $1/../pyvenv.cfg) ]]
}

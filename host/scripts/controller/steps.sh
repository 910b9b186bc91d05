# What the Commands' creates and updates run. The program puts this in the stack's work folder at each `up`.

# step apply|remove CREATE DELETE: what each Command's script ends with.
# shellcheck disable=SC1091 # up writes it.
step() {
  if [[ $1 == remove ]]; then "$3"; else . "$work/controller.sh" && eval "$2"; fi </dev/null
}

# bash reads a pipe byte by byte, which would take longer than most calls do, so cat reads it.
# shellcheck disable=SC2016 # The host expands it.
with_kit() {
  printf '%s\n%s\n' "$opening" 'muster_script=$(cat); eval "$muster_script"'
  cat "$worker_kit" && printf '{ ' && verb_line "$1" && printf '; } </dev/null\n'
}

# call VERB [READER...]: prints the host's reply. The scripts are sent only if it lacks them, or if is_new says so.
call() {
  local status=96 verb=$1 own=seconds_$1
  local limit=${seconds:-${!own}}
  shift
  log_in || return
  (($# > 0)) || set -- skip_banner
  [[ $is_new ]] || { ask "$limit" "$@" < <(with_stored_kit "$kit_version" "$verb"); status=$?; }
  ((status != 96)) || { ask "$limit" "$@" < <(with_kit "$verb"); status=$?; }
  case $status in
    124) echo "$name did not answer within $limit s." >&2 ;;
    255) unreachable ;;
  esac
  return "$status"
}

# follow PHASE KIND VERB: as call, for one that may take long. Of KIND hooks, each is a phase of its own.
follow() {
  phase "$1"
  progress=$2 call "$3" take_progress "$1"
}

# interruptible COMMAND...: for what the next up can take over on the host. A shared connection keeps its stderr open
# until the host has finished, and Pulumi would wait for that after Ctrl-C. So only this shell reads it.
interruptible() {
  local said status
  { said=$("$@" 2>&1 >&7 7>&-); } 7>&1
  status=$?
  [[ ! $said ]] || printf '%s\n' "$said" >&2
  return "$status"
}

claim() {
  local is_new=''
  phase login
  log_in || return
  phase claim
  # Only from here on can the host hold something of ours.
  [[ ! -e $work/clean.$id ]] || { is_new=1 && rm "$work/clean.$id"; }
  [[ ! -e $work/strays.$id ]] || settings+=$'\n'"strays=$(printf %q "$(<"$work/strays.$id")")"
  call claim
}

probe() {
  phase probe
  call probe
}

# The gate of a publish, on a tree that has no manifest yet.
gate() {
  send_tree "$tree" && build_there "build gate"
}

# build_there PHASE: a host that can get uv in no other way asks for this machine's.
build_there() {
  local uv
  [[ $settings == *python_kind=* ]] && uv=$(command -v uv) && settings+=$'\n'"uv_offered=$(printf %q "$(uname -sm)")"
  follow "$1" lines build
  set -- "$1" $?
  (($2 == 95)) || return "$2"
  settings+=$'\nuv_sent=1'
  send_mount "$uv" "$folder/uv" -L >&2 && follow "$1" lines build
}

build() {
  local manifest
  manifest=$(cat "$work/published/.fdl-run.yml" 2>/dev/null)
  [[ $manifest ]] || { echo "No run is published on this machine. Run up again." >&2 && return 1; }
  send_tree "$work/published" || return
  settings+=$'\n'"manifest=$(printf %q "$manifest")"
  interruptible build_there build
}

# A node's bring-up, in the documented order. The sources of its mounts come with the kit, since another checkout has others.
bring_up() {
  local said i
  settings+=$'\n'"ray_token=$ray_token asks_token=$asks_token"
  if [[ $has_init ]]; then
    said=$(follow initialization hooks node_init) || return
    [[ ! $said ]] || "${ssh[@]}" -O stop 2>/dev/null
  fi
  # A failed step keeps its old inputs, so only this file says that the host may hold something else.
  : >"$work/syncing.$id.$key"
  for i in "${!mounts[@]}"; do
    phase file_mounts
    send_mount "${mount_sources[i]}" "${mounts[i]}" "${mount_options[@]}" >&2 ||
      { echo "On $name, file_mounts could not copy ${mount_sources[i]} to ${mounts[i]}." >&2 && return 1; }
  done
  rm -f "$work/syncing.$id.$key"
  interruptible follow starting hooks node_start
}

# in_node STEP: the steps that speak to every host at once are written in TypeScript.
in_node() {
  id='' muster_doing='' phase "$1"
  muster_operation=$PPID "${node[@]}" "$1" < <(printf %s "$muster_record")
}

hub() {
  phase "tunnel hub"
  call open_hub
}

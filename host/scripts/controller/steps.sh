# What the Commands' creates and updates run. The program puts this in the stack's work folder at each `up`.
# shellcheck disable=SC2154 # The step sets work, worker_kit, name and settings; site sets id and folder.

# The host's side of a call: its scripts, the settings, then the function. The braces make bash read it all first.
# bash reads a pipe byte by byte, which would take longer than most calls do, so cat reads it.
# shellcheck disable=SC2016 # The host expands it.
script_for() {
  [[ ! $worker_kit ]] || { echo 'eval "$(cat)"' && cat "$worker_kit"; }
  printf '{ folder=%q settings=%q; eval "$settings"; printf "\\nmuster-begins\\n"; cd && %s; } </dev/null\n' \
    "$folder" "$settings" "$1"
}

# call SECONDS FUNCTION: runs a function of the worker scripts on the host, and prints what it prints.
call() {
  local status
  log_in || return
  within "$1" reach < <(script_for "$2") | "${3-skip_banner}" "$4"
  status=${PIPESTATUS[0]}
  case $status in
    124) echo "$name did not answer within $1 s." >&2 ;;
    255) unreachable ;;
  esac
  return "$status"
}

# follow PHASE KIND SECONDS FUNCTION: as call, for one that may take long. Of KIND hooks, each is a phase of its own.
follow() {
  phase "$1"
  call "$3" "progress=$2 $4" take_progress "$1"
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

log_in() {
  connect || unreachable
}

unreachable() {
  echo "$name could not be reached. Check that ssh logs in there with no prompt." >&2
  return 255
}

claim() {
  phase login
  log_in || return
  phase claim
  # Only from here on can the host hold something of ours.
  rm -f "$work/clean.$id"
  [[ ! -e $work/strays.$id ]] || settings+=$'\n'"strays=$(printf %q "$(<"$work/strays.$id")")"
  call 600 claim
}

probe() {
  phase probe
  call 180 probe
}

# The gate of a publish, on a tree that has no manifest yet.
gate() {
  send_tree "$tree" && follow "build gate" lines 86400 build
}

build() {
  local manifest
  manifest=$(cat "$work/published/.fdl-run.yml" 2>/dev/null)
  [[ $manifest ]] || { echo "No run is published on this machine. Run up again." >&2 && return 1; }
  send_tree "$work/published" || return
  settings+=$'\n'"manifest=$(printf %q "$manifest")"
  interruptible follow build lines 86400 build
}

# A node's bring-up, in the documented order. The sources of its mounts come with the kit, since another checkout has others.
bring_up() {
  local said i
  if [[ $has_init ]]; then
    said=$(follow initialization hooks 86400 node_init) || return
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
  interruptible follow starting hooks 86400 node_start
}

# in_node STEP: the steps that speak to every host at once are written in TypeScript.
in_node() {
  id='' muster_doing='' phase "$1"
  muster_operation=$PPID "${node[@]}" "$1" < <(printf %s "$job")
}

hub() {
  phase "tunnel hub"
  call 180 open_hub
}

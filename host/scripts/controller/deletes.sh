# The deletes that are in the work folder and not in the state. None of these fails, since that would halt every later one.
# The ledger's delete has the last word, and removes whatever these have missed.

release_claim() {
  [[ -e $work/clean.$id ]] || release_with "$name" undo release
  "${ssh[@]}" -O exit 2>/dev/null || :
}

take_node_down() {
  undo node_down || :
}

# The hub, or a tunnel at each end.
undo_part() {
  local each
  for each in "${sites[@]}"; do
    (eval "$each" && undo remove_part) || :
  done
}

# Stops the ranks everywhere, and copies their results back. A host that this misses is stopped by the next launch or
# by its claim, and keeps its results until they have been copied.
end_run() {
  local each
  # In a recovery the run goes on, in the same folders. The launch takes what it needs from them.
  [[ ! -e $work/daemon.recovering ]] || return 0
  rm -f "$work/daemon.watch"
  [[ $muster_errand || -e $work/listener.json ]] || grep -qs '"run":' "$work/daemon.ticket" || on_controller stop_owned daemon/ 2
  [[ ! -e $work/watcher.log ]] || on_controller stop_owned watcher/ 2
  in_turns log_in_quietly
  reopen_machines
  for each in "$work"/joined/*; do
    [[ ! -d $each ]] || (site "joined-${each##*/}" "$each" '*' && undo stop_runs) &
  done
  for each in "${sites[@]}"; do
    (eval "$each" && undo stop_runs) &
  done
  wait
  collect --joiners < <(each_site print_site) || :
}

log_in_quietly() {
  connect || : >"$work/silent.$id.$PPID"
}

# shellcheck disable=SC1091 # kit.sh is written at run time.
on_controller() {
  [[ ! -e $work/kit.sh ]] || (cd && folder=$work && . "$work/kit.sh" && "$@") || :
}

withdraw_publish() {
  on_controller withdraw
}

stop_listener() {
  [[ $muster_errand ]] || on_controller stop_owned daemon/ 2
  on_controller stop_owned listener/ 2
  rm -f "$work/listener.json"
}

# shellcheck disable=SC1091 # node.sh is written at run time.
dismiss_daemon() {
  rm -f "$work"/daemon.{duties,recovering}
  # Without muster, the tickets lapse.
  [[ ! -e $work/daemon.ticket ]] || (. "$work/node.sh" && "${node[@]}" withdraw <"$work/daemon.ticket") || rm -f "$work/daemon.ticket"
}

# For a host that a recovery has given up. Whatever else fails, its ranks are stopped first.
clean_returned() {
  rm -f "$work/silent.$id.$PPID"
  undo stop_runs && release_claim && [[ -e $work/clean.$id ]]
}

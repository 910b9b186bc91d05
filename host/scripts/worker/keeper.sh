# Stays with one worker for the whole run, on the host and detached. It starts a supervisor for each attempt, and
# agrees with the other workers, by way of the board, when to stop and when to start again.

keep_supervisor() {
  read_clock
  local attempt=${first_attempt:=0} state verdict="$first_attempt run" heard=$uptime arbiter=''
  local sets kept real place role tender='' have_all_left=1
  use_worker
  use_sets "$run"
  read_timeouts
  ! waits_here || { wait_in_line && read_clock && heard=$uptime; }
  # From here on, staying in touch takes no free space.
  [[ ! $cohort ]] || { overwrite "$run/told" '' && overwrite "$run/verdict" '' && overwrite "$run/.spare-lost" ''; }
  if [[ $cohort && $position == 0 ]]; then
    arbitrate &
    arbiter=$!
  fi
  if [[ $role == holder ]]; then
    tend_sets 2>>"$run/supervisor.log" &
    tender=$!
  fi
  if waits_here || hold_gpus 2>>"$run/supervisor.log"; then
    while run_attempt && await_restart && next_attempt; do :; done
  fi
  # No start is there to tell of it.
  ! waits_here || [[ -e $run/ready ]] || record_unstarted "$run" "its ranks could not be started. See muster logs --step supervisor"
  [[ $state == ok || ! -e $run/ready ]] || ((!recovers)) || keep_gpus
  release_gpus
  [[ $state != ok ]] || drop_large_inputs
  [[ $role != mount ]] || leave_mount
  [[ ! -e $run/stop ]] || state=stopped
  # The first worker waits for this word, and a keeper that is over may be killed at once.
  [[ ! $role || $verdict == *lost* ]] || tell "${state:-failed} left"
  [[ $tender && -e $run/ready ]] || : >"$run/over"
  until tell "${state:-failed} left" || [[ -e $run/stop ]] || ! before $((heard + silence + 1)); do sleep 1; done
  [[ ! $arbiter ]] || wait $arbiter || have_all_left=''
  # The others use the first worker's checkpoint folder for as long as they run.
  [[ ! $tender ]] || { overwrite "$sets/closing" "$(how_run_ended)" || kill $tender; wait $tender; : >"$run/over"; }
  exit
}

# For close_sets. Where a worker has fallen silent, the others' failure is no fault of their checkpoint's.
how_run_ended() {
  local said="0 ${state/ok/succeeded}"
  [[ ! $cohort ]] || read_board
  if [[ $said == *succeeded ]]; then
    echo succeeded
  elif [[ $have_all_left && $(settled_attempt) != "$attempt" ]] && { [[ $said == *failed ]] || grep -qsE ' (halted|stalled|[1-9][0-9]* exited) ' "$run"/rank-*.exit; }; then
    echo failed
  elif [[ -e $run/stop ]]; then
    echo stopped
  else
    echo killed
  fi
}

# Sets state. It is false if the ranks could not even be started.
run_attempt() {
  read_clock
  local active_at=$uptime
  echo "$attempt" 1<>"$run/attempt"
  [[ ! $role ]] || rm -f "$sets/ranks-ended"
  (
    settings+=$'\n'attempt=$attempt
    if [[ $role == copy ]]; then tend_copy 2>>"$run/supervisor.log" & fi
    logged "$run/supervisor.log" 999999999 in_worker "run/$nonce/$key/session" supervise
    on_node "stop_owned run/$nonce/$key/session 2; stop_owned run/$nonce/$key/rank $stop_seconds"
    [[ ! $role ]] || : >"$sets/ranks-ended"
    [[ $role != guest ]] || echo "$attempt" >"$place/guests/$position"
    wait
  ) &
  local supervisor=$!
  while kill -0 $supervisor 2>/dev/null; do
    read_state
    # A worker is ready for the next attempt only once all that it started is gone.
    [[ $state == failing ]] || state=running
    [[ $state == failing ]] || ! is_quiet || state=quiet
    confer "$state"
    [[ $verdict != "$attempt stall" || -e $run/stalled ]] || echo "$stall_seconds" | put "$run/stalled"
    [[ $verdict == "$attempt run" ]] || : >"$run/halt"
    if is_ending; then nap 0.1; else nap 0.3; fi
  done
  read_state
  [[ $state == ok || $state == degraded ]] || state=failed
  [[ -e $run/ready ]]
}

await_restart() {
  [[ $cohort ]] && ((attempt < max_restarts)) || return
  while confer "$state" && [[ ! -e $run/stop ]]; do
    case $verdict in
      "$attempt run" | "$attempt halt" | "$attempt stall" | "$attempt settle") ;;
      "$((attempt + 1)) run" | "$((attempt + 1)) halt") return 0 ;;
      *) break ;;
    esac
    nap 0.3
  done
  return 1
}

# The exits go before the number rises, so that nobody takes an old one for the new attempt's.
next_attempt() {
  attempt=$((attempt + 1)) state=failed
  [[ $role != copy && $role != guest ]] || while_conferring renew_copy || return
  cat "$run"/rank-*.exit 2>/dev/null | tagged $((attempt - 1)) >>"$run/rank-$first_rank.earlier"
  rm -f "$run"/rank-*.exit "$run"/{halt,stalled}
}

# while_conferring COMMAND...: stays in touch while it runs, and gives it up unless the attempt is still to start.
while_conferring() {
  local job
  "$@" 2>>"$run/supervisor.log" &
  job=$!
  while kill -0 $job 2>/dev/null; do
    confer starting
    [[ $verdict =~ ^$attempt\ (run|halt) && ! -e $run/stop ]] || { kill $job; stop_owned "run/$nonce/$key/pool" 1; return 1; }
    nap 0.1
  done
  wait $job && return
  tell_ranks_log "the checkpoint could not be shared among the workers, so there is no restart. See muster logs --step supervisor"
  return 1
}

# confer STATE: tells the board, and sets verdict.
confer() {
  local said pause=1
  renew_gpus
  if [[ ! $cohort ]]; then
    read_timeouts
    [[ $1 != quiet ]] || verdict="$attempt stall"
    return 0
  fi
  # Told anything else, the others would halt, and a run that was stopped would count as failed.
  [[ ! -e $run/stop ]] || { tell stopped; return 0; }
  tell "$1"
  # Each question costs the first worker's host a process or two, so a large run that is going well asks less often.
  [[ ($1 != running && $1 != quiet) || $verdict != "$attempt run" ]] || ((cohort <= 8 || silence < 30)) || pause=$((cohort < 32 ? 3 : 7))
  read_clock
  if ((uptime - ${asked_at:--3} >= pause && (!recovers || uptime - heard <= silence || uptime - ${asked_at:--3} > silence))); then
    read_board && [[ $said ]] && heard=$uptime && verdict=$said
    asked_at=$uptime
    read_timeouts
  fi
  read_clock
  ((uptime - heard <= silence)) || verdict="$attempt lost 0"
  # A replacement may be about to start. run/lifecycle/loss.ts counts on these times.
  [[ $verdict != *lost* ]] || ((!recovers || stop_seconds <= 3)) || overwrite "$run/grace" 3
  case $verdict in
    *stopped) : >"$run/stop" ;;
    *lost*) [[ -e $run/lost ]] || { overwrite "$run/.spare-lost" "${verdict##* }" && mv -f "$run/.spare-lost" "$run/lost"; } ;;
  esac
  return 0
}

# tell STATE: on a change, and otherwise often enough to be known alive.
tell() {
  [[ $cohort ]] || return 0
  read_clock
  [[ "$attempt $1" != "$told" ]] || ((uptime - told_at > (recovers && cohort <= 8 ? 1 : silence < 30 ? silence / 3 : 10))) || return 0
  write_board "$uptime $attempt $1" && told="$attempt $1" told_at=$uptime
}

# An edit of these comes by way of the claim.
read_silence() {
  local seconds
  ! read -r seconds 2>/dev/null <"$folder/silence" || silence=$seconds
  [[ ! -s $folder/timeouts ]] || read -r stop_seconds stall_seconds recovers <"$folder/timeouts"
}

# The supervisor may be in a container, which sees only the run's folder.
read_timeouts() {
  read_silence
  [[ ${stop_seconds:=10} == "$told_grace" ]] || { overwrite "$run/grace" "$stop_seconds" && told_grace=$stop_seconds; }
}

# Stays with one worker for the whole run, on the host and detached. It starts a supervisor for each attempt, and
# agrees with the other workers, by way of the board, when to stop and when to start again.

keep_supervisor() {
  read_clock
  local attempt=${first_attempt:=0} state verdict="$first_attempt run" heard=$uptime arbiter=''
  use_worker
  read_timeouts
  # From here on, staying in touch takes no free space.
  [[ ! $cohort ]] || { overwrite "$run/told" '' && overwrite "$run/verdict" '' && overwrite "$run/.spare-lost" ''; }
  if [[ $cohort && $position == 0 ]]; then
    arbitrate &
    arbiter=$!
  fi
  if hold_gpus 2>>"$run/supervisor.log"; then
    while run_attempt && await_restart && next_attempt; do :; done
  fi
  [[ $state == ok || ! -e $run/ready ]] || ((!recovers)) || keep_gpus
  release_gpus
  : >"$run/over"
  [[ ! -e $run/stop ]] || state=stopped
  until tell "${state:-failed} left" || [[ -e $run/stop ]] || ! before $((heard + silence + 1)); do sleep 1; done
  [[ ! $arbiter ]] || wait $arbiter
  exit
}

# Sets state. It is false if the ranks could not even be started.
run_attempt() {
  read_clock
  local active_at=$uptime
  echo "$attempt" 1<>"$run/attempt"
  (
    settings+=$'\n'attempt=$attempt
    logged "$run/supervisor.log" 999999999 in_worker "run/$nonce/$key/session" supervise
    on_node "stop_owned run/$nonce/$key/session 2; stop_owned run/$nonce/$key/rank $stop_seconds"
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
  local said_of_self=$state
  [[ $cohort ]] && ((attempt < max_restarts)) || return
  [[ ! $checkpoint ]] || said_of_self+=$(checkpoint_news)
  while confer "$said_of_self" && [[ ! -e $run/stop ]]; do
    [[ ! $checkpoint ]] || note_if_finished
    case $verdict in
      "$attempt pool "*) [[ $said_of_self == pooled ]] || while_conferring pooling "^$attempt pool " give_to_pool "${verdict##* }" || break
        said_of_self=pooled ;;
      "$attempt run" | "$attempt halt" | "$attempt stall") ;;
      "$((attempt + 1)) run" | "$((attempt + 1)) halt") return 0 ;;
      *) break ;;
    esac
    nap 0.3
  done
  return 1
}

# While the other workers go on, this one's folder can be part of a set.
note_if_finished() {
  if [[ $state == ok && $verdict == "$attempt run" ]]; then
    [[ -e $run/sets/finished ]] || : >"$run/sets/finished"
  elif [[ -e $run/sets/finished ]]; then
    rm -f "$run/sets/finished"
  fi
}

# The exits go before the number rises, so that nobody takes an old one for the new attempt's.
next_attempt() {
  attempt=$((attempt + 1)) state=failed
  [[ ! $checkpoint ]] || while_conferring starting "^$attempt (run|halt)" take_from_pool || return
  cat "$run"/rank-*.exit 2>/dev/null | tagged $((attempt - 1)) >>"$run/rank-$first_rank.earlier"
  rm -f "$run"/rank-*.exit "$run"/{halt,stalled}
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

# Stays with one worker for the whole run, on the host and detached. It starts a supervisor for each attempt, and
# agrees with the other workers, by way of the board, when to stop and when to start again.

keep_supervisor() {
  local attempt=0 state verdict='0 run' heard=$SECONDS arbiter=''
  use_worker
  # From here on, staying in touch takes no free space.
  [[ ! $cohort ]] || { overwrite "$run/told" '' && overwrite "$run/verdict" '' && overwrite "$run/.spare-lost" ''; }
  if [[ $cohort && $position == 0 ]]; then
    arbitrate &
    arbiter=$!
  fi
  if hold_gpus 2>>"$run/supervisor.log"; then
    while run_attempt && await_restart; do next_attempt; done
  fi
  release_gpus
  : >"$run/over"
  [[ ! -e $run/stop ]] || state=stopped
  until tell "${state:-failed} left" || [[ -e $run/stop ]] || ((SECONDS - heard > silence)); do sleep 1; done
  [[ ! $arbiter ]] || wait $arbiter
  exit
}

# Sets state. It is false if the ranks could not even be started.
run_attempt() {
  echo "$attempt" 1<>"$run/attempt"
  (
    settings+=$'\n'attempt=$attempt
    logged "$run/supervisor.log" 999999999 in_worker "run/$nonce/$key/session" supervise
    on_node "stop_owned run/$nonce/$key/session 2; stop_owned run/$nonce/$key/rank"
  ) &
  local supervisor=$!
  while kill -0 $supervisor 2>/dev/null; do
    read_state
    # A worker is ready for the next attempt only once all that it started is gone.
    [[ $state == failing ]] || state=running
    confer "$state"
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
      "$attempt run" | "$attempt halt") nap 0.3 ;;
      "$((attempt + 1)) run" | "$((attempt + 1)) halt") return 0 ;;
      *) break ;;
    esac
  done
  return 1
}

# The exits go before the number rises, so that nobody takes an old one for the new attempt's.
next_attempt() {
  cat "$run"/rank-*.exit 2>/dev/null | tagged "$attempt" >>"$run/rank-$first_rank.earlier"
  rm -f "$run"/rank-*.exit "$run/halt"
  attempt=$((attempt + 1))
}

# confer STATE: tells the board, and sets verdict.
confer() {
  local said pause=1
  [[ $cohort ]] || return 0
  # Told anything else, the others would halt, and a run that was stopped would count as failed.
  [[ ! -e $run/stop ]] || { tell stopped; return 0; }
  tell "$1"
  # Each question costs the first worker's host a process or two, so a large run that is going well asks less often.
  [[ $1 != running || $verdict != "$attempt run" ]] || ((cohort <= 8 || silence < 30)) || pause=$((cohort < 32 ? 3 : 7))
  if ((SECONDS - ${asked_at:--3} >= pause)); then
    read_board && [[ $said ]] && heard=$SECONDS && verdict=$said
    asked_at=$SECONDS
    # An edit of unreachable_timeout comes by way of the claim.
    read_silence
  fi
  ((SECONDS - heard <= silence)) || verdict="$attempt lost 0"
  case $verdict in
    *stopped) : >"$run/stop" ;;
    *lost*) [[ -e $run/lost ]] || { overwrite "$run/.spare-lost" "${verdict##* }" && mv -f "$run/.spare-lost" "$run/lost"; } ;;
  esac
  return 0
}

# tell STATE: on a change, and otherwise often enough to be known alive.
tell() {
  [[ $cohort ]] || return 0
  [[ "$attempt $1" != "$told" ]] || ((SECONDS - told_at > (silence < 30 ? silence / 3 : 10))) || return 0
  write_board "$SECONDS $attempt $1" && told="$attempt $1" told_at=$SECONDS
}

read_silence() {
  local seconds
  ! read -r seconds 2>/dev/null <"$folder/silence" || silence=$seconds
}

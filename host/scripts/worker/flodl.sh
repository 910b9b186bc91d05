# Under run.launcher: flodl, a worker starts the binary as an agent, which starts the ranks itself. The first worker
# also starts it as the launcher. Both exit 0 when ranks have crashed, so the verdict is read from what they print.

watch_flodl() {
  local log=$run/rank-$first_rank.log from launcher='' status
  unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
  begin_log "$first_rank"
  touch "$log" && from=$(($(wc -c <"$log") + 1))
  if ((first_rank == 0)); then
    (pid_file=/dev/null start_rank "${launcher_env[@]}") >>"$log" 2>&1 &
    launcher=$!
    end_if_wedged &
  fi
  await_turn >>"$log" && (start_rank "${agent_env[@]}") >>"$log" 2>&1
  status=$?
  read_what_flodl_said
  if [[ $status != 0 ]] && ! grep -q '^cluster agent: joined' "$run/flodl.said"; then
    record_flodl_exits exited
  elif [[ ! $launcher ]]; then
    # floDl may go on without this worker's ranks, so their end is not to halt the others.
    record_flodl_exits lost
  else
    wait $launcher || status=$?
    read_what_flodl_said
    # Where the launcher alone knows of a loss, it is put down to this worker.
    ! grep -qE 'rank_lost .*heartbeat|launcher: .*DEGRADED' "$run/flodl.said" || ((status)) ||
      { status=1 && echo "muster: floDl has lost a rank, so the run counts as failed" >>"$log"; }
    record_flodl_exits exited
  fi
}

read_what_flodl_said() {
  tail -c "+$from" "$log" | grep -aE '^cluster (agent|launcher): |ddp: \[critical\] rank_lost ' >"$run/flodl.said"
}

# After these, floDl's launcher kills the agents that it has started itself, and would wait for ours for ever.
end_if_wedged() {
  local fatal='^cluster launcher: (ClusterCoordinator start failed|rendezvous server error)'
  ! grep -aqE "$fatal" < <(exec tail --pid="$launcher" -s 0.3 -f -c "+$from" "$log" 2>/dev/null) || stop_owned "$scope"
}

# record_flodl_exits HOW: that of a rank which has failed.
record_flodl_exits() {
  local slot numbered=$first_rank
  [[ ! $(<"$run/flodl.said") =~ joined\ as\ rank\(s\)\ \[([0-9]+) ]] || numbered=${BASH_REMATCH[1]}
  for ((slot = 0; slot < rank_count; slot++)); do
    if grep -q "^cluster agent: rank $((numbered + slot)) of .* exited with" "$run/flodl.said"; then
      record_exit $((first_rank + slot)) 1 "$1"
    else
      record_exit $((first_rank + slot)) "$status" "$( ((status)) && echo "$1")"
    fi
  done
}

# An agent gives up after 30 s, so it waits for the launcher. floDl numbers ranks as their agents arrive, so it also waits
# for those before it. That is cut short, since a program may load its data first, and they would then do so in turn.
await_turn() {
  read_clock
  local patience=$((uptime + 3600)) turn_at=''
  while ! is_ending; do
    if [[ $(within 5 launcher_state 2>/dev/null) =~ \"joined_ranks\":\ *([0-9]+) ]]; then
      read_clock
      ((BASH_REMATCH[1] < first_rank && uptime < ${turn_at:=$((uptime + 3 + 3 * position))})) || return 0
    fi
    [[ ! $launcher ]] || kill -0 "$launcher" 2>/dev/null || { echo "muster: the launcher ended before its window opened" && return 1; }
    before "$patience" || { echo "muster: the launcher at ${flodl[*]} has not opened its window" && return 1; }
    sleep 0.3
  done
  return 1
}

launcher_state() {
  exec 3<>"/dev/tcp/${flodl[0]}/${flodl[1]}" && printf 'GET /state.json HTTP/1.1\r\nHost: flodl\r\nConnection: close\r\n\r\n' >&3 &&
    exec head -c 1000000 <&3
}

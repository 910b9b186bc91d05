# Under run.launcher: flodl, a worker starts the binary as an agent, which starts the ranks itself. The first worker
# also starts it as the launcher. Both exit 0 when ranks have crashed, so the verdict is read from what they print.

watch_flodl() {
  local log=$run/rank-$first_rank.log from launcher='' status rank own
  unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
  ((attempt == 0)) || echo "muster: restart $attempt" >>"$log"
  touch "$log" && from=$(($(wc -c <"$log") + 1))
  if ((first_rank == 0)); then
    (start_rank "${launcher_env[@]}") >>"$log" 2>&1 &
    launcher=$!
  fi
  await_turn >>"$log" && (start_rank "${agent_env[@]}") >>"$log" 2>&1
  status=$?
  [[ ! $launcher || $status != 0 ]] || { wait $launcher; status=$?; }
  tail -c "+$from" "$log" | grep -aE '^cluster (agent|launcher): ' >"$run/flodl.said"
  # Where the launcher alone knows of a loss, it is put down to this worker's first rank.
  [[ $status != 0 ]] || grep -q '^cluster agent: rank [0-9]* of .* exited with' "$run/flodl.said" ||
    ! grep -q DEGRADED "$run/flodl.said" || status=1
  for ((rank = first_rank; rank < first_rank + rank_count; rank++)); do
    own=$status
    ! grep -q "^cluster agent: rank $rank of .* exited with" "$run/flodl.said" || own=1
    record_exit $rank $own
  done
}

# floDl numbers ranks as their agents arrive, and an agent gives up after 30 s. So each waits for those before it.
await_turn() {
  local patience=$((SECONDS + 3600))
  until [[ $(within 5 launcher_state 2>/dev/null) =~ \"joined_ranks\":\ *([0-9]+) ]] && ((BASH_REMATCH[1] >= first_rank)); do
    ! is_ending || return 1
    [[ ! $launcher ]] || kill -0 "$launcher" 2>/dev/null || { echo "muster: the launcher ended before its window opened" && return 1; }
    ((SECONDS < patience)) || { echo "muster: the launcher at ${flodl[*]} has not admitted the ranks before $first_rank" && return 1; }
    sleep 0.3
  done
}

launcher_state() {
  exec 3<>"/dev/tcp/${flodl[0]}/${flodl[1]}" && printf 'GET /state.json HTTP/1.1\r\nHost: flodl\r\nConnection: close\r\n\r\n' >&3 &&
    exec head -c 1000000 <&3
}

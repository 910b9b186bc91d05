# run.stall_timeout. Each keeper says when its ranks have been quiet for that long, and the arbiter rules once all have.

is_quiet() {
  local file
  ((stall_seconds > 0)) || return
  ((SECONDS > ${checked_at:--1})) || { ((SECONDS - active_at > stall_seconds)); return; }
  checked_at=$SECONDS
  for file in "$run"/rank-*.log "$run/sets/written"; do
    [[ ! $file -nt $run/active ]] || { : >"$run/active"; active_at=$SECONDS; break; }
  done
  ((SECONDS - active_at > stall_seconds))
}

# The supervisor's part. With PYTHONFAULTHANDLER set, Python answers ABRT with the stack of each thread, and ends.
# All are held first, so that none sees another go, and they then print in turn.
dump_stacks() {
  local found born=() pid pythons=() program identity patience log slot
  for ((slot = 0; slot < rank_count; slot++)); do
    log=$run/rank-$((first_rank + slot)).log
    [[ -e ${log%.log}.exit || ! -e $log ]] ||
      echo "muster: no rank has printed or written a checkpoint for $(<"$run/stalled") s. Python's stack traces follow" >>"$log"
  done
  find_owned "$scope"
  for pid in $found; do
    program=$(readlink "/proc/$pid/exe" || ps -o comm= -p "$pid")
    [[ ${program##*/} != [Pp]ython* ]] || pythons+=("$pid")
  done
  signal STOP "${pythons[@]}"
  for pid in "${pythons[@]}"; do
    identity=$(identity_of "$pid") patience=$((SECONDS + 3))
    # A core of a training process may be larger than the disk.
    prlimit --pid "$pid" --core=0:
    signal ABRT "$pid" && signal CONT "$pid"
    while are_running "$identity" && ((SECONDS < patience)); do sleep 0.02; done
  done
} 2>/dev/null

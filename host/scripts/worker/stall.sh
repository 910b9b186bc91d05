# run.stall_timeout. Each keeper says when its ranks have been quiet for that long, and the arbiter rules once all have.

# It compares each file with a mark from a second before, so a step of the clock misleads it for no longer than that.
is_quiet() {
  local file mark=$run/active last=$run/active.next
  ((stall_seconds > 0)) || return
  read_clock
  if ((uptime > checked_at)); then
    ((++checks % 2)) || mark=$run/active.next last=$run/active
    checked_at=$uptime
    : >"$mark"
    for file in "$run"/rank-*.log "$run/sets/written"; do
      [[ $last -nt $file ]] || active_at=$uptime
    done
  fi
  ((uptime - active_at > stall_seconds))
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
    read_clock
    identity=$(identity_of "$pid") patience=$((uptime + 3))
    # A core of a training process may be larger than the disk.
    prlimit --pid "$pid" --core=0:
    signal ABRT "$pid" && signal CONT "$pid"
    while are_running "$identity" && before "$patience"; do sleep 0.02; done
  done
} 2>/dev/null

# What the controller asks of a host about runs: who is ready, start, stop, and how is it going.

hello() {
  [[ ! -e $folder/current ]] || holds "$folder/current" "$nonce" || echo earlier
  each_worker say_hello && echo "port $(free_port) $(free_port)"
}

# A run that has been ended from outside, as by a destroy that got no further, counts as not started.
say_hello() {
  echo "hello $key $(held_nonce)"
  describe_sharing
  ! has_submitted "$run" || { echo "started $key $(<"$run/started")"; return; }
  [[ -e $run/ready && ! -e $run/stop && ! -e $run/lost ]] || return 0
  [[ -e $run/over ]] || is_supervised "$run" || return 0
  echo "started $key $(<"$run/started")"
}

# Below the range that the kernel hands out, and random, since another stack may be choosing too.
free_port() {
  local port
  while port=$((20000 + ${SRANDOM:-$RANDOM} % 9000)); do
    grep -qsi "^ *[0-9]*: [0-9a-f]*:$(printf %04x $port) " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo $port
}

# each_run NONCE FUNCTION: calls it with the folder of each worker that has started that run, or any if it is empty.
each_run() {
  local base run
  find_bases
  for base in "${all_bases[@]}"; do
    for run in "$base/runs/$1"*/*; do
      [[ ! -e $run/started ]] || "$2" "$run" </dev/null
    done
  done
}

ask_to_stop() {
  [[ -e $1/stop ]] || : >"$1/stop"
}

# The supervisors stop their ranks and record how each ended. Whatever outlasts them is stopped from here.
# With only set, any other run is left alone. With keeps_gpus, the run is about to go on.
stop_runs() {
  read_clock
  local began=$uptime grace=5
  each_run "$only" ask_to_stop
  stop_job || return
  while [[ $(each_run "$only" name_if_ending) ]]; do nap 0.1; done
  if has_marked "run/${only:+$only/}"; then
    # rsync is slow to heed TERM, so where nothing of the user's is left there is no grace. Only Linux takes a pattern here.
    [[ $OSTYPE != linux* ]] || has_marked 'run/.*/\(rank\|session\)' || grace=0
    stop_owned "run/${only:+$only/}" $grace || return
  fi
  [[ ! $only ]] || each_run "$only" leave_line
  each_run "$only" await_takers
  each_run "$only" park_checkpoint
  [[ $keeps_gpus ]] || free_gpus
}

# A host that is cut off may still write to a disk that this one shares. It then sees a request to stop that is left there.
stop_through_disk() {
  read_clock
  local folder began=$uptime
  for folder in "${their_folders[@]}"; do each_run "$nonce" ask_to_stop_soon; done
  for folder in "${their_folders[@]}"; do
    while [[ $(each_run "$nonce" name_unless_over) ]] && before $((began + 10)); do nap 0.2; done
  done
}

ask_to_stop_soon() {
  [[ -e $1/over ]] || { overwrite "$1/grace" 3 && ask_to_stop "$1"; }
}

name_unless_over() {
  [[ -e $1/over ]] || echo "${1##*/}"
}

# For a worker whose container is about to go.
stop_ranks_of() {
  read_clock
  local began=$uptime
  each_run '' ask_if_own
  while each_run '' name_if_ending | grep -qxF "$1"; do sleep 0.1; done
}

ask_if_own() {
  [[ ${1##*/} != "$key" ]] || ask_to_stop "$1"
}

# It has been asked to stop at the time in began, and is still within its run.stop_timeout, or is seeing to its checkpoint.
name_if_ending() {
  local seconds=10
  read -r seconds 2>/dev/null <"$1/grace"
  is_supervised "$1" && { before $((began + seconds + 6)) || [[ -e $1/sets/ranks-ended ]]; } && echo "${1##*/}"
}

is_supervised() {
  local above=${1%/*}
  [[ ! -e $1/job ]] || { is_in_job "$1"; return; }
  [[ ! -e $1/over ]] && has_marked "run/${above##*/}/${1##*/}/supervisor"
}

# Undoes a start that failed elsewhere, so that the next attempt does not take this host for started.
abort_start() {
  each_run "$nonce" forget_start
  keeps_gpus=1 stop_runs && park_places
}

forget_start() {
  rm -f "$1/ready"
}

start() {
  open_site
  # open_board has done it on the first worker's host, where it would now end the daemon.
  { [[ $cohort && ! $board_url ]] || keeps_gpus=1 stop_runs; } && save_elsewhere && each_store unlink_elsewhere && guard_outputs &&
    echo "$nonce" | put "$folder/current" && each_worker place_output_inputs && each_worker start_worker && free_gpus || return
  [[ ! ${sbatch[0]} ]] || { submit_job && each_worker prune_runs_of_job; }
}

prune_runs_of_job() {
  prune_runs || :
}

clear_ranks_records() {
  rm -f "$run"/{stop,halt,stalled,lost,taken,ready,over,attempt,delivered,supervisor.log} "$run"/{rank-*.exit,pid-*}
}

start_worker() {
  read_clock
  local patience=$((uptime + 300)) pid
  [[ $(held_nonce) == "$nonce" ]] || fail "$name is refused: it does not hold run $nonce."
  clear_ranks_records && rm -f "$run/job" && expect_turn
  ((first_attempt > 0)) || rm -f "$run"/rank-*.earlier
  { settle_data && note_tree; } || fail "Cannot copy the source to $run on $HOSTNAME. Is the disk full?"
  ((${#hostfile[@]} == 0)) || printf '%s\n' "${hostfile[@]}" >"$run/hostfile" || exit
  echo "$cwd" >"$run/cwd" && printf %s "$container" >"$run/container" && echo "$port" >"$run/started" || exit
  begin_checkpoint || exit
  [[ ! ${sbatch[0]} ]] || return 0
  set -m
  detach_supervisor </dev/null &>/dev/null &
  pid=$!
  set +m
  until [[ -e $run/ready ]]; do
    [[ ! -s $run/waiting || -e $run/over ]] || { echo "waits $key" && break; }
    [[ ! -e $run/over ]] && before "$patience" && kill -0 $pid 2>/dev/null && nap 0.05 && continue
    [[ ! -e $run/taken ]] || echo "taken $key"
    [[ -e $run/ready ]] || fail "The ranks on $name did not start." "$(log_tail "$run/supervisor.log")"
  done
  prune_runs || :
}

# A process group's leader cannot start a session, so the job that job control made forks once more.
detach_supervisor() {
  script_of keep_supervisor | start_owned "run/$nonce/$key/supervisor" "${run_stdin[@]}" "$(mark "run/$nonce/$key/supervisor")"
}

# Of the run that started last on this host.
report() {
  local current
  read -r current 2>/dev/null <"$folder/current" || [[ $current ]] || return 0
  [[ ! $renews_gpus ]] || renew_kept_gpus
  echo "run $current"
  report_job "$current"
  each_run "$current" report_worker
  echo "now ${EPOCHREALTIME:-$(date +%s%N)}"
}

# Who is alive is asked first, so that a supervisor found dead has written all that it will.
report_worker() {
  local file line is_watched=''
  if is_supervised "$1"; then
    is_watched=1
    echo "supervised ${1##*/}"
  elif [[ ! -e $1/over && ! -e $1/stop && ! -e $1/job ]]; then
    [[ -s $1/waiting ]] || echo "abandoned ${1##*/}"
  fi
  report_turn "$1" "$is_watched"
  [[ ! -e $1/attempt ]] || echo "attempt ${1##*/} $(<"$1/attempt")"
  # Slurm may yet start these ranks again, so how they have ended counts only once the job has said so.
  [[ ! -e $1/job ]] || { [[ ! $is_watched ]] && true <"$1"; } || return 0
  [[ ! -e $1/lost ]] || { read -r line <"$1/lost" && echo "lost $line" ; }
  for file in "$1"/rank-*.exit; do
    read -r line 2>/dev/null <"$file" && echo "exit $line"
  done
  return 0
}

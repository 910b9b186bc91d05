# The batch job, on its first node. It needs neither the controller nor the login node. Each time that it has its nodes,
# it runs the ranks in one step, whose files are in step.LEASE of the job's folder:
#   halt           the seconds in which the ranks are to save and end
#   POSITION.beat  the date while that node has ranks, and then done, cut by Slurm, killed, or why it has failed
#   POSITION.at    its address

# A run is given up at this many starts in a row without a new save. One that has had its whole time counts as five.
most_idle_starts=10
# For a program that saves, and never resumes.
most_starts=200

run_job() {
  local job_id=$SLURM_JOB_ID job_run limit_at='' limit_seconds asks_limit_at=0 job_state is_terminated='' has_lost_node='' held_until lease were_killed
  trap 'trap "" TERM; is_terminated=1' TERM
  # Slurm would give every node the first one's.
  export -n HOSTNAME
  read -r job_state _ <"$job_dir/state"
  # It was put back in the queue after its run was over.
  [[ $job_state != left ]] || exit 0
  overwrite "$job_dir/id" "$job_id" && echo "$SLURM_JOB_NODELIST" >"$job_dir/nodes" || exit
  read_time_limit
  begin_hold
  [[ ! $SLURM_RESTART_COUNT ]] || held_until=$now
  until [[ $is_terminated$has_lost_node ]]; do
    read -r job_run <"$job_dir/run" || exit
    if has_order; then
      note_running
      run_order || { ! has_lost_lease && ! has_order && break; exit 0; }
      begin_hold
    else
      hold_nodes || break
    fi
  done
  mkdir "$job_dir/after.$job_run" 2>/dev/null
  note_job_state left
}

# Sets limit_at, as a date, and limit_seconds. If Slurm does not answer, asks_limit_at says when to ask again.
read_time_limit() {
  local left limit
  read -r left limit < <(within 4 squeue --noheader --jobs="$job_id" --format='%L %l' </dev/null)
  read_date
  [[ $left ]] || { asks_limit_at=$((now + 60)) && return; }
  asks_limit_at='' limit_at=''
  [[ ! $left$limit =~ ^[0-9:-]+$ ]] || limit_at=$((now + $(seconds_in "$left"))) limit_seconds=$(seconds_in "$limit")
}

note_running() {
  note_job_state running "$limit_at"
}

# seconds_in [[DAYS-]HOURS:]MINUTES:SECONDS
seconds_in() {
  [[ $1 =~ ^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$ ]]
  echo $((((10#0${BASH_REMATCH[2]} * 24 + 10#0${BASH_REMATCH[4]}) * 60 + 10#0${BASH_REMATCH[5]}) * 60 + 10#0${BASH_REMATCH[6]}))
}

# Sets held_until. The next run is to have at least half of the time that it asks for.
begin_hold() {
  local seconds spare
  read -r seconds <"$folder/jobs/hold"
  read_date
  spare=$((limit_at - limit_seconds / 2 - now))
  [[ ! $limit_at ]] || ((seconds < spare)) || seconds=$((spare > 0 ? spare : 0))
  held_until=$((now + seconds))
}

# False once the job is to leave.
hold_nodes() {
  local renewed
  [[ $job_run != bid ]] || { read -r renewed <"$job_dir/renewed" && held_until=$((renewed + bid_seconds)); }
  read_date
  # Where the folder is there, the login node is about to name another run.
  ((now < held_until)) || { ! mkdir "$job_dir/after.$job_run" 2>/dev/null && ((now < held_until + 60)); } || return
  note_job_state holding "$held_until"
  nap 0.1
}

# False if the job is not to go on with these nodes.
run_order() {
  local step_dir log_from cause='' news is_ours is_requeued='' sets kept real place role last_save idle_starts=0 starts=0
  load_order && while_heard take_lease_here || return
  read -r lease were_killed <"$job_dir/taken"
  step_dir=$job_dir/step.$lease log_from=$(wc -c <"$job_dir/log")
  ! is_stop_asked || { conclude_run stopped; return; }
  if read -r starts idle_starts last_save 2>/dev/null <"$job_dir/starts.$job_run"; then
    [[ $checkpoint ]] || { conclude_run halted "Slurm has started job $job_id again, and the run has no checkpoint to go on from"; return; }
    while_heard in_first_worker ready_next_step || { conclude_run halted "its checkpoint could not be put in place. Is the disk full?"; return; }
    read -r first_attempt < <(in_first_worker print_attempt)
  fi
  count_start 1 || return 0
  # srun gives up on a controller that is busy.
  for _ in 1 2 3 4 5; do
    run_step
    [[ $is_terminated$cause ]] || grep -qs '[^ ]' "$step_dir"/*.beat || { while_heard sleep 10 && continue; }
    break
  done
  ! has_lost_lease && end_step
}

take_lease_here() {
  take_lease patiently
  echo "$lease $were_killed" >"$job_dir/taken"
}

# while_heard COMMAND...: the login node takes a job that falls silent for lost.
while_heard() {
  local task
  "$@" &
  task=$!
  while kill -0 $task 2>/dev/null; do note_running && nap 0.02; done
  wait $task
}

is_stop_asked() {
  says "$job_dir/stop" "$job_run"
}

in_first_worker() {
  local workers=("${workers[0]}")
  (each_worker "$1")
}

print_attempt() {
  cat "$run/attempt" 2>/dev/null || echo 0
}

print_last_save() {
  local newest earlier failures current
  use_sets "$run" && read_order && cat "$sets/kept/$newest/save"
}

# count_start WEIGHT: false if the run has been given up.
count_start() {
  local save
  save=$(in_first_worker print_last_save)
  [[ $save == "$last_save" ]] || { last_save=$save idle_starts=0; (($1 == 1)) || return 0; }
  idle_starts=$((idle_starts + $1)) starts=$((starts + ($1 == 1)))
  echo "$starts $idle_starts $last_save" >"$job_dir/starts.$job_run"
  if ((idle_starts > most_idle_starts - ($1 > 1))); then
    conclude_run halted "it makes no progress: Slurm has ended it again and again before it saved anything new in $checkpoint"
  elif ((starts > most_starts)); then
    conclude_run halted "Slurm has started it $most_starts times. If the program does resume from $checkpoint, go on with --resume"
  else
    return 0
  fi
  return 1
}

# In the first worker.
ready_next_step() {
  tell_ranks_log "Slurm's job $job_id has its nodes again, and the run goes on from its last whole checkpoint"
  resume_sets "$([[ $were_killed ]] && echo killed || echo stopped)" || return
  (load_order && each_worker clear_ranks_records)
}

run_step() {
  local srun each grace patience='' looked_at=''
  mkdir -p "$step_dir" && overwrite "$step_dir/halt" '' || return
  for each in "${!workers[@]}"; do overwrite "$step_dir/$each.beat" '' && overwrite "$step_dir/$each.at" '' || return; done
  [[ ! $cohort ]] || clear_board || return
  srun --nodes=${#workers[@]} --ntasks=${#workers[@]} --ntasks-per-node=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    --cpu-bind=none --mpi=none --kill-on-bad-exit=0 --wait=0 --export=ALL --input=none \
    "${run_file[@]}" "$job_dir/script" serve_node "$job_run" "$lease" "${first_attempt:-0}" &
  srun=$!
  while kill -0 $srun 2>/dev/null; do
    nap 0.05
    read_date
    [[ $now != "$looked_at" ]] || continue
    looked_at=$now
    ! has_lost_lease || continue
    note_running
    # Slurm may kill this script along with ranks that are slow to end.
    [[ ! $is_terminated || $is_requeued || ! $checkpoint ]] || is_stop_asked || { read_news && [[ $is_ours ]] && { requeue || is_requeued=tried; }; }
    if [[ ! $patience ]] && choose_halt; then
      overwrite "$step_dir/halt" "$grace" && each_worker pass_halt_on
      patience=$((now + grace + 30))
    fi
    # A node that is lost holds srun up until Slurm has noticed.
    [[ ! $patience ]] || ((now < patience)) || grep -q '^[0-9]' "$step_dir/0.beat" || { kill -KILL $srun && has_lost_node=1; }
  done
}

# Sets cause and grace, if the ranks are to end now.
choose_halt() {
  read_silence
  grace=${stop_seconds:-10}
  ! is_stop_asked || { cause=stop && return; }
  ! grep -qs '^\(failed\|cut\|killed\)' "$step_dir"/*.beat || { cause=node && return; }
  [[ ! $asks_limit_at ]] || ((now < asks_limit_at)) || read_time_limit
  [[ $checkpoint && $limit_at ]] || return
  # A large save takes longer than a user would wait for a stop.
  grace=$((limit_seconds / 6 > 120 ? 120 : limit_seconds / 6))
  ((grace >= ${stop_seconds:-10})) || grace=$((stop_seconds < limit_seconds / 2 ? stop_seconds : limit_seconds / 2))
  ((now >= limit_at - grace - 5)) || return
  # It may have been given more time since.
  read_time_limit
  [[ $limit_at ]] && ((now >= limit_at - grace - 10)) && cause=limit
}

# Only Slurm's own words, or the nodes', count as evidence. Whatever they leave open, the login node settles.
end_step() {
  local failure
  failure=$(sed -n 's/^failed //p' "$step_dir"/*.beat | head -n 1)
  if [[ $failure ]]; then
    conclude_run halted "$failure"
  elif ! grep -qv '^done' "$step_dir"/*.beat && { [[ $cause != limit ]] || have_ranks_succeeded; }; then
    conclude_run exited
  elif is_stop_asked; then
    conclude_run stopped
  else
    # Slurm signals the step and the job one after the other.
    [[ $cause == limit ]] || sleep 1
    end_interrupted
    return 1
  fi
}

have_ranks_succeeded() {
  each_worker has_worker_succeeded
}

has_worker_succeeded() {
  local state
  true <"$run"
  read_state
  [[ $state == ok ]]
}

# Sets news, and is_ours if it is for this script to put the job back in the queue. False if the job has been cancelled.
read_news() {
  local said
  said=$(tail -c "+$((log_from + 1))" "$job_dir/log") is_ours=1
  case $cause:$said in
    limit:* | *DUE\ TO\ TIME\ LIMIT*) news='has come to its time limit' ;;
    *DUE\ TO\ PREEMPTION*) news='was preempted' ;;
    *DUE\ TO\ NODE\ FAILURE*) news='has lost a node' is_ours='' ;;
    *DUE\ TO*) news='was put back in the queue' is_ours='' ;;
    *JOB\ "$job_id"\ ON\ *\ CANCELLED\ AT*) news='was cancelled' && return 1 ;;
    # A site's GraceTime begins with a TERM for the step alone.
    *) [[ $is_terminated ]] && news='was ended' is_ours='' || news="has had its step ended (${said##*$'\n'})" ;;
  esac
}

end_interrupted() {
  local said
  read_news || { conclude_run stopped "Slurm's job $job_id $news"; return; }
  [[ $checkpoint ]] || { conclude_run halted "Slurm's job $job_id $news, and the run has no checkpoint to go on from"; return; }
  [[ $cause != limit ]] || count_start 4 || return
  why="Slurm's job $job_id $news" in_first_worker tell_why
  note_job_state waiting
  [[ $is_ours ]] || return 0
  for _ in {1..20}; do
    [[ ! $is_requeued ]] && ! requeue && [[ ! $is_terminated ]] && sleep 3 || return 0
  done
  conclude_run halted "Slurm's job $job_id $news, and could not be put back in the queue: $said"
}

# Sets said.
requeue() {
  said=$(scontrol requeue "$job_id" 2>&1) && is_requeued=1
}

tell_why() {
  tell_ranks_log "$why"
}

# A stack's Slurm job, as its login node sees it. The two speak only through files, which are in jobs/TOKEN:
#   script       the kit, from which the job runs batch.sh and each node step.sh
#   request      what sbatch was asked for. A job that is asked for the same may be given the next run
#   id, seen     the job's id, and when Slurm last said what of it
#   state        waiting, running, holding or left, and when the job said so
#   run          the nonce of the run that it has, or had last
#   order.NONCE  that run's settings, with its secrets. The run is over once this is gone
#   after.NONCE  is made by whoever decides what follows that run: the job to leave, or the login node to hand it another
#   stop         the nonce of a run that is to be stopped
#   renewed      when the controller last asked about a job that has no run yet: see bid.sh
#   ending       why Slurm, and not the program, has ended the run
# Beside those, jobs/current names the folder, and jobs/hold has the seconds for which a job keeps its nodes after a run.

# The reasons for which a job would wait for ever.
never_starts='^(Partition(Config|TimeLimit)|DependencyNeverSatisfied|InvalidQOS|(QOS|Account)NotAllowed|QOSMin.*|(QOS|Assoc)Max.*Per(Job|Node).*)$'

# A node kills its ranks once it has not reached the disk for this long. Slurm holds a requeued job back for 120 s anyway.
lease_seconds=100

is_login_node() {
  [[ -d $folder/jobs ]]
}

# For the claim.
open_jobs() {
  mkdir -p "$folder/jobs" && overwrite "$folder/jobs/hold" "$hold_seconds"
}

# Sets job_dir, job_id and job_run. False if the stack has no job.
use_job() {
  local token
  [[ $folder == /* ]] || folder=$HOME/$folder
  read -r token 2>/dev/null <"$folder/jobs/current" || return
  job_dir=$folder/jobs/$token job_id=''
  read -r job_id <"$job_dir/id"
  read -r job_run <"$job_dir/run"
}

# NFS looks at a folder anew when it is opened.
has_order() {
  { true <"$job_dir"; } 2>/dev/null && [[ -e $job_dir/order.$job_run ]]
}

# is_in_job RUN: that worker's run is a job's, and is not over.
is_in_job() {
  local job_dir job_id job_run
  [[ -e $1/job ]] && use_job && [[ ${1%/*} == */"$job_run" ]] && has_order
}

# has_submitted RUN
has_submitted() {
  local job_dir job_id job_run
  is_in_job "$1" && [[ ! -e $1/stop ]] && use_job && [[ $job_id ]]
}

# note_job_state STATE [UNTIL]: once a second at most.
note_job_state() {
  read_date
  [[ "$1 $now" == "$noted_state" ]] || { overwrite "$job_dir/state" "$1 $now $2" && noted_state="$1 $now"; }
}

# Sets job_state and state_ends. True if the job has its nodes, and has said so a moment ago.
is_job_heard() {
  local at
  read -r job_state at state_ends <"$job_dir/state"
  read_date
  [[ $job_state == running || $job_state == holding ]] && ((now < at + 20))
}

# For start, once the workers are ready.
submit_job() {
    local job_dir job_id job_run
  each_worker mark_as_job || exit
  { use_job && hand_to_job; } || submit_anew
}

# For the run in nonce, in place of any other job of the stack's.
submit_anew() {
  local token
  [[ ! $job_dir ]] || cancel_jobs || exit
  token=$(new_password) job_dir=$folder/jobs/$token job_id='' job_run=$nonce
  { rm -rf "$folder"/jobs/*/ && mkdir "$job_dir" && write_job && echo "$token" | put "$folder/jobs/current"; } ||
    fail "Cannot write to $job_dir on $HOSTNAME. Is the disk full?"
  job_id=$(slurm sbatch "${sbatch[@]}" --parsable --job-name="$(job_name)" --chdir="$job_dir" --output=log --open-mode=append --export=ALL "$job_dir/batch") ||
    { cancel_jobs &>/dev/null; conclude_run stopped; fail "Slurm has refused the job."; }
  job_id=${job_id##*$'\n'} && job_id=${job_id%%;*}
  overwrite "$job_dir/id" "$job_id"
  check_job_can_start
}

mark_as_job() {
  : >"$run/job"
}

write_job() {
  local file
  for file in id stop lease ending; do overwrite "$job_dir/$file" '' || return; done
  read_date
  job_request >"$job_dir/request" && echo "$now" >"$job_dir/seen" && note_job_state waiting && overwrite "$job_dir/run" "$nonce" &&
    settings="job_dir=$(printf %q "$job_dir")" script_of '"$@"' '' >"$job_dir/script" &&
    printf '#!/bin/bash\nexec %s\n' "$(printf '%q ' "${run_file[@]}" "$job_dir/script" run_job)" >"$job_dir/batch" || return
  if [[ $nonce == bid ]]; then renew_bid; else write_order_file; fi
}

job_request() {
  printf '%s\n' "$muster_version" "${sbatch[@]}"
}

write_order_file() {
  printf '%s\n' "$settings" | (umask 077 && put "$job_dir/order.$nonce")
}

# Gives the run to a job that holds its nodes, or that keeps its place in the queue.
hand_to_job() {
  local job_state state_ends expected=PENDING
  [[ $job_id && $job_run != "$nonce" && ! -e $job_dir/after.$nonce && $(<"$job_dir/request") == "$(job_request)" ]] || return
  ! is_job_heard || expected=RUNNING
  [[ $job_state != left && $(list_jobs --name="$(job_name)" | own_job_in) == *\ $expected\ * ]] || return
  write_order_file && mkdir "$job_dir/after.$job_run" 2>/dev/null && : >"$job_dir/ending" && overwrite "$job_dir/run" "$nonce"
}

check_job_can_start() {
  local line reason
  line=$(list_jobs --name="$(job_name)" 2>/dev/null | own_job_in) || return 0
  read -r _ _ _ reason <<<"$line"
  ! cancel_if_hopeless || fail "Slurm would keep this job waiting for ever, for the reason $reason, so it was cancelled. Ask for less, or for another partition or QOS."
  read_date
  # Its scheduler has yet to look at the job, and is asked once more in a moment.
  [[ $reason != None ]] || now=$((now - 55))
  echo "$now $line" | put "$job_dir/seen"
}

# By reason. Of several partitions, that may speak of only one.
cancel_if_hopeless() {
  [[ $reason =~ $never_starts ]] && ! grep -q '^--partition=.*,' "$job_dir/request" && cancel_jobs &&
    conclude_run halted "Slurm would keep job $job_id waiting for ever, for the reason $reason, so it was cancelled"
}

# For report. It ends the run of a job that has gone without a word.
report_job() {
  local job_dir job_id job_run job_state state_ends seen_id state start reason ending
  use_job && [[ $job_run == "$1" ]] || return 0
  if ! is_job_heard && has_order; then
    consult_slurm || is_being_submitted || end_lost_job
    read -r _ seen_id state start reason <"$job_dir/seen"
    [[ $state != PENDING || $reason == PartitionConfig ]] || cancel_if_hopeless
  fi
  if has_order; then
    [[ $job_state != holding ]] || job_state=running state_ends=''
    [[ $job_state == running && $state != PENDING ]] || job_state=queued
    [[ $job_state != running || ! $state_ends ]] || echo "job-lasts $((state_ends - now))"
    [[ $state != PENDING ]] || printf '%s\n' "job-reason $reason" "job-start $start"
  else
    is_job_heard && [[ $job_state == holding ]] && echo "job-lasts $((state_ends - now))" || job_state=ended
    read -r ending <"$job_dir/ending"
    [[ ! $ending ]] || echo "job-ending $ending"
  fi
  echo "job $job_state ${job_id:-$seen_id}"
  [[ $job_state == queued || ! -e $job_dir/nodes ]] || echo "job-nodes $(<"$job_dir/nodes")"
}

is_being_submitted() {
  [[ ! $job_id ]] && ((now < $(date -r "$job_dir/request" +%s) + 180))
}

end_lost_job() {
  local state why
  read -r _ _ state _ <"$job_dir/seen"
  take_lease at-once
  case ${state:-unknown}:$job_state in
    CANCELLED:*) why="was cancelled" ;;
    FAILED:waiting) why="failed before it could write to ${folder%/.muster/*}. Set path to a folder that the compute nodes can write to" ;;
    unknown:waiting) why="has left the queue without starting. It was cancelled, or the compute nodes cannot write to ${folder%/.muster/*}" ;;
    unknown:*) why="has ended without a word, as when a node is lost" ;;
    NODE_FAIL:*) why="has lost a node" ;;
    *) why="has ended as $state" ;;
  esac
  conclude_run halted "Slurm's job $job_id $why"
}

# For stop_runs. Unless the user has stopped this very run, a job that waits keeps its place for the next.
stop_job() {
  local job_dir job_id job_run job_state state_ends
  use_job && has_order && [[ $job_run == "${only:-$job_run}" ]] || return 0
  overwrite "$job_dir/stop" "$job_run" || return
  while has_order && is_job_heard; do nap 0.1; done
  has_order || return 0
  [[ ! $only && $job_state == waiting ]] || cancel_jobs || return
  take_lease at-once
  conclude_run stopped
}

release_jobs() {
  local job_dir job_id job_run pause
  if use_job; then
    stop_job && cancel_jobs || return
    for pause in 0.2 0.5 1 2 4 8 15 30 60 last; do
      has_live_job || break
      [[ $pause != last ]] || fail "Slurm has yet to end job $job_id, which has been cancelled."
      sleep $pause
    done
    rm -f "$folder/jobs/current"
  fi
  rm -f "$(queue_cache)"
}

# conclude_run exited|stopped|halted [WHY]: leaves an exit for each rank. Only those of ranks that have exited are kept,
# since one that Slurm has ended may well have saved and left with status 0.
conclude_run() {
  local ending=$1 why=$2
  (
    has_order && load_order || exit 0
    [[ ! $why ]] || echo "$why" >"$job_dir/ending"
    each_worker conclude_worker
    rm -f "$job_dir/order.$job_run"
  )
}

load_order() {
  settings=$(<"$job_dir/order.$job_run") && eval "$settings"
}

conclude_worker() {
  local rank status="143 $ending"
  true <"$run"
  [[ $ending != exited ]] || { [[ -e $run/stop ]] && status='143 stopped' || status='1 exited'; }
  [[ $ending != exited || -e $run/ready || -e $run/stop ]] || tell_ranks_log "the ranks did not start."$'\n'"$(log_tail "$run/supervisor.log")"
  [[ ! $why || $position != 0 ]] || tell_ranks_log "$why"
  for ((rank = first_rank; rank < first_rank + rank_count; rank++)); do
    [[ $ending == exited && -e $run/rank-$rank.exit ]] || echo "$rank $status $(date +%s%N)" | put "$run/rank-$rank.exit"
  done
  # So that the next up starts it again.
  [[ $ending == exited ]] || rm -f "$run/ready"
  : >"$run/over"
}

# False where the lease cannot be read just now.
has_lost_lease() {
  local holder
  read -r holder 2>/dev/null <"$job_dir/lease" || { [[ ! -e $job_dir && -d ${folder%/.muster/*} ]]; return; }
  [[ $holder && $holder != "$lease" ]]
}

# take_lease patiently|at-once: sets lease. A node of an earlier step that can still write to this disk can also read that, and
# kills its ranks. So each is waited for until it says that it has, or is silent, or with patience until its own time is
# up. were_killed says that not all ranks have ended in their own time.
take_lease() {
  local beats last='' patience latest
  lease=$(new_password) were_killed=''
  overwrite "$job_dir/lease" "$lease"
  while beats=$(cat "$job_dir"/step.*/*.beat | grep '^[0-9]' | sort -rn) && [[ $beats ]]; do
    read_clock
    read_date
    were_killed=1 latest=${beats%% *}
    [[ $beats == "$last" ]] || last=$beats patience=$((uptime + 8))
    before "$patience" || { [[ $1 == patiently ]] && ((now < latest + lease_seconds + 10)); } || break
    nap 0.2
  done
  ! grep -qs '^killed' "$job_dir"/step.*/*.beat || were_killed=1
  rm -rf "$job_dir"/step.*
} 2>/dev/null

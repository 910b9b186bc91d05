# A run with one worker waits on that worker's host, and needs no controller to start. Its keeper first waits for the
# runs that it starts from, and then for its GPUs. These are in the run's folder:
#   waiting            is there until its turn. It has "run NUMBER", or "gpus", the number of jobs ahead and perhaps "blocked"
#   rank-0.gpus        the GPUs that it has taken, a line for each
#   rank-0.unstarted   why its ranks never started

waits_here() {
  ((${#candidates[@]} + ${#awaited[@]} > 0))
}

# It returns only if the ranks are to start, and then holds their GPUs.
wait_in_line() {
  local lacks=${#awaited[@]}
  # Ranks that have had an earlier turn have written over their inputs.
  [[ ! -e $run/rank-0.began ]] || lacks=0
  ((lacks == 0)) || await_inputs
  if ((${#candidates[@]} > 0)); then await_gpus; else hold_gpus 2>>"$run/supervisor.log" || give_up_turn "its GPUs have been taken"; fi
  ((lacks == 0)) || place_taken 2>>"$run/supervisor.log" ||
    give_up_turn "its inputs could not be put in place on $HOSTNAME. Is the disk full?"
  settings+=$'\n'MUSTER_STEP_PORT=$(free_port)
  date +%s >"$run/rank-0.began"
  rm -f "$run/waiting"
}

# wait_a_while WHAT SECONDS
wait_a_while() {
  local tenths
  says "$run/waiting" "$1" || overwrite "$run/waiting" "$1"
  for ((tenths = 0; tenths < $2 * 10 + 3; tenths += 3)); do
    [[ ! -e $run/stop ]] || give_up_turn "it was taken out of the queue"
    nap 0.3
  done
}

await_gpus() {
  local count=$rank_count ticket could_use ahead answer is_blocked=''
  [[ $number ]] || number=$(next_number)
  could_use=$(printf '%s\n' "${candidates[@]%% *}" | sort -n | paste -sd+ -)
  while :; do
    while is_being_replaced; do wait_a_while "gpus ${ahead:-0}" 1; done
    # It keeps nobody off GPUs that are of no use to it for now.
    if [[ $is_blocked ]]; then put_ticket ''; else put_ticket "$could_use"; fi
    answer=$({ held_gpus | tagged held && list_tickets; } | judge_turn)
    read -r _ ahead <<<"$answer"
    if [[ ($answer == *take* || $is_blocked) && ! -e $run/stop ]]; then
      answer=$(ask_about_gpus | judge_turn) is_blocked=''
      take_gpus "$(sed -n 's/^take //p' <<<"$answer")" && break
      [[ $answer != *blocked* ]] || is_blocked=1
      # The driver is not to be asked all the time.
      wait_a_while "gpus $ahead${is_blocked:+ blocked}" 2
    fi
    # Those far back look less often, which keeps a long queue cheap.
    wait_a_while "gpus $ahead${is_blocked:+ blocked}" $((ahead < 8 ? ahead : 8))
  done
  rmdir "$ticket"
}

# An up has taken the ticket over, for an edit, and renews the mark as it does that.
is_being_replaced() {
  [[ -e $folder/replacing && $(find "$folder/replacing" -newermt '-30 seconds') ]]
}

# As nextNumber in plan/tickets.ts.
next_number() {
  list_tickets | awk -F, '/^issued / && $3 ~ /^[0-9]+$/ && $3 < 1e12 && $3 > last { last = $3 } END { printf "%.0f\n", last + 1 }'
}

judge_turn() {
  { printf 'candidate %s\n' "${candidates[@]}" && cat; } | awk -v vendor="$vendor" -v count="$count" -v number="$number" "$awk_turn"
}

# The driver's tools may come only with the worker's env commands, which are not run without need.
ask_about_gpus() {
  local gpus=1 patience=20 said
  said=$(workers=() && aside probe)
  if [[ $said == *'nvidia-exit absent'* && $vendor == nvidia && ! $container ]]; then aside probe; else echo "$said"; fi
}

# take_gpus "NUMBER MODEL"...: with one on each line. Sets devices.
take_gpus() {
  local chosen=$1 gpu
  [[ $chosen ]] && ! is_being_replaced || return
  devices=()
  while read -r gpu _; do devices+=("$gpu"); done <<<"$chosen"
  hold_gpus || { release_gpus; rm -f "$run/taken"; return 1; }
  echo "$vendor:${chosen//$'\n'/$'\n'$vendor:}" | put "$run/rank-0.gpus"
  settings+=$'\n'"devices=(${devices[*]})"$'\n'$(name_own_gpus)
}

# The bash that sets what plan/rank-environment.ts has left open.
name_own_gpus() {
  echo "MUSTER_STEP_GPUS=$(sed 's/^[a-z]*://; s/ .*//' "$run/rank-0.gpus" | paste -sd, -)"
}

# give_up_turn WHY: for the keeper. Its ticket is left to stop_runs, since an edit is to keep the place.
give_up_turn() {
  echo "It never started: $1." >>"$run/supervisor.log"
  release_gpus
  remove_copy "$base/.outputs-taken"
  record_unstarted "$run" "$1"
  exit
}

# record_unstarted RUN WHY
record_unstarted() {
  local rank ranks ending='1 exited'
  [[ ! -e $1/stop ]] || ending='143 stopped'
  read -r ranks <"$1/.spare-ranks"
  echo "muster: this run never started: $2" >>"$1/rank-0.log"
  echo "$2" | put "$1/rank-0.unstarted"
  for ((rank = 0; rank < ranks; rank++)); do echo "$rank $ending $(date +%s%N)" | put "$1/rank-$rank.exit"; done
  : >"$1/over"
}

# For start_worker.
expect_turn() {
  rm -f "$folder/replacing" "$run"/{waiting,rank-0.gpus,rank-0.unstarted}
  ! waits_here || { echo "$rank_count" >"$run/.spare-ranks" && : >"$run/waiting"; }
}

# report_turn RUN IS_WATCHED
report_turn() {
  local line
  [[ -e $1/.spare-ranks ]] || return 0
  [[ $2 || ! -s $1/waiting || -e $1/over ]] || record_unstarted "$1" "its wait on $HOSTNAME was cut short, as by a reboot"
  if read -r line 2>/dev/null <"$1/rank-0.unstarted"; then
    echo "unstarted $line"
  elif read -r line 2>/dev/null <"$1/waiting" || [[ -e $1/waiting ]]; then
    echo "waits ${line:-gpus 0}"
  else
    echo "served $(cut -d' ' -f1 "$1/rank-0.gpus" 2>/dev/null | paste -sd' ' -)"
  fi
}

leave_line() {
  [[ ! -e $1/waiting ]] || withdraw_ticket
}

# A bid is a job that waits in Slurm's queue for a run which may yet start elsewhere. Its run is called bid. Only the
# controller gives it a real one, so ranks never start in two places.

# It gives its nodes back once the controller has not asked about it for this long.
bid_seconds=180

bid() {
  local job_dir job_id job_run job_state state_ends nonce=bid state start reason
  open_site
  if is_bid_open; then
    renew_bid
  else
    [[ ! $only_renews ]] && ! has_order || return 0
    submit_anew
  fi
  is_job_heard && { printf '%s\n' "job holding $job_id" "job-nodes $(<"$job_dir/nodes")"; return; }
  read -r _ _ state start reason <"$job_dir/seen"
  printf '%s\n' "job queued $job_id" "job-reason $reason" "job-start $start"
}

is_bid_open() {
  use_job && [[ $job_run == bid && ! -e $job_dir/after.bid && $(<"$job_dir/request") == "$(job_request)" ]] && { is_job_heard || consult_slurm; }
}

renew_bid() {
  read_date
  overwrite "$job_dir/renewed" "$now"
}

withdraw_bid() {
  local job_dir job_id job_run
  use_job && [[ $job_run == bid ]] && mkdir "$job_dir/after.bid" 2>/dev/null || return 0
  cancel_jobs
}

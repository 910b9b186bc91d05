# What the controller asks in order to take a whole set of checkpoints, and to hand one on with the logs.

# each_keeper FUNCTION: calls it for each worker of the run that has a checkpoint, with use_sets done.
each_keeper() {
  local asked=$1
  [[ $folder == /* ]] || folder=$HOME/$folder
  each_run "$nonce" if_keeper
}

if_keeper() {
  local sets kept container
  [[ -e $1/sets/about ]] && use_sets "$1" && container=$(<"$run/container") || return 0
  echo "worker $(<"$sets/about") ${run##*/}"
  "$asked"
}

# Between two attempts the workers see to the folder themselves.
is_between_attempts() {
  [[ -e $run/halt || -e $run/stop ]] && [[ ! -e $sets/finished ]] && is_supervised "$run"
}

# Prints what would make a copy that is taken now a part of no whole set, and then the folder's fingerprint.
describe_writes() {
  local writes path
  if is_between_attempts; then
    echo between
  elif [[ ! -e $sets/finished ]] && is_supervised "$run"; then
    on_node "use_sets $(printf %q "$run") && open_files" 2>/dev/null | tagged open
  else
    judge_writes && echo "ended $writes"
  fi
  echo "sum $({ cat "$run/attempt" && listing_of "$kept"; } 2>/dev/null | without_event_files | cksum)"
}

look_at_checkpoint() {
  each_keeper show_changes
  echo "now $(date +%s%N)"
}

show_changes() {
  share_checkpoint
  describe_writes
  listing_of "$kept" | lines_beyond "$sets/base" | without_event_files
}

draft_checkpoint() {
  each_keeper draft_copy
}

# The fingerprint comes after the copy, so one that is still the same vouches for it.
draft_copy() {
  local other copy=$sets/copy-$label link
  ! is_between_attempts || { echo between && return; }
  for other in "$sets"/copy-*; do [[ $other == "$sets/copy-$(<"$sets/whole")" ]] || rm -rf "$other"; done
  share_checkpoint
  take_copy "$label" 2>"$sets/why" || { echo "failed $(tail -n 1 "$sets/why")" && rm -rf "$copy"; }
  describe_writes
  [[ -d $copy ]] || return 0
  files_in <"$copy/changed" | without_drafts | cut_files "$copy/files" | tagged cut
  echo "copy $copy/files"
  echo entries && listing_of "$copy/files"
  echo changed && cat "$copy/changed"
  echo gone-files && cat "$copy/gone-files"
  echo gone-folders && cat "$copy/gone-folders"
  while IFS= read -r link; do
    printf 'link %s\ntarget %s\n' "$link" "$(readlink "$copy/files/$link" | tr -d '\n')"
  done < <(cd "$copy/files" && find . -type l ! -path $'*\n*')
}

commit_checkpoint() {
  each_keeper commit_draft
}

commit_draft() {
  [[ -d $sets/copy-$label ]] && ! is_between_attempts && commit_copy "$label" && echo committed
}

# What this host has of the run's last set, so that the set travels as a difference.
expect_inheritance() {
  open_site
  rm -rf "$folder/inherited" && mkdir -p "$folder/inherited" || exit
  [[ ! $nonce ]] || each_keeper offer_copy >/dev/null
}

offer_copy() {
  [[ -e $folder/inherited/checkpoint ]] || link_copy "$sets/copy-$(<"$sets/whole")/files" "$folder/inherited/checkpoint"
}

# Readies the workers for a start with a checkpoint, or after a recovery.
inherit() {
  local log
  open_site
  keeps_gpus=1 stop_runs || exit
  ((generation == 0)) || each_run "$nonce" clear_ranks
  each_worker inherit_for_worker || fail "The checkpoint and the logs could not be put in place on $HOSTNAME. Is the disk full?"
  rm -rf "$folder/inherited"
}

# The ranks are about to be numbered afresh. With logs_are_home set, the controller has all that they printed.
clear_ranks() {
  rm -f "$1"/rank-*.exit "$1"/{lost,attempt}
  [[ ! $logs_are_home ]] || rm -f "$1"/rank-*.log
  for log in "$1"/rank-*.log; do
    [[ ! -e $log ]] || { mkdir -p "$1/before-recovery-$generation" && mv -f "$log" "$1/before-recovery-$generation"; }
  done
}

inherit_for_worker() {
  local rank
  settle_data || return
  for log in "$folder"/inherited/logs/rank-*.log; do
    rank=${log##*-} && rank=${rank%.log}
    # The first worker keeps the logs of ranks that are no more.
    [[ -e $log ]] || continue
    (((rank >= first_rank && rank < first_rank + rank_count) || (position == 0 && rank >= ranks_in_run))) || continue
    cp "$log" "$run" && { [[ ! $container ]] || chmod a+rw "$run/${log##*/}"; } || return
  done
  ((generation == 0)) || echo "$generation" >"$run/generation" || return
  [[ ! $checkpoint ]] || open_sets
}

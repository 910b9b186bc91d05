# Before a restart, the workers pool their checkpoints in board/pool, with no controller. Each gives what its ranks have
# changed and pruned, and takes the union. If a file is unfinished anywhere, they pool the last whole set instead.

# What a worker whose ranks have ended tells the arbiter, after its state.
checkpoint_news() {
  local sets kept writes
  use_sets "$run" || return 0
  share_checkpoint
  judge_writes && echo " - $writes $(<"$sets/whole")"
}

# give_to_pool now|whole
give_to_pool() {
  local sets kept label=own part
  use_sets "$run" && part=$sets/part && rm -rf "$part" "$sets/copy-own" || return
  if [[ $1 == whole ]]; then
    tell_ranks_log "a checkpoint was left unfinished, so the ranks go back to the last whole one"
    label=$(<"$sets/whole") && set_aside "$label"
  else
    take_copy own && commit_copy own
  fi || return
  copy_listed "$sets/copy-$label/files" "$part/files" -l <"$sets/copy-$label/changed" && cp "$sets/copy-$label"/gone-* "$part" || return
  if [[ $board_url ]]; then
    rsync_pool "$part/" "pool::pool/parts/$position/" && rm -rf "$part"
  else
    mv "$part" "$folder/board/pool/parts/$position"
  fi
}

open_pool() {
  local pool=$folder/board/pool
  rm -rf "$pool"/{parts,union} && mkdir -p "$pool/parts" "$pool/union/files"
}

# The arbiter's part. Of two files of one name, the later is taken.
merge_pool() {
  local pool=$folder/board/pool flags=(-pPRf)
  [[ $OSTYPE != linux* ]] || flags=(-alu --remove-destination)
  for ((each = 0; each < cohort; each++)); do
    cp "${flags[@]}" "$pool/parts/$each/files/." "$pool/union/files" || return
  done
  cat "$pool"/parts/*/gone-files >"$pool/union/gone-files" && cat "$pool"/parts/*/gone-folders >"$pool/union/gone-folders" &&
    rm -rf "$pool/parts"
}

take_from_pool() {
  local sets kept union=$folder/board/pool/union label=a$attempt whole copy
  use_sets "$run" && whole=$sets/copy-$(<"$sets/whole") copy=$sets/copy-$label/files || return
  if [[ $board_url ]]; then
    union=$sets/union
    rm -rf "$union" && rsync_pool --checksum --link-dest="$whole" pool::pool/union/ "$union/" || return
  fi
  link_copy "$whole/files" "$copy" && make_like "$whole/files" "$copy" && on_paths "$copy" rm -rf <"$union/gone-files" &&
    listing_of "$union/files" | lines_beyond <(listing_of "$copy") | copy_listed "$union/files" "$copy" &&
    on_paths "$copy" rm -rf <"$union/gone-folders" && mend_links "$copy" && adopt_copy "$label" && rm -rf "$sets/union"
}

# while_conferring STATE VERDICTS COMMAND...: stays in touch while it runs, and gives it up at a verdict that the pattern lacks.
while_conferring() {
  local job
  "${@:3}" 2>>"$run/supervisor.log" &
  job=$!
  while kill -0 $job 2>/dev/null; do
    confer "$1"
    [[ $verdict =~ $2 && ! -e $run/stop ]] || { kill $job; stop_owned "run/$nonce/$key/pool" 1; return 1; }
    nap 0.1
  done
  wait $job && return
  tell_ranks_log "the checkpoint could not be shared among the workers, so there is no restart. See muster logs --step supervisor"
  return 1
}

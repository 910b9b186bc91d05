# The outputs of runs that were still going on this host when the run that needs them was set up. Its keeper takes each
# one's from where it has written them, as soon as it has succeeded. awaited has a piece of bash for each.

await_inputs() {
  local taken=$base/.outputs-taken index locks=() first lock
  { remove_copy "$taken" && mkdir "$taken"; } || give_up_turn "there is no room for its inputs on $HOSTNAME"
  for index in "${!awaited[@]}"; do
    eval "${awaited[index]}"
    find_awaited
    # Nothing clears a run's folders while this is held: see await_takers.
    exec {lock}<>"$their_run/.spare-awaited" && flock -s "$lock" && locks[index]=$lock
  done
  while first='' && for index in "${!awaited[@]}"; do [[ -d $taken/$index ]] || try_awaited; done && [[ $first ]]; do
    wait_a_while "run $first" 1
  done
  for index in "${!awaited[@]}"; do
    eval "${awaited[index]}"
    assert_no_rival
  done
  place_taken 2>>"$run/supervisor.log" || give_up_turn "its inputs could not be put in place on $HOSTNAME. Is the disk full?"
}

# Sets their_run and their_base.
find_awaited() {
  local folder
  folder=$(absolute "$their_folder")
  their_run=$(each_run "$their_nonce" echo)
  their_base=${their_run%/runs/*}
  [[ -d $their_run ]] || give_up_turn "it needs run $their_title, which is no longer on $HOSTNAME"
}

# Sets first, unless that is set or the run's outputs have been taken.
try_awaited() {
  local state
  eval "${awaited[index]}"
  find_awaited
  state=$(state_of_awaited)
  case $state in
    going) first=${first:-$their_title} && return ;;
    succeeded) ;;
    *) give_up_turn "it needs run $their_title, which $state" ;;
  esac
  holds "$(absolute "$their_folder")/current" "$their_nonce" ||
    give_up_turn "another run has taken the place of run $their_title before its outputs could be copied. Start this one again"
  take_outputs 2>>"$run/supervisor.log" || give_up_turn "the outputs of run $their_title could not be copied on $HOSTNAME. Is the disk full?"
  lock=${locks[index]} && exec {lock}<&-
}

state_of_awaited() {
  local folder run=$their_run rank_count=$their_ranks state
  folder=$(absolute "$their_folder")
  ! is_supervised "$run" || { echo going && return; }
  read_state
  if [[ $state == ok ]]; then echo succeeded; elif [[ -e $run/stop ]]; then echo 'was stopped'; else echo failed; fi
}

# Into a folder that has tree, with all that the run wrote in, around and above its source, and output.
take_outputs() (
  draft=$taken/draft
  [[ ! -s $their_run/container ]] || folder=$(absolute "$their_folder") share_files "$(<"$their_run/container")"
  mkdir -p "$draft/$deep_tree" "$draft/output" && copy_written "$their_run" "$draft" || exit
  make_links_relative "$draft/.8" "$their_run/.8" && make_links_relative "$draft/$deep_tree" "$their_run/tree" || exit
  # git rewrites it at a mere `git status`.
  [[ ! -d $real_tree/.git ]] || rm -f "$draft/$deep_tree/.git/index"
  [[ ! -d $their_base/output ]] || { lay_over "$their_base/output" "$draft/output" && make_links_relative "$draft/output" "$their_base/output"; } || exit
  mv "$draft" "$taken/$index"
)

# As assertNoRival in run/reconcile/inputs.ts. rivals has the files that were edited since that run was published.
assert_no_rival() {
  local file theirs
  for file in "${rivals[@]}"; do
    theirs=$taken/$index/$deep_tree/$file
    [[ ! -f $theirs ]] || cmp -s "$theirs" "$real_tree/$file" ||
      give_up_turn "run $their_title wrote $file, and the source has since been given another version of it"
  done
}

# The baseline then has them, so that they are not taken for this run's outputs.
place_taken() {
  for index in "${!awaited[@]}"; do
    [[ ! $role ]] || place_in_checkpoint "$taken/$index/${kept#"$run"/}" || return
    lay_over "$taken/$index/.8" "$run/.8" --link && lay_over "$taken/$index/output" "$base/output" --link || return
  done
  remove_copy "$taken"
  [[ ! $container ]] || chmod -R a+rwX "$run/.8" "$base/output" 2>/dev/null
  [[ ! $role ]] || replant_start || return
  (cd "$run" && list_paths ./tree ./.8) | put "$run/baseline" && note_output_inputs
}

# A set that the run resumes from has the folder to itself.
place_in_checkpoint() {
  [[ -d $1 ]] || return 0
  [[ ! -d $sets/kept/start ]] || lay_over "$1" "$real" || return
  remove_copy "$1"
}

# await_takers RUN: for a run that has ended, before anything of it is moved or removed.
await_takers() {
  [[ ! -e $1/.spare-awaited ]] || flock -w 3000 9 9<>"$1/.spare-awaited"
}

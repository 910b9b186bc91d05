# The outputs of runs that were still going on this host when the run that needs them was set up. As soon as one has
# succeeded, the first keeper that waits for it copies its outputs to .outputs-offered, in that run's base. Each keeper
# links those into its own .outputs-taken, and copies them into its tree only at its turn, since a rank may write over one.
# awaited has a piece of bash for each such run.

await_inputs() {
  local taken=$base/.outputs-taken index locks=() first lock
  { remove_copy "$taken" && mkdir "$taken"; } || give_up_turn "there is no room for its inputs on $HOSTNAME"
  for index in "${!awaited[@]}"; do
    find_awaited
    exec {lock}<>"$their_run/.spare-awaited" && flock -s "$lock" && locks[index]=$lock
    # Whoever clears a run's folders first asks it to stop, and then waits for this lock: see await_takers.
    [[ ! -e $their_run/stop ]] || give_up_turn "it needs run $their_title, which was stopped or replaced on $HOSTNAME"
  done
  while first='' && for index in "${!awaited[@]}"; do [[ -d $taken/$index ]] || try_awaited; done && [[ $first ]]; do
    wait_a_while "run $first" 1
  done
}

# By index. Sets its variables, their_run and their_base.
find_awaited() {
  local folder
  eval "${awaited[index]}"
  folder=$(absolute "$their_folder")
  their_run=$(each_run "$their_nonce" echo)
  their_base=${their_run%/runs/*}
  [[ -d $their_run ]] || give_up_turn "it needs run $their_title, which is no longer on $HOSTNAME"
}

# Sets first, unless that is set or the run's outputs have been taken.
try_awaited() {
  local state
  find_awaited
  state=$(state_of_awaited)
  case $state in
    going) first=${first:-$their_title} && return ;;
    succeeded) overwrite "$run/waiting" "run $their_title" ;;
    *) give_up_turn "it needs run $their_title, which $state" ;;
  esac
  take_outputs 2>>"$run/supervisor.log" || give_up_turn "the outputs of run $their_title could not be copied on $HOSTNAME. Is the disk full?"
  lock=${locks[index]} && exec {lock}<&-
  assert_no_rival
}

state_of_awaited() {
  local folder run=$their_run rank_count=$their_ranks state
  folder=$(absolute "$their_folder")
  ! is_supervised "$run" || { echo going && return; }
  read_state
  if [[ $state == ok ]]; then echo succeeded; elif [[ -e $run/stop ]]; then echo 'was stopped'; else echo failed; fi
}

take_outputs() {
  local offered=$their_base/.outputs-offered
{ flock 9 && { [[ -d $offered/$their_nonce ]] || offer_outputs; }; } 9<>"$their_run/.spare-offering" || { remove_copy "$offered/draft"; return 1; }
  cp -al "$offered/$their_nonce" "$taken/draft" 2>/dev/null || { remove_copy "$taken/draft" && cp -a "$offered/$their_nonce" "$taken/draft"; } || return
  # git rewrites it at a mere `git status`.
  [[ ! -d $real_tree/.git ]] || rm -f "$taken/draft/$deep_tree/.git/index"
  mv "$taken/draft" "$taken/$index"
}

# As a folder that has all that the run wrote in, around and above its source, and output.
offer_outputs() {
  local draft=$offered/draft
  [[ ! -s $their_run/container ]] || folder=$(absolute "$their_folder") share_files "$(<"$their_run/container")"
  remove_copy "$offered" && mkdir -p "$draft/$deep_tree" "$draft/output" && copy_written "$their_run" "$draft" || return
  make_links_relative "$draft/.8" "$their_run/.8" && make_links_relative "$draft/$deep_tree" "$their_run/tree" || return
  [[ ! -d $their_base/output ]] || { lay_over "$their_base/output" "$draft/output" && make_links_relative "$draft/output" "$their_base/output"; } || return
  drop_remakeable "$draft/$deep_tree/$cwd" "$draft/output" && mv "$draft" "$offered/$their_nonce"
}

# As run/outputs/remakeable.ts. An environment would lead into the other run's tree, and so to its code.
drop_remakeable() {
  local mark holder
  while IFS= read -r -d '' mark; do
    holder=${mark%/*}
    case $mark in
      */pyvenv.cfg) [[ ! -e $holder/bin/python && ! -L $holder/bin/python ]] || remove_copy "$holder"/{pyvenv.cfg,bin,lib,lib64,include,share,etc} ;;
      "$1/CACHEDIR.TAG" | "$2/CACHEDIR.TAG") ;;
      */CACHEDIR.TAG) ! grep -qs '^Signature: 8a477f597d28d172789f06886806bc55' "$mark" || remove_copy "$holder" ;;
      */conda-meta/history) remove_copy "${holder%/*}" ;;
      */node_modules/.package-lock.json | */node_modules/.modules.yaml | */node_modules/.yarn-*) remove_copy "$holder" ;;
    esac || return
  done < <(find "$@" -type f \( -name pyvenv.cfg -o -name CACHEDIR.TAG -o -name history -o -path '*/node_modules/.*' \) -print0 2>/dev/null)
}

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
  local taken=$base/.outputs-taken index
  for index in "${!awaited[@]}"; do
    [[ ! $role ]] || place_in_checkpoint "$taken/$index/${kept#"$run"/}" || return
    lay_over "$taken/$index/.8" "$run/.8" && lay_over "$taken/$index/output" "$base/output" || return
    (cd "$taken/$index" && find .8 output -type f -size +16M -print0) >>"$run/.spare-large-inputs"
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

# For a run that has succeeded. Each point of a grid has a stack of its own, and their copies would add up.
drop_large_inputs() {
  local file
  [[ -s $run/.spare-large-inputs ]] || return 0
  while IFS= read -r -d '' file; do
    if [[ $file == output/* ]]; then file=$base/$file; else file=$run/$file; fi
    find "$file" -maxdepth 0 -type f -links 1 ! -cnewer "$run/baseline" -delete
  done 2>/dev/null <"$run/.spare-large-inputs"
}

# await_takers RUN: for one that has been asked to stop and has ended, before anything of it is moved or removed.
await_takers() {
  [[ -e $1/.spare-awaited ]] || return 0
  flock -w 3000 9 9<>"$1/.spare-awaited"
  remove_copy "$base/.outputs-offered/$(basename "${1%/*}")"
}

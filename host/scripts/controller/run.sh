# The Run's delete: stops the ranks everywhere, and copies their results back. A host that it misses is stopped by the
# next launch or by its claim, and keeps its results for the ledger to try again.
# shellcheck disable=SC2154 # The step sets sites, names, rented, nonce and work.

remove() {
  local i mirror
  # shellcheck disable=SC1091,SC2034 # kit.sh is written at run time, and reads folder.
  [[ ! -e $work/kit.sh ]] || (folder=$work && . "$work/kit.sh" && stop_owned watcher/ 2)
  for mirror in "$work"/joined/*; do
    [[ ! -d $mirror ]] || sites+=("site joined-$(printf '%q %q' "${mirror##*/}" "$mirror") '*'") names+=("${mirror##*/}")
  done
  for i in "${!sites[@]}"; do
    (eval "${sites[i]}" && undo 7200 stop_runs; finish_with "${names[i]}") &
  done
  wait
  write_record "${results/#\~/$HOME}/$nonce" 2>/dev/null || :
}

# A VM is ended whatever it still holds, and a joiner cannot be asked again, so this operation's ledger is left word.
finish_with() {
  local said
  said=$(collect_or_say "$1" "$nonce") && return
  echo "$said" >&2
  [[ " ${rented[*]} " != *" $1 "* && $id != joined-* ]] || echo "$said" >>"$work/lost.$PPID"
}

# The Run's delete: stops the ranks everywhere, and copies their results back. A host that it misses is stopped by the
# next launch or by its claim, and keeps its results until they have been copied.
# shellcheck disable=SC2154 # The step sets sites and work.

remove() {
  local each
  # shellcheck disable=SC1091,SC2034 # kit.sh is written at run time, and reads folder.
  [[ ! -e $work/kit.sh ]] || (folder=$work && . "$work/kit.sh" && stop_owned watcher/ 2)
  for each in "$work"/joined/*; do
    [[ ! -d $each ]] || sites+=("site joined-$(printf '%q %q' "${each##*/}" "$each") '*'")
  done
  for each in "${sites[@]}"; do
    (eval "$each" && undo 7200 stop_runs) &
  done
  wait
  collect '' || :
}

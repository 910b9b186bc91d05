# A claim's delete. It never fails, since that would halt every later delete; the ledger has the last word.
# shellcheck disable=SC2154 # work and name come with the step; id and ssh from site.

remove() {
  [[ -e $work/clean.$id ]] || release_with "$name" undo 3600 release
  "${ssh[@]}" -O exit 2>/dev/null || :
}

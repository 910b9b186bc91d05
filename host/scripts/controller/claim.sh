# A claim's delete. It never fails, since that would halt every later delete; the ledger has the last word.
# shellcheck disable=SC2154 # work comes with the step; id and ssh from site.

remove() {
  [[ -e $work/clean.$id ]] || { undo 600 release && : >"$work/clean.$id"; }
  "${ssh[@]}" -O exit 2>/dev/null || :
}

# Has muster copy results back for a delete, which may run where muster is not.

# each_site FUNCTION: calls it with each of the step's sites chosen.
each_site() {
  local index name
  for index in "${!sites[@]}"; do
    name=${names[index]} && eval "${sites[index]}" && "$1"
  done
}

# in_turns FUNCTION: as each_site, with several at once. sshd drops logins beyond the tenth that is under way, and a
# jump host sees them all.
in_turns() {
  local work_on=$1 started=0
  each_site take_turn
  wait
}

take_turn() {
  "$work_on" &
  ((++started % 8)) || wait
}

# For before-delete.ts.
print_site() {
  printf '%s\0' "$name" "$id" "$folder" "$here" "${#route[@]}" "${route[@]}"
}

# Sets node to the command that runs a step of muster's.
find_muster() {
  node=(none)
  # shellcheck disable=SC1091 # It is written at run time.
  [[ ! -e $work/node.sh ]] || . "$work/node.sh"
  [[ -x ${node[0]} && -e ${node[${#node[@]} - 1]} ]] || node=(node "$(node -p 'require.resolve("muster/step")' 2>/dev/null </dev/null)")
}

# collect [--joiners]: from the sites on stdin. Status 127 says that muster is not here.
collect() {
  local node
  find_muster || return 127
  "${node[@]}" collect --work "$work" --results "$results" --operation $PPID ${nonce:+--run "$nonce"} "${rented[@]/#/--rented=}" "$@" >&2
}

# with_verdicts COMMAND...: gives the host what this operation has copied from it so far.
with_verdicts() {
  local settings discards=$work/discards.$id.$PPID verdicts=$work/verdicts.$id.$PPID
  [[ ! -s $discards ]] || { cat "$discards" >&2 && rm "$discards"; }
  if [[ -e $verdicts ]]; then verdicts=$(<"$verdicts"); else verdicts=''; fi
  printf -v settings 'verdicts=%q keep_rest=%q' "$verdicts" "$keep_rest"
  "$@"
}

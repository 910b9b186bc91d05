# How the ledger's delete releases an owned host, once what its ranks wrote is safe.

# release_with HOST COMMAND...: the host keeps what goes on changing, and all of it if muster is not here to copy it.
release_with() {
  local try said line size keep_rest='' notes=${results/#\~/$HOME}
  for try in 1 2 3 4; do
    said=$(with_verdicts "${@:2}") && break
    [[ $? == 3 && ! $keep_rest ]] || return 1
    collect < <(print_site)
    case $? in
      0) ((try < 3)) || keep_rest=1 ;;
      127) keep_rest=1 ;;
      *) return 1 ;;
    esac
  done
  while IFS= read -r line; do
    case $line in
      muster-kept-size\ *[KMGT]) size=${line#* } && size=" (${size%?} ${size: -1}iB)" ;;
      muster-kept\ *) mkdir -p "$notes"; echo "$1 keeps outputs$size in ${line#* }" | tee -a "$notes/KEPT-ON-HOSTS" >&2 ;;
    esac
  done < <(echo "$said")
  : >"$work/clean.$id"
}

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

# From the sites on stdin. Status 127 says that muster is not here.
collect() {
  local node
  find_muster || return 127
  "${node[@]}" collect --work "$work" --results "$results" --operation $PPID >&2
}

# with_verdicts COMMAND...: gives the host what this operation has copied from it so far.
with_verdicts() {
  local settings discards=$work/discards.$id.$PPID verdicts=$work/verdicts.$id.$PPID
  [[ ! -s $discards ]] || { cat "$discards" >&2 && rm "$discards"; }
  if [[ -e $verdicts ]]; then verdicts=$(<"$verdicts"); else verdicts=''; fi
  printf -v settings 'verdicts=%q keep_rest=%q' "$verdicts" "$keep_rest"
  "$@"
}

# The ledger's delete, which runs last. It tries again each host that is not known to be clean, with scripts of
# its own in case the host has lost its copy, and fails if something may remain.
# shellcheck disable=SC2154 # The step sets work, settings, rescue, names and sites; site sets id, folder and ssh.

release_site() {
  # shellcheck disable=SC2016 # The host expands these.
  within 3600 reach < <(printf '{ cd; folder=%q; [ ! -e "$folder/kit.sh" ] || . "$folder/kit.sh"\n%s\n%s; release; } </dev/null' \
    "$folder" "$rescue" "${settings:-:}")
}

settle() {
  [[ -e $work/clean.$id || ,$MUSTER_FORGET, == *,"$1",* ]] && return
  { connect && release_with "$1" release_site; } 2>"$work/why.$id" && cat "$work/why.$id" >&2
  "${ssh[@]}" -O exit 2>/dev/null
}

remove() {
  local i left=
  mkdir -p "$work"
  [[ ! -d $work/joined ]] || collect joiners 2>/dev/null
  for i in "${!sites[@]}"; do
    (eval "${sites[i]}" && settle "${names[i]}") &
    # sshd drops logins beyond the tenth that is under way, and a jump host sees them all.
    (($(jobs -r | wc -l) < 8)) || wait
  done
  wait
  for i in "${!sites[@]}"; do
    eval "${sites[i]}"
    [[ -e $work/clean.$id || ,$MUSTER_FORGET, == *,"${names[i]}",* ]] && continue
    left=${left:+$left,}${names[i]}
    echo "${names[i]} was not cleaned: $(tail -n 3 "$work/why.$id")"
    echo "  This stack's processes and containers, and its folder $folder, may remain there."
  done
  if cat "$work/lost.$PPID"{,.*} 2>/dev/null | grep .; then
    rm -f "$work/lost.$PPID"{,.*}
    echo "These can no longer be fetched, and any VM has been ended. Destroy again to finish."
    [[ $left ]] || return 1
  fi
  if [[ $left ]]; then
    echo "Everything else is gone. Destroy again once that is mended, or give the host up by destroying with MUSTER_FORGET=$left"
    return 1
  fi
  site none "$work" '*'
  release_site >/dev/null
}

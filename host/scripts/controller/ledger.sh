# The ledger's delete, which runs last. It tries again each host that is not known to be clean, with scripts of
# its own in case the host has lost its copy, and fails if something may remain.

release_site() {
  # shellcheck disable=SC2016 # The host expands these.
  ask "$seconds_release" < <(
    printf '%s\n{ cd; %s\nseal; folder=%q; [ ! -e "$folder/kit.sh" ] || . "$folder/kit.sh"\n%s\n' "$opening" "$sealing" "$folder" "$rescue"
    verb_line release && echo '; } </dev/null'
  )
}

settle() {
  [[ -e $work/clean.$id || ,$MUSTER_FORGET, == *,"$name",* ]] && return
  { connect && release_with "$name" release_site; } 2>"$work/why.$id" && cat "$work/why.$id" >&2
  if [[ -L $socket ]]; then rm -f "$socket"; else "${ssh[@]}" -O exit 2>/dev/null; fi
}

apply() {
  :
}

remove() {
  local i left='' again='Destroy again' forgetting='by destroying with MUSTER_FORGET='
  [[ ! $muster_down ]] || again="Run $muster_down again" forgetting="with: $muster_down --forget "
  mkdir -p "$work"
  in_turns settle
  for i in "${!sites[@]}"; do
    eval "${sites[i]}"
    [[ -e $work/clean.$id || ,$MUSTER_FORGET, == *,"${names[i]}",* ]] && continue
    left=${left:+$left,}${names[i]}
    echo "${names[i]} was not cleaned: $(tail -n 3 "$work/why.$id")"
    echo "  This stack's processes and containers, and its folder $folder, may remain there."
  done
  if cat "$work/lost.$PPID"{,.*} 2>/dev/null | grep .; then
    rm -f "$work/lost.$PPID"{,.*}
    echo "These can no longer be fetched, and any VM has been ended. $again to finish."
    [[ $left ]] || return 1
  fi
  if [[ $left ]]; then
    echo "Everything else is gone. $again once that is mended, or give the host up $forgetting$left"
    return 1
  fi
  site none "$work" '*'
  release_site >/dev/null
}

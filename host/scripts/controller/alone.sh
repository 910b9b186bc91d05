# What a step can do where muster is no longer installed. The ledger's delete cleans whatever these leave.

# without_muster apply|remove STEP
without_muster() {
  local each
  [[ $1 == remove ]] || { echo "muster's own process could not be started." && return 1; }
  case $2 in
    take_node_down) site "${own_site[@]}" && undo node_down ;;
    undo_part) for each in "${sites[@]}"; do (eval "$each" && undo remove_part); done ;;
    end_run) for each in "${sites[@]}"; do (eval "$each" && undo stop_runs) & done; wait ;;
    empty_machine) site "${own_site[@]}" && may_end_machine; return ;;
  esac
  return 0
}

# undo VERB: with the host's own copy of the scripts. One that stays silent is not tried again in the same operation.
# shellcheck disable=SC2016 # The host expands these.
undo() {
  local status seconds=seconds_$1
  [[ ! -e $work/silent.$id.$PPID ]] || return 255
  connect && ask "${!seconds:-3600}" < <(
    printf '%s\n{ cd; { muster_script=$(<%q); } 2>/dev/null || exit 96\n' "$opening" "$folder/kit.sh"
    printf 'eval "$muster_script"; kit=${kit:-$muster_script}; '
    verb_line "$1" && echo '; } </dev/null'
  )
  status=$?
  case $status in 124 | 255) : >"$work/silent.$id.$PPID" ;; esac
  return $status
}

# Only a VM on which nothing has been written.
may_end_machine() {
  [[ ,$MUSTER_FORGET, != *,"$name",* ]] || return 0
  { undo stop_runs && undo gather_results && undo check_stores; } >/dev/null && return
  echo "muster is not here to copy the results of $name or to stop it, so that VM is left running and is billed in full."
  echo "Install muster in this project and destroy again, or give its results up by destroying with MUSTER_FORGET=$name"
  return 1
}

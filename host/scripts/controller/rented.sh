# The delete of a VM's setup. Pulumi ends the VM only if this passes, which it does once the VM's results are home.
# Otherwise the VM is stopped, and the next try starts it again. Whatever takes the cloud is in machine-step.ts.

empty_machine() {
  local said keeps_others=${keeps_others-$MUSTER_DOWN}
  if [[ ,$MUSTER_FORGET, == *,"$name",* ]]; then
    rm -f "$work/lost.$PPID.$id"
  elif ! secure_results; then
    said=$(in_cloud spare)
    [[ $said != gone ]] || return 0
    if [[ ! $said ]]; then
      said="muster is not here to copy the results of $name or to stop it, so that VM is left running and is billed in full."
      said+=$'\n'"Install muster in this project and destroy again, or give its results up by destroying with MUSTER_FORGET=$name"
    fi
    echo "$said"
    rm -f "$work/lost.$PPID.$id"
    : >"$work/spared.$PPID"
    end_emptied
    return 1
  fi
  [[ $keeps_others ]] || printf %s "${muster_site-}" >"$work/emptied.$PPID.$id"
  end_emptied
}

# For a caller that is no step.
empty_machines() {
  in_turns empty_machine
  [[ ! -e $work/renewed.$PPID ]] || in_cloud restore
  rm -f "$work/renewed.$PPID"
  ! rm "$work/spared.$PPID" 2>/dev/null
}

# Unless it is told to go on, as muster down tells it, Pulumi begins no step after a failure. The others would run on.
end_emptied() {
  local file said
  [[ -e $work/spared.$PPID && ! $keeps_others ]] || return 0
  for file in "$work/emptied.$PPID".*; do
    mv "$file" "$work/ending.$PPID.$id" 2>/dev/null || continue
    said=$(muster_site=$(<"$work/ending.$PPID.$id") in_cloud end)
    [[ $said == gone ]] || echo "$said" >&2
    rm -f "$work/ending.$PPID.$id"
  done
}

# As in marks.ts.
home_mark() {
  local above=${folder%/*}
  printf %s "$work/home.${above##*/}"
}

# For the end of a VM's setup. One that no rank has been on can be ended even if it falls silent.
note_if_empty() {
  ! with_verdicts undo check_stores &>/dev/null || : >"$(home_mark)"
}

secure_results() {
  local state address
  bring_home
  case $? in
    0) return 0 ;;
    255) [[ ! -e $(home_mark) ]] || return 0 ;;
    *) return 1 ;;
  esac
  state=$(in_cloud wake) || { echo "$state" >&2 && return 1; }
  address=${state#* } state=${state%% *}
  [[ $state != gone ]] || { echo "The cloud has ended $name, with whatever it still held." >&2 && return 0; }
  [[ $state != stopped ]] || return 1
  local boot_seconds=$ssh_seconds ssh_seconds=0
  ! renew_rules || ssh_seconds=30
  if [[ $state == started ]]; then
    echo "$name was stopped, and has been started for its results." >&2
    ssh_seconds=$boot_seconds
  fi
  # The site keeps its id, by which the copies that have been made are known.
  "${ssh[@]}" -O exit 2>/dev/null
  site "$id" "$folder" "$here" "${route[@]::${#route[@]}-1}" "$address"
  muster_silent=''
  rm -f "$work/silent.$id.$PPID"
  await_login 2>/dev/null || unreachable || return 1
  bring_home
}

# Status 255 says that the VM does not answer.
bring_home() {
  local try
  [[ ! -e $work/silent.$id.$PPID ]] && connect 2>/dev/null || return 255
  # The run's own delete may not have reached it.
  undo stop_runs >/dev/null
  call gather_results >/dev/null
  case $? in
    0) ;;
    97 | 124 | 255) return 255 ;;
    *) rm -f "$(home_mark)"; collect < <(print_site); return 1 ;;
  esac
  for try in 1 2 3 4; do
    with_verdicts call check_stores >/dev/null
    case $? in
      0) : >"$(home_mark)" && return 0 ;;
      97 | 124 | 255) return 255 ;;
    esac
    rm -f "$(home_mark)"
    ((try == 4)) || collect < <(print_site) || return 1
  done
  echo "Something on $name goes on changing its results." >&2
  return 1
}

# True if this machine has another address than the ssh rules were made for. They then let that in.
renew_rules() {
  local said
  [[ ! -e $work/renewed.$PPID ]] || return 0
  said=$(in_cloud renew) || { echo "The rules for ssh could not be renewed: $said" >&2 && return 1; }
  [[ $said ]] || return 1
  : >"$work/renewed.$PPID"
  echo "This machine's address is now $said, so the VMs' rules for ssh have been renewed." >&2
}

# For a run's delete, once it has tried each host. The VMs then have their ranks stopped and their hooks run as usual.
reopen_machines() {
  local ssh_seconds=30
  [[ $(each_site name_if_shut) ]] && renew_rules && in_turns log_in_again
}

name_if_shut() {
  [[ " ${rented[*]} " != *" $name "* || ! -e $work/silent.$id.$PPID ]] || echo "$name"
}

log_in_again() {
  [[ ! $(name_if_shut) ]] || ! await_login 2>/dev/null || rm -f "$work/silent.$id.$PPID"
}

# in_cloud VERB: prints nothing if muster is not here.
in_cloud() {
  local node
  find_muster || return
  "${node[@]}" machine "$1" "$work" "${muster_site-}" </dev/null
}

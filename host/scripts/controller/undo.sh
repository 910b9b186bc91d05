# What a delete runs. It uses the host's own copy of the scripts, so it needs no checkout.

# Opens the shared connection, unless it is open. If another shell is at it, that is given two seconds.
connect() {
  local tries=40 other status above=${folder%/*}
  # A recovery names the hosts and sites that it has given up, so that it waits for none of them.
  [[ " $muster_silent " != *" ${above##*/} "* && " $muster_silent " != *" $id "* ]] || return 255
  ! is_here && [[ ! -S $socket ]] || return 0
  [[ $socket ]] || { dial_host; return; }
  while ((tries--)) && read -r other 2>/dev/null <"$socket.soon" && kill -0 "$other" 2>/dev/null; do
    nap 0.05
    [[ ! -S $socket ]] || return 0
  done
  [[ ! $is_early ]] || echo $$ 2>/dev/null >"$socket.soon"
  dial_host
  status=$?
  [[ ! $is_early ]] || rm -f "$socket.soon"
  return $status
}

# log_in_early SITE...: for the time in which Pulumi starts. Each is a line that chooses a site.
log_in_early() {
  local each is_early=1
  for each in "$@"; do
    (eval "$each" && connect) &
  done
  wait
}

# A busy sshd or jump host drops some handshakes, so those are tried again.
# One that is only slow gets a single longer try, since a dead host behind a jump host looks the same.
# ssh offers the agent's keys ahead of a named one, and may use up sshd's patience, so that one first goes alone.
# shellcheck disable=SC2030,SC2031 # The option is for one try.
dial_host() {
  local pause said patient='' alone=''
  ! names_key || alone=-oIdentitiesOnly=yes
  for pause in 1 2 3 5 8 last; do
    said=$(ssh+=(${alone:+"$alone"}) && within 60 reach 2>&1 </dev/null) && return
    [[ $pause != last && ! $is_early ]] || break
    if [[ $alone && $said == *Permission\ denied* ]]; then
      alone='' && continue
    elif [[ ! $patient && $said =~ during\ banner|Connection\ to\ .*\ timed\ out ]]; then
      patient=1 ssh+=(-oConnectTimeout=40)
    elif [[ ! $said =~ kex_|Connection\ (closed|reset) ]]; then
      break
    fi
    sleep "$pause.$((RANDOM % 10))"
  done
  echo "$said" >&2
  return 255
}

log_in() {
  connect || unreachable
}

unreachable() {
  echo "$name could not be reached. Check that ssh logs in there with no prompt." >&2
  return 255
}

# undo VERB: a host that stays silent is not tried again in the same operation.
undo() {
  local status seconds=seconds_$1 soon=$((SECONDS + 8))
  [[ -d $work ]] || mkdir -p "$work"
  [[ ! -e $work/silent.$id.$PPID ]] || return
  connect && ask "${!seconds}" skip_banner < <(with_stored_kit '' "$1")
  status=$?
  ((status != 255 || SECONDS > soon)) || { connect && ask "${!seconds}" skip_banner < <(with_stored_kit '' "$1"); status=$?; }
  case $status in 124 | 255) : >"$work/silent.$id.$PPID" ;; esac
  return $status
}

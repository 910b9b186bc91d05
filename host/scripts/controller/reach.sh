# The way to a host for a delete that has to do without muster. The ledger has a copy in the stack's state, so it is kept short.

# site ID FOLDER HERE SSH_ARGUMENT...: chooses the host. HERE is the machine on which it needs no ssh, or *.
# Whoever could put a socket in the folder would be sent every secret. So, as in ssh.ts, it must be a real folder of
# this user's, and closed to all others. If it is not, whatever stands for ssh only says so.
# shellcheck disable=SC2016 # That shell expands it.
site() {
  local sockets=/tmp/muster-$UID
  id=$1 folder=$2 here=$3 socket=''
  shift 3
  route=("$@") ssh=(ssh "${shared_options[@]}" -S none "$@")
  ! is_here || return 0
  [[ -e $sockets ]] || mkdir -m 700 $sockets 2>/dev/null
  if [[ $(find $sockets -prune -type d -user $UID \( -perm 700 -o -perm 2700 \) 2>/dev/null) ]]; then
    socket=$sockets/$id ssh=(ssh "${shared_options[@]}" -S "$sockets/$id" "$@")
  else
    ssh=(sh -c 'echo "$0" >&2; exit 255' "$sockets is not a folder that is yours alone, so muster will not connect through it. Remove it, or have root do so.")
  fi
}

is_here() {
  [[ $here == \* || $here == "$HOSTNAME" ]]
}

names_key() {
  [[ " ${ssh[*]}" == *\ -i\ * || " ${ssh[*]}" == *\ -oIdentityFile* ]]
}

# Becomes a bash on the host that reads its script from stdin.
reach() {
  if is_here; then
    unset "${!PULUMI_@}" "${!muster_@}" SSH_CONNECTION
    MUSTER_PATH=$PATH exec "${sealed_bash[@]}"
  fi
  # With exec, no EXIT trap of the login's adds to the reply or changes its status.
  set -- "${ssh[@]}" "${call_options[@]}" exec "${sealed_bash[@]}"
  # A ProxyCommand may read the user's variables, and the shared connection outlives the operation.
  unset muster_engine muster_errand muster_request
  eval "$muster_unseal"
  exec "$@"
}

# Drops whatever a login prints before our own output starts, and fails if that never does.
skip_banner() {
  local line
  while IFS= read -r line; do
    [[ $line == muster-begins ]] && exec cat
  done
  return 1
}

# verb_line VERB: the end of a script for the host, once its scripts are loaded.
# shellcheck disable=SC2016 # The host expands it.
verb_line() {
  printf 'folder=%q settings=%q; eval "$settings"; printf "\\nmuster-begins\\n"; cd && %s' "$folder" "$settings" "$1"
}

# ask SECONDS: sends the script on stdin. 97 is the status where it never began, 124 where it ran out of time and 255 where
# ssh failed.
ask() {
  within "$1" reach | skip_banner
  set -- "${PIPESTATUS[@]}"
  case $1:$2 in 96:* | 124:* | 255:* | *:0) return "$1" ;; esac
  echo "The login on ${name:-a host} did not run muster's script. Does ~/.bashrc there run exec, exit or read?" >&2
  return 97
}

# Opens the shared connection, unless it is open.
connect() {
  is_here || [[ -S $socket ]] || dial_host || use_own_connection
}

# One that the user has opened, as logins.ts finds it.
use_own_connection() {
  local own
  own=$(ssh -G "${route[@]}" 2>/dev/null | sed -n 's/^controlpath //p')
  [[ $socket && -S $own && -O $own ]] && ln -sf "$own" "$socket"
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
    [[ $pause != last ]] || break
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

# The one way to a host. Every delete carries a copy of this in the stack's state, so it is kept short.

# site ID FOLDER HERE SSH_ARGUMENT...: chooses the host. HERE is the machine on which it needs no ssh, or *.
# Whoever could put a socket in the folder would be sent every secret. So, as in site.ts, it must be a real folder of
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
  unset muster_engine muster_errand muster_set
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
  printf 'folder=%q settings=%q progress=%q; eval "$settings"; printf "\\nmuster-begins\\n"; cd && %s' "$folder" "$settings" "$progress" "$1"
}

# with_stored_kit VERSION VERB: a script that uses the host's own copy of the scripts, if its first line starts so.
# The braces make bash read it all first.
# shellcheck disable=SC2016 # The host expands it.
with_stored_kit() {
  printf '%s\n{ cd; { muster_script=$(<%q); } 2>/dev/null; [[ $muster_script == %q?* ]] || exit 96\n' "$opening" "$folder/kit.sh" "$1"
  printf 'eval "$muster_script"; kit=${kit:-$muster_script}; '
  verb_line "$2"
  printf '; } </dev/null\n'
}

# ask SECONDS READER...: sends the script on stdin. 96 is the status where the host lacks the scripts, 97 where the
# script never began, 124 where it ran out of time and 255 where ssh failed.
ask() {
  within "$1" reach | "${@:2}"
  set -- "${PIPESTATUS[@]}"
  case $1:$2 in 96:* | 124:* | 255:* | *:0) return "$1" ;; esac
  echo "The login on ${name:-a host} did not run muster's script. Does ~/.bashrc there run exec, exit or read?" >&2
  return 97
}

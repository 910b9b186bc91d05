# The one way to a host. Every delete carries a copy of this in the stack's state, so it is kept short.
# shellcheck disable=SC2034 # The other controller scripts read what site sets.

# site ID FOLDER HERE SSH_ARGUMENT...: chooses the host. HERE is the machine on which it needs no ssh, or *.
site() {
  id=$1 folder=$2 here=$3
  shift 3
  ssh=(ssh -oBatchMode=yes -oControlMaster=auto -oControlPersist=120 -S "/tmp/muster-$UID/$id" "$@")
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
    # muster's heap limit is for the engine, and not for a hook or a rank on this machine.
    unset "${!PULUMI_@}" "${!muster_@}" SSH_CONNECTION ${muster_limits_heap:+GOMEMLIMIT}
    MUSTER_PATH=$PATH exec bash -s
  fi
  [[ -d /tmp/muster-$UID ]] || mkdir -m 700 /tmp/muster-$UID 2>/dev/null
  [[ -O /tmp/muster-$UID && ! -L /tmp/muster-$UID ]] || { echo "/tmp/muster-$UID is not yours" >&2 && exit 255; }
  exec "${ssh[@]}" -T -oForwardAgent=no -oClearAllForwardings=yes -oRemoteCommand=none -oLogLevel=ERROR \
    -oStrictHostKeyChecking=accept-new -oConnectTimeout=10 -oServerAliveInterval=5 -oServerAliveCountMax=3 bash -s
}

# Drops whatever a login prints before our own output starts.
skip_banner() {
  local line
  while IFS= read -r line; do
    [[ $line == muster-begins ]] && exec cat
  done
}

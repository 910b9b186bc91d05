# Connections that belong to the user's terminal.

# attach TERMINAL_FLAG DOOR: runs what the host has left at the door; see enter.sh.
attach() {
  ! is_here || MUSTER_PATH=$PATH exec bash --norc -p "$2"
  exec "${muster_unsealed[@]}" "${ssh[@]}" "$1" -oClearAllForwardings=yes -oRemoteCommand=none -oLogLevel=ERROR exec bash --norc -p "$2"
}

# forward PORT:HOST:PORT: on a connection of its own, since a shared one would keep the port after we have gone.
forward() {
  ssh=("${muster_unsealed[@]}" "${ssh[@]}")
  # As connect does, in undo.sh.
  ! names_key || ! "${ssh[@]}" -S none -oIdentitiesOnly=yes -oRemoteCommand=none -oConnectTimeout=10 -n true &>/dev/null ||
    ssh+=(-oIdentitiesOnly=yes)
  exec "${ssh[@]}" -S none -N -L "127.0.0.1:$1" -oExitOnForwardFailure=yes -oRemoteCommand=none -oLogLevel=ERROR \
    -oConnectTimeout=10 -oServerAliveInterval=5
}

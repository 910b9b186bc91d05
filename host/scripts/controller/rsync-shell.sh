# Stands in for ssh under rsync. Paths travel on stdin as text, and a login's banner stays out of rsync's protocol.
# Called in its own folder as: rsync-shell.sh HOST rsync --server OPTION... . .


# serve PATH RSYNC_ARGUMENT...: on the host, becomes the far end, whose last argument it replaces.
# shellcheck disable=SC2317 # It is sent, not called.
serve() {
  local to=$1 name
  [[ $to != \~ && $to != \~/* ]] || to=$HOME${to#\~}
  [[ $to == /* ]] || to=$HOME/$to
  name=${to%/} && name=${name##*/}
  printf '\nmuster-begins\n'
  mkdir -p "${to%"$name"*}" && cd "${to%"$name"*}" && exec rsync "${@:2:$#-2}" "./$name${to##*"$name"}"
}

# Only Linux tells.
input_blocks() {
  local flags
  { read -r _ && read -r _ flags; } 2>/dev/null </proc/$$/fdinfo/7 && ((!(flags & 04000)))
} 7<&0

eval "$muster_route"
[[ $muster_unblocked ]] || input_blocks || muster_unblocked=1 exec "$muster_node" on-socket.js "$BASH" --norc -p "$0" "$@"
"${muster_ssh[@]}" < <(
  echo "$muster_opening" && declare -f serve && printf '%q ' serve "$muster_far_path" "${@:3}" && echo '; exit 1'
  exec cat 2>/dev/null
) | {
  while IFS= read -r line; do
    [[ $line != muster-begins ]] || exec cat
  done
}
exit "${PIPESTATUS[0]}"

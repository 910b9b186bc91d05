# Stands in for ssh under rsync. Paths travel on stdin as text, and a login's banner stays out of rsync's protocol.
# Called in the work folder, after reach.sh and collect.sh, as: rsync-shell.sh HOST rsync --server OPTION... . .
# shellcheck disable=SC2154 # send exports muster_route.

# receive DESTINATION RSYNC_ARGUMENT...: on the host, becomes the far end, whose last argument it replaces.
# shellcheck disable=SC2317 # It is sent, not called.
receive() {
  local to=$1 name
  [[ $to != \~ && $to != \~/* ]] || to=$HOME${to#\~}
  [[ $to == /* ]] || to=$HOME/$to
  name=${to%/} && name=${name##*/}
  printf '\nmuster-begins\n'
  mkdir -p "${to%"$name"*}" && cd "${to%"$name"*}" && exec rsync "${@:2:$#-2}" "./$name${to##*"$name"}"
}

eval "$muster_route"
reach < <(
  declare -f receive && printf '%q ' receive "$destination" "${@:3}" && echo '; exit 1'
  exec cat
) | skip_banner
exit "${PIPESTATUS[0]}"

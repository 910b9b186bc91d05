# Stands in for ssh under rsync. Paths travel on stdin as text, and a login's banner stays out of rsync's protocol.
# Called in the work folder as: rsync-shell.sh HOST rsync --server OPTION... . .
# shellcheck disable=SC2154,SC1091,SC2034 # send exports muster_route; controller.sh is written at run time.

. ./controller.sh
eval "$muster_route"
shift 2
settings="server=($(printf '%q ' "$@"))"
reach < <(
  script_for "receive $(printf %q "$destination") <&3"
  exec cat
) | skip_banner
exit "${PIPESTATUS[0]}"

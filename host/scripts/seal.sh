# Keeps the user's variables and muster's apart. Ours are in lower case, so the user's of that kind are put aside while our
# scripts run, with those that would change what bash or our tools do. bash -p keeps out options and functions.
# shellcheck disable=SC2016 # Another shell expands these.

muster_unseal='for muster_name in "${!MUSTER_HIDDEN_@}"; do export "${muster_name#MUSTER_HIDDEN_}=${!muster_name}"; unset "$muster_name"; done'

# It comes before any variable of ours is set. A login shell may have left any PATH, and its caller has left word of ours.
seal() {
  eval set -- \"\$\{\!{a..z}@\}\"
  for muster_name in "$@" TMOUT POSIXLY_CORRECT FUNCNEST GREP_OPTIONS QUOTING_STYLE RSYNC_PROXY RSYNC_CONNECT_PROG; do
    [[ ${!muster_name+set} && $muster_name != muster_* && $muster_name != *_proxy ]] || continue
    export "MUSTER_HIDDEN_$muster_name=${!muster_name}"
    unset "$muster_name"
  done
  [[ ! $MUSTER_OWN_PATH ]] || export MUSTER_HIDDEN_PATH=$PATH PATH=$MUSTER_OWN_PATH
  unset MUSTER_OWN_PATH
}

# Goes ahead of a command that is to have the user's variables back.
muster_unsealed=("$BASH" --norc -p -c "$muster_unseal"'; exec "$@"' -)

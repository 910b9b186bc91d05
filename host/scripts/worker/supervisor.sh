# Starts one worker's ranks and stays until they have ended. It runs detached, in the worker's environment.
# shellcheck disable=SC2154 # The settings give nonce, key, first_rank, rank_count, cwd, command, defaults and env.

supervise() {
  local slot pair scope=run/$nonce/$key/rank
  cd "$run/tree/$cwd" && mkdir -p "$base/output" || exit
  for pair in "${defaults[@]}"; do
    # shellcheck disable=SC2163 # pair is NAME=VALUE.
    printenv "${pair%%=*}" >/dev/null || export "$pair"
  done
  export_paths
  unset ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL FLODL_INTERNAL_FULL_CLUSTER_JSON FLODL_INTERNAL_AGENT_JSON MUSTER_PATH
  # Without job control, a background process would ignore SIGINT for good.
  set -m
  for ((slot = 0; slot < rank_count; slot++)); do
    watch_rank "$slot" $((first_rank + slot)) &
  done
  set +m
  : >"$run/ready"
  until [[ -e $run/stop ]] || ranks_are_over; do sleep 0.3; done
  : >"$run/stop"
  # A rank that was still starting carried no mark yet, hence the loop.
  while stop_owned "$scope" && [[ $(jobs -r) ]]; do sleep 0.05; done
}

watch_rank() {
  local status how=exited
  (start_rank "$@") >>"$run/rank-$2.log" 2>&1
  status=$?
  [[ ! -e $run/stop ]] || how=stopped
  echo "$2 $status $how $(date +%s%N)" | put "$run/rank-$2.exit"
}

# The rank leads its own session. A sleeping process that carries our mark stays in that session, so that what the
# rank leaves behind is known for ours even after the rank is gone. The user's variables come on a pipe, and
# last, since they may be secret or change PATH.
start_rank() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  start_owned "$scope" "$BASH" -c '
    [[ $OSTYPE == linux* ]] && muster_name=sleep || muster_name=$0
    (exec -a "$muster_name" sleep 2147483647 3<&- &>/dev/null &)
    while IFS= read -r -d "" -u 3 muster_pair; do export "$muster_pair"; done
    exec -- "$@" 3<&-' "$(mark "$scope")" "${command[@]}" 3< <(
    printf '%s\0' "${env[@]}" "RANK=$2" "ROLE_RANK=$2" "LOCAL_RANK=$1" "FLODL_INTERNAL_LOCAL_RANK=$1" "MUSTER_OUTPUT_DIR=$base/output"
  )
}

# True once every rank has ended, or any has failed.
ranks_are_over() {
  local file status ended=0
  for file in "$run"/rank-*.exit; do
    [[ -e $file ]] || break
    read -r _ status _ <"$file"
    ((status == 0)) || return 0
    ended=$((ended + 1))
  done
  ((ended == rank_count))
}

# Starts one attempt of one worker's ranks, and stays until they have ended. It runs in the worker's environment.

supervise() {
  local slot pair variable state scope=run/$nonce/$key/rank grace=10
  local sets kept real place role fault were_open='' were_alive=running left_open='' sight='' ticks=0 kills_before
  cd "$real_tree/$cwd" && mkdir -p "$base/output" || exit
  for pair in "${defaults[@]}"; do
    variable=${pair%%=*}
    # shellcheck disable=SC2163 # It is NAME=VALUE.
    [[ ${!variable+set} ]] || is_in_nccl_conf "$variable" || { muster_fill_in "$pair" && [[ $muster_text == *= ]]; } || export "$muster_text"
  done
  export_paths
  unset ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL "${!FLODL_INTERNAL_@}" MUSTER_PATH
  env=("MUSTER_OUTPUT_DIR=$base/output" "${env[@]}")
  if [[ $once ]]; then env=("MUSTER_RESTART_COUNT=$attempt" "${env[@]}"); else env=("TORCHELASTIC_RESTART_COUNT=$attempt" "${env[@]}"); fi
  ((${#hostfile[@]} == 0)) || env=("MUSTER_HOSTFILE=$run/hostfile" "${env[@]}")
  ! use_sets "$run" || env=("MUSTER_CHECKPOINT_DIR=$real" "${env[@]}")
  ((stall_seconds == 0)) || export PYTHONFAULTHANDLER=1
  [[ ! $in_step ]] || check_torch_on_node || exit
  enter_python
  use_command_line
  count_memory_kills kills_before
  for ((slot = 0; slot < rank_count; slot++)); do echo >"$run/.spare-$((first_rank + slot))"; done
  # This opens the pipe by which a rank's end cuts a nap short.
  nap 0
  # Without job control, a background process would ignore SIGINT for good.
  set -m
  if [[ $flodl ]]; then
    watch_flodl &
  elif [[ $once ]]; then
    watch_worker &
  else
    for ((slot = 0; slot < rank_count; slot++)); do
      watch_rank "$slot" $((first_rank + slot)) &
    done
  fi
  set +m
  : >"$run/ready"
  until is_ending || { read_state && [[ $state != running ]]; } || { check_folder && [[ $fault ]]; }; do
    watch_writes running
    nap 0.3
  done
  [[ $state != failing ]] || watch_writes failing
  : >"$run/halt"
  [[ ! -e $run/stalled ]] || dump_stacks
  read -r grace 2>/dev/null <"$run/grace"
  # The clock counts whole seconds, and may be about to tick. A rank that was still starting carried no mark yet, hence the loop.
  while stop_in_turn "$scope" $((grace + 1)) && [[ $(jobs -r) ]]; do nap 0.05; done
}

# NCCL lets a variable win over its files.
is_in_nccl_conf() {
  local conf
  [[ $1 == NCCL_* ]] || return
  for conf in "$NCCL_CONF_FILE" ~/.nccl.conf /etc/nccl.conf; do
    [[ -r $conf ]] && grep -q "^[[:space:]]*$1[[:space:]]*=" "$conf" && return
  done
  return 1
}

# For publish.command, which stands in for the manifest's script. It may hold a secret, so it is no argument.
# shellcheck disable=SC2016 # The rank's shell expands these.
use_command_line() {
  local program
  [[ $command_line ]] || return 0
  if is_one_word; then
    command[0]=$program
  else
    command=("$BASH" --norc -c 'muster_line=$MUSTER_COMMAND; unset MUSTER_COMMAND; eval "$muster_line"' publish.command "${command[@]:1}")
    export MUSTER_COMMAND
    MUSTER_COMMAND=$(discretion_for "$command_line" && prelude_for "$command_line")$'\nset -e\n'$command_line
  fi
}

# discretion_for LINE: bash that keeps a shell from quoting the line's secrets in a rank's log. It would quote a line
# that it cannot parse, and a command that a signal has ended, unless it has a trap for that signal.
discretion_for() {
  local said name
  [[ $(printf '%s\n' "$1" | progress='' mask_until muster-ends) != "$(printf %s "$1")" ]] || return 0
  said=$(printf '%s\n' "$1" | "$BASH" --norc -O extglob -n 2>&1) ||
    printf 'echo %q >&2; exit 2\n' "$(printf '%s\n' "$said" | progress='' mask_until muster-ends)"
  for name in HUP QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 ALRM XCPU XFSZ SYS; do
    echo "trap 'trap - $name; kill -$name \$\$' $name"
  done
}

# The controller's stop ends the run. A halt ends this attempt, as some rank has failed.
is_ending() {
  [[ -e $run/stop || -e $run/halt ]]
}

# begin_log RANK: for the process that is about to write it.
begin_log() {
  ((attempt == first_attempt)) || echo "muster: restart $attempt" >>"$run/rank-$1.log"
  pid_file=$run/pid-$1
}

watch_rank() {
  local status
  begin_log "$2"
  (start_rank "RANK=$2" "ROLE_RANK=$2" "LOCAL_RANK=$1" "FLODL_INTERNAL_LOCAL_RANK=$1") >>"$run/rank-$2.log" 2>&1
  status=$?
  explain_end "$2" $status
  record_exit "$2" $status
}

# One process stands for all of the worker's ranks, and has the first one's log.
watch_worker() {
  local status rank
  begin_log "$first_rank"
  (if [[ $attaches ]]; then start_attached; else start_rank; fi) >>"$run/rank-$first_rank.log" 2>&1
  status=$?
  explain_end "$first_rank" $status
  for ((rank = first_rank; rank < first_rank + rank_count; rank++)); do record_exit $rank $status; done
}

# record_exit RANK STATUS [HOW]
record_exit() {
  local how=${3:-exited}
  [[ ! -e $run/halt ]] || how=halted
  [[ ! -e $run/stalled ]] || how=stalled
  check_folder
  [[ $fault || $2 != 0 || $how != exited ]] || check_best_model
  if [[ $fault ]]; then
    echo "muster: $fault" >>"$run/rank-$1.log"
    set -- "$1" 1 && how=exited
  fi
  [[ ! -e $run/stop ]] || how=stopped
  set -- "$1" "$1 $2 $how $(date +%s%N)"
  # The rank may have filled the disk. The spare has its room already, except where every write takes new blocks.
  until echo "$2" 1<>"$run/.spare-$1" && mv -f "$run/.spare-$1" "$run/rank-$1.exit"; do
    [[ -d $run ]] && sleep 1 || return
  done 2>/dev/null
  [[ ! $nap_pipe ]] || echo >&"$nap_pipe"
}

# start_rank NAME=VALUE...: the rank leads its own session. A sleeping process that carries our mark stays in that
# session, so that what the rank leaves behind is known for ours even after the rank is gone. In a Slurm step, that
# is Slurm's job. The user's variables come on a pipe, and last, since they may be secret or change PATH.
start_rank() {
  local word words=()
  [[ ! $nap_pipe ]] || exec {nap_pipe}<&-
  muster_fill_env "$@" "${env[@]}"
  for word in "${command[@]}"; do muster_fill_in "$word" && words+=("$muster_text"); done
  # shellcheck disable=SC2016 # The inner shell expands these.
  start_owned "$scope" "$BASH" --norc -p -c '
    { echo $$ >"$1"; } 2>/dev/null
    shift
    [[ $OSTYPE == linux* ]] && muster_name=sleep || muster_name=$0
    [[ $MUSTER_STEP_PORT ]] || (exec -a "$muster_name" sleep 2147483647 3<&- &>/dev/null &)
    '"$muster_unseal"'
    while IFS= read -r -d "" -u 3 muster_pair; do export "$muster_pair"; done
    exec -- "$@" 3<&-' "$(mark "$scope")" "$pid_file" "${words[@]}" 3< <(printf '%s\0' "${muster_env[@]}")
}

# Sets state: failing as soon as one rank has not exited 0 by itself, ok once all have, and otherwise running.
# It is degraded in place of ok if some have failed whom the run can go on without.
read_state() {
  local file status how ended=0 whole=ok
  state=failing
  for file in "$run"/rank-*.exit; do
    read -r _ status how _ 2>/dev/null <"$file" || continue
    [[ $how != lost ]] || whole=degraded status=0 how=exited
    [[ $status == 0 && $how == exited ]] || return 0
    ended=$((ended + 1))
  done
  if ((ended == rank_count)); then state=$whole; else state=running; fi
}

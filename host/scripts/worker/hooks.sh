# Runs the user's hooks. A list of hooks has three words for each: its key, the command as typed, and the command.

hook_seconds=7200

# hook_lines HOOK...: bash that runs them in order. Each first writes its key to the log, on a descriptor of its
# own in case an earlier hook has redirected the output. eval makes a failure on the left of && count as one.
hook_lines() {
  while (($# > 0)); do
    printf 'builtin printf "\\n+ hook %%s\\n" %q >&19\n' "$1"
    eval_line "$3"
    shift 3
  done
}

# eval_line COMMAND: the bash that runs it.
# shellcheck disable=SC2016 # The session expands it.
eval_line() {
  prelude_for "$1"
  ((${#fills[@]} > 0)) || { printf 'eval %q\n' "$1" && return; }
  declare -f muster_prefer_host
  printf 'eval "$(muster_prefer_host %s)"\n' "$(printf '%q ' "$1" "${fills[@]}")"
}

# What every session of hooks starts with. See ray.sh for the shim.
hook_preamble() {
  printf 'exec 19>&1\nexport MUSTER_SHIM=%q\n' "$shim"
  # Before every command, since hooks often set PYTHONPATH outright.
  # shellcheck disable=SC2016 # The session expands these.
  printf 'trap %q DEBUG\n' '[[ :${PYTHONPATH-}: == *:"$MUSTER_SHIM":* ]] || export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$MUSTER_SHIM'
  [[ $shell != ray ]] || echo 'source ~/.bashrc; export OMP_NUM_THREADS=1 PYTHONWARNINGS=ignore'
  ray_login_line
  [[ $shell == ray ]] || echo 'set -e'
}

# Not defined for setup commands, where it would fool `command -v ray`. It also catches a ray that ignores PYTHONPATH.
ray_function() {
  # shellcheck disable=SC2016 # The session expands these.
  echo 'ray() { "$BASH" --norc -p "$MUSTER_SHIM/ray.sh" ray -- "$@"; }'
}

# session SCOPE SCRIPT HOOK...: runs the script, which was made from these hooks, in one login shell of the node.
session() {
  local scope=$1 script=$2 log=$node/setup.log status from
  shift 2
  : >>"$log" && from=$(($(wc -c <"$log") + 1)) || exit
  logged "$log" $hook_seconds node_shell "$scope" < <(hook_preamble && printf '%s\n' "$script")
  status=$?
  local at part=$node/last.log
  at=$(tail -c "+$from" "$log" | grep -a '^+ hook ') && at=${at##*$'\n'}
  while (($# > 3)) && [[ $at && "+ hook $1" != "$at" ]]; do shift 3; done
  # A last hook may well end in exec or exit.
  [[ $status != 0 || $# != 3 || ! $at ]] || return 0
  tail -c "+$from" "$log" >"$part"
  explain_hook "$1" "$2" $status "$part" >&2
  return 1
}

# explain_hook KEY COMMAND STATUS LOG
explain_hook() {
  local line
  line=$(grep -an '^+ hook ' "$4" | tail -n 1 | cut -d: -f1)
  tail -n "+$((line + 1))" "$4" >"$4.own"
  printf '%s\n' "On $name, $1 $(how_it_ended "$3")" "Command: $2" "$(log_tail "$4.own" 30)"
  [[ $going_down ]] || echo "The whole log is $node/setup.log."
  ! grep -qa 'Version mismatch' "$4.own" ||
    echo "So it has not joined Ray: its Ray or Python version differs from the head's. Install the same ones on both."
  rm -f "$4" "$4.own"
}

# each_alone SCOPE PREFIX HOOK...: a session for each hook, after the bash in PREFIX.
each_alone() {
  local scope=$1 prefix=$2
  shift 2
  while (($# > 0)); do
    session "$scope" "$prefix"$'\n'"$(hook_lines "${@:1:3}")" "${@:1:3}" || return
    shift 3
  done
}

# together SCOPE HOOK...: one session for them all.
together() {
  (($# == 1)) || session "$1" "$(hook_lines "${@:2}")" "${@:2}"
}

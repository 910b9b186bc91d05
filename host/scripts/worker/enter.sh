# Puts the user's terminal, or one command of theirs, in a node's environment.
# shellcheck disable=SC2016 # Other shells expand what is in single quotes.

# The terminal takes ssh's stdin, and the hooks may hold secrets. So the script waits in a pipe, whose path is printed.
prepare_exec() {
  local pipes
  pipes=$(mktemp -d /tmp/muster-exec.XXXXXX) && mkfifo "$pipes/in" || exit
  offer_script "$pipes" &>/dev/null &
  echo "script $pipes/in"
}

offer_script() {
  read_clock
  local patience=$((uptime + 60))
  printf 'muster_script=%q; eval "$muster_script"\n' "$(script_of 'cd && enter' '')" >"$1/in" &
  while kill -0 $! && before "$patience"; do sleep 0.1; done
  kill $!
  rm -rf "$1"
}

enter() {
  local start='eval "$MUSTER_ENTRY"' login
  enter_step
  choose_login && login+=(-c)
  [[ ! $attaches ]] || { attach; exit; }
  use_node
  if [[ $container ]] && ! container_runs 2>/dev/null; then
    ((${#command[@]} == 0)) || fail "The container $container of $name is not running. Run up, or pass --bare for the host itself."
    echo "The container $container is not running, so this is the host itself." >&2
    container='' activate=()
  fi
  [[ ! $container ]] || login=(bash --login -c)
  ((${#command[@]} > 0)) || start='exec bash --rcfile <(echo "[[ ! -r ~/.bashrc || \$APPTAINER_NAME ]] || . ~/.bashrc; eval \"\$MUSTER_ENTRY\"") -i'
  # Ray's shell is interactive, which most .bashrc files test for. It complains at its start if there is no terminal.
  [[ $shell != ray ]] || ((${#command[@]} == 0)) || login=(bash -c 'exec bash --login -i -c "exec 2>&4 4>&-; $0" 4>&2 2>/dev/null')
  MUSTER_ENTRY=$(entry_script) && export MUSTER_ENTRY
  [[ $container ]] || ((${#command[@]} == 0)) || become_guest
  [[ $container ]] || exec "${muster_unsealed[@]}" "${login[@]}" "$start"
  hand_over "muster-guest-$$" "MUSTER_ENTRY=$MUSTER_ENTRY" </dev/null &
  docker_cli exec -i ${terminal:+-t} -e TERM "$container" bash --norc -p -c \
    "$await_variables; $(declare -f muster_enter_image)"'; muster_enter_image; exec "$@"' "muster-guest-$$" 60 "${login[@]}" "$start"
}

# A hook that fails is no reason to keep out someone who may have come to mend it.
entry_script() {
  echo 'PATH=${MUSTER_PATH:+$MUSTER_PATH:}$PATH; unset MUSTER_ENTRY MUSTER_PATH'
  [[ ! $container ]] || { declare -f muster_restore_path && echo muster_restore_path; }
  opening_lines
  set -- "${activate[@]}"
  while (($# > 0)); do
    prelude_for "$3"
    printf 'eval %q </dev/null >&2 || echo %q >&2\n' "$3" "muster: $1 failed"
    shift 3
  done
  ray_client_lines
  if [[ $base ]] && use_worker && [[ -e $run/started ]]; then
    printf 'cd %q; export MUSTER_OUTPUT_DIR=%q\n' "$real_tree/$(cat "$run/cwd" 2>/dev/null || cwd_of_format_1 "$run")" "$base/output"
    enter_python
    [[ ! -e $run/rank-0.gpus ]] || name_own_gpus
  fi
  ((${#env[@]} == 0)) || { declare -f muster_fill_in muster_fill_env && echo "muster_fill_env $(printf '%q ' "${env[@]}")"'; export "${muster_env[@]}"'; }
  echo 'unset "${!muster_@}"; unset -f $(compgen -A function muster_)'
  ((${#command[@]} == 0)) || echo "exec -- $(printf '%q ' "${command[@]}")"
}

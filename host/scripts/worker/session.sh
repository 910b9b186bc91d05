# Runs the user's commands, and ours that need the user's environment, in a login shell.

# As bash -s, which would read a pipe byte by byte. It takes what script_of prints.
# shellcheck disable=SC2016 # That shell expands it.
run_stdin=(bash --norc -p -c 'muster_script=$(cat); eval "$muster_script"')
# The same for the file that follows. Further words are its arguments.
# shellcheck disable=SC2016 # That shell expands it.
run_file=(bash --norc -p -c 'muster_script=$(<"$0"); eval "$muster_script"')

# login_shell SCOPE [FUNCTION]: runs the script on stdin. The profile sees neither the script nor our output, and the
# script's own stdin is empty, so that a command that reads it swallows nothing.
# The function follows in a sealed shell, which has only the variables that the login and the script have exported.
# shellcheck disable=SC2016 # The inner shells expand these.
login_shell() {
  local mark interactive='' ending='' image='' login
  set_mark "$1"
  choose_login
  [[ $shell != ray ]] || interactive=-i
  if [[ $2 ]]; then exec 7< <(script_of "$2"); else exec 7</dev/null; fi
  [[ ! $2 ]] || ending='{ set +eux; trap - HUP INT TERM CHLD; } 2>/dev/null
    builtin exec "$BASH" --norc -p -c "muster_script=\$(</dev/fd/3); exec 3<&-; eval \"\$muster_script\"" "$0" 19>&- 3< <(builtin printf %s "$muster_ours")'
  [[ ! $in_image ]] || image=$(declare -f muster_enter_image)$'\nmuster_enter_image\n'
  export MUSTER_OWN_PATH=$PATH
  # A shell of its own moves the descriptors: one that reads its script from stdin cannot always copy stdin.
  start_owned "$1" "$BASH" --norc -p -c "$muster_unseal; $image"'exec "$@" 3<&0 4>&1 5>&2 </dev/null &>/dev/null' - "${login[@]}" $interactive -c '
    { muster_theirs=$(</dev/fd/3) muster_ours=$(</dev/fd/7); export -n muster_theirs muster_ours; } 2>/dev/null
    exec >&4 2>&5 3<&- 4>&- 5>&- 7<&-
    PATH=${MUSTER_PATH:+$MUSTER_PATH:}$PATH
    (eval "$muster_theirs"
    '"$ending"')
    { set -- $?; } 2>/dev/null; exec >/dev/null 2>&1; exit "$1"' "$mark"
}

# script_of FUNCTION: a script that runs one of these functions with the current worker's settings.
script_of() {
  # shellcheck disable=SC2016 # The script expands it.
  printf '%s\n{ folder=%q settings=%q; eval "$settings"; %s; } %s\n' "$kit" "$folder" "$settings" "$1" "${2-</dev/null}"
}

# as_user COMMAND...: becomes it, with the user's variables and the worker's env.
as_user() {
  unset "${!muster_given_@}"
  ((${#env[@]} == 0)) || { muster_fill_env "${env[@]}" && export "${muster_env[@]/#/MUSTER_HIDDEN_}"; }
  exec "${muster_unsealed[@]}" "$@"
}

# on_path PROGRAM: prints where it is on the user's.
on_path() {
  # shellcheck disable=SC2016 # That shell expands it.
  (as_user "$BASH" --norc -p -c 'muster_name=$(command -v -- "$0") && [[ $muster_name != */* || -x $muster_name ]] && echo "$muster_name"' "$1")
}

# Copies lines with the secrets masked, up to the line given. Then it returns 0, and at the end of input 1.
mask_until() {
  local line secret
  while IFS= read -r line || [[ $line ]]; do
    [[ $line != "$1" ]] || return 0
    for secret in "${secrets[@]}"; do line=${line//"$secret"/[secret]}; done
    printf '%s\n' "$line"
    [[ ! $progress || ! $line ]] || tell_progress "$line" >&6 2>/dev/null
  done
  return 1
}

# For the controller's take_progress. Of a flood of lines, only the first of each second are sent.
tell_progress() {
  [[ $progress != hooks || $1 != "+ hook "* ]] || { echo "muster-phase ${1#+ hook }"; return; }
  [[ $SECONDS == "$told_second" ]] || told_second=$SECONDS told_lines=0
  ((told_lines++ < 20)) || return 0
  set -- "${1:0:4000}"
  set -- "${1##*$'\r'}"
  echo "muster-says ${1:0:100}"
}

say_phase() {
  [[ ! $progress ]] || echo "muster-phase $1"
}

# logged LOG SECONDS COMMAND...: appends the command's output to LOG, with the secrets masked. It does not wait
# for a process that the command leaves in the background, whose output goes on into the log.
logged() {
  local log=$1 seconds=$2 end=muster-ends-$$-$RANDOM
  shift 2
  {
    within "$seconds" "$@" 2>&1
    set -- $?
    printf '\n%s\n' "$end"
    exit "$1"
  } | {
    # The command goes on if the controller has gone.
    trap '' PIPE
    mask_until "$end" 6>&1 >>"$log"
    progress='' mask_until "$end" <&0 2>&- >>"$log" &
  }
  return "${PIPESTATUS[0]}"
}

log_tail() {
  tail -c 6000 "$1" 2>/dev/null | grep -av '^[[:space:]]*$' | tail -n "${2-50}"
}

how_it_ended() {
  case $1 in
    0) echo "ended early. Does a login file or a hook run exit or exec?" ;;
    124) echo "ran out of time." ;;
    *) echo "failed with exit status $1." ;;
  esac
}

# fail_with LOG STATUS WHAT
fail_with() {
  fail "$3 $(how_it_ended "$2")" "$(log_tail "$1")" "The whole log is $1 on $HOSTNAME."
}

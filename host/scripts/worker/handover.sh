# Gets secret variables into a container. Docker would write any that it was given to the host's disk. So the process that is
# to have them first waits on a pipe of its own, and another docker exec, which has them from its stdin, writes to that pipe.

# For bash -c, with a name for this handover as $0, and the seconds to wait for it as $1.
# shellcheck disable=SC2016 # That shell expands these.
await_variables='exec 9<> <(:)
  while IFS= read -r -d "" -t "$1" -u 9 muster_pair || exit; [[ $muster_pair ]]; do export "$muster_pair" || exit; done
  exec 9<&-; shift'

# hand_over NAME VARIABLE=VALUE...: the container may end as soon as it has them, so the exit status does not tell.
hand_over() {
  [[ $(on_node "fill_pipe $(printf '%q ' "$@")") == filled ]]
}

fill_pipe() {
  read_clock
  local patience=$((uptime + 60)) waiter
  until find_waiter "$1" fd/9; do before "$patience" && nap 0.05 || return; done
  printf '%s\0' "${@:2}" >"$waiter/fd/9" && echo filled && printf '\0' >"$waiter/fd/9" || return
  while find_waiter "$1" && before "$patience"; do nap 0.05; done
}

# find_waiter NAME [FILE]: sets waiter to its folder in /proc, once that has the file.
find_waiter() {
  local word
  for waiter in /proc/[0-9]*; do
    [[ -e $waiter/$2 && $waiter/root -ef / ]] || continue
    {
      { IFS= read -r -d '' word && [[ $word == *bash ]]; } || continue
      while IFS= read -r -d '' word; do [[ $word != "$1" ]] || return 0; done
    } <"$waiter/cmdline"
  done 2>/dev/null
  return 1
}

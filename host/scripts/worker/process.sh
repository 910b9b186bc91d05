# Finds and stops the stack's own processes. Each starts in a new session with MUSTER_OWNER in its environment:
# the host's name, the stack's random id and a scope. Ours are those that carry the mark, their descendants, and
# whatever shares a session with one of them, so a process that clears its environment or detaches is still found.
# A Mac that is its own host has no /proc and no setsid; there ps and process groups stand in.

# set_mark SCOPE: for what every step calls, where $(mark) would cost a process each time.
set_mark() {
  local above=${folder%/*}
  mark=${marker:-MUSTER_OWNER}=${above##*/}/${folder##*/}/$1
}

mark() {
  local mark
  set_mark "$1" && echo "$mark"
}

# start_owned SCOPE COMMAND...: becomes the command. The mark is set only once the session is its own.
start_owned() {
  local mark
  set_mark "$1"
  shift
  mark_window
  unset MUSTER_GUEST
  [[ $OSTYPE != linux* ]] || exec setsid env "$mark" "$@"
  exec perl -MPOSIX -e 'POSIX::setsid; exec @ARGV' env "$mark" "$@"
}

# A tmux server hands our mark to every later session, the user's too. But WINDOWID it takes from whoever asked for one.
mark_window() {
  export WINDOWID=0 MUSTER_WINDOW=0
}

# For a command of muster exec. It stays in the user's session, so it has a mark of its own, which no session shares.
become_guest() {
  local mark marker=MUSTER_GUEST
  set_mark '' && export "${mark?}" && mark_window
  unset MUSTER_OWNER
  { : >"$folder/guests"; } 2>/dev/null
}

stop_guests() {
  local mark marker=MUSTER_GUEST
  set_mark ''
  [[ $mark == "$marker=$MUSTER_GUEST" ]] || stop_owned '' 5
}

# Sets the array marked.
find_marked() {
  local mark pid command
  set_mark "$1"
  marked=()
  if [[ $OSTYPE == linux* ]]; then
    # shellcheck disable=SC2013 # These paths are plain words.
    for pid in $(grep -lzas "^$mark" /proc/[0-9]*/environ); do marked+=("${pid//[^0-9]/}"); done
  else
    while read -r pid command; do
      [[ $command != *"$mark"* ]] || marked+=("$pid")
    done < <(ps axeww -o pid=,command=)
  fi
}

# has_marked SCOPE [MORE_THAN]
has_marked() {
  local marked
  find_marked "$1"
  ((${#marked[@]} > ${2-0}))
}

# process_table [PID]: a line for each process, or for that one: pid, state, parent, session and start time.
process_table() {
  local file stat
  if [[ $OSTYPE != linux* ]]; then
    ps "${1:+-p}${1:--A}" -o pid=,stat=,ppid=,pgid=,lstart=
    return
  fi
  # shellcheck disable=SC2231 # It is a number or a pattern.
  for file in /proc/${1:-[0-9]*}/stat; do
    stat=
    read -r -d '' stat <"$file"
    [[ $stat ]] || continue
    # shellcheck disable=SC2086 # The fields after the command's name are plain words.
    set -- ${stat##*) }
    [[ $stat != *"(tmux: server)"* ]] || set -- "$1,tmux" "${@:2}"
    echo "${stat%% *} $1 $2 $4 ${20}"
  done 2>/dev/null
}

# Sets found, less the pids in spared. The caller's array born remembers each find, which may lose its parent or session later.
find_owned() {
  local pid state parent session start grew=1 marked parents=() sessions=() starts=() ours=() our_sessions=() servers=()
  find_marked "$1"
  for pid in "${marked[@]}"; do ours[pid]=1; done
  found=
  ((${#ours[@]} + ${#born[@]} > 0)) || return 0
  while read -r pid state parent session start; do
    [[ $state != Z* ]] || continue
    parents[pid]=$parent sessions[pid]=$session starts[pid]=$start
    [[ ${born[pid]} != "$start" ]] || ours[pid]=1
    [[ $state != *,tmux ]] || servers[pid]=1
  done < <(process_table)
  ((${#servers[@]} == 0)) || spare_users_panes
  while ((grew)); do
    grew=0
    for pid in "${!parents[@]}"; do
      parent=${parents[pid]} session=${sessions[pid]}
      [[ ($marker || $session != "${sessions[$$]}") && ${ours[pid]} != 2 ]] || continue
      [[ ${ours[pid]} || ${ours[parent]} == 2 || ${our_sessions[session]} ]] || continue
      ours[pid]=2 born[pid]=${starts[pid]} grew=1
      [[ "${spared-} " == *" $pid "* ]] || found+=" $pid"
      [[ $marker ]] || our_sessions[session]=1
    done
  done
}

# Sets has to t for a process in tmux, m if it has the mark of mark_window, and w if it has our WINDOWID. Sets socket too.
read_window() {
  local pair in_tmux='' of_ours='' asked_for=''
  while IFS= read -r -d '' pair; do
    case $pair in TMUX=*) in_tmux=t socket=${pair#*=} ;; MUSTER_WINDOW=0) of_ours=m ;; WINDOWID=0) asked_for=w ;; esac
  done 2>/dev/null <"/proc/$1/environ"
  has=$in_tmux$of_ours$asked_for
}

# is_our_pane PID SERVER: a server that is set not to take WINDOWID from its clients gives ours to every pane.
is_our_pane() {
  local has socket
  read_window "$1"
  [[ $has == tmw && $("/proc/$2/exe" -S "${socket%,*,*}" show-options -g update-environment 2>/dev/null) == *WINDOWID* ]]
}

# Takes out of find_owned's table what the user may have started in a tmux server of ours, and that server with it.
spare_users_panes() {
  local pid has socket parent theirs=()
  for pid in "${!parents[@]}"; do
    parent=${parents[pid]}
    [[ ${servers[parent]} && ${ours[parent]} ]] || continue
    read_window "$parent"
    [[ $has != *m* ]] || is_our_pane "$pid" "$parent" || theirs[pid]=1 theirs[parent]=1
  done
  for pid in "${!parents[@]}"; do
    has=''
    [[ ! ${ours[pid]} ]] || read_window "$pid"
    # One that has left its pane's session still names its server.
    parent=${socket%,*} && parent=${parent##*,} && parent=${parent//[^0-9]/}
    [[ $has != tmw || ! ${theirs[parent]} ]] || is_our_pane "$pid" "$parent" || has=tm
    [[ $has != tm && ! ${theirs[${sessions[pid]}]} ]] || unset "parents[pid]"
  done
}

# signal NAME PID...: one of ours that is another user's was started with sudo, and so takes sudo to stop.
signal() {
  local pid
  for pid in "${@:2}"; do
    kill "-$1" "$pid" || [[ ! -e /proc/$pid || -O /proc/$pid ]] || sudo -n kill "-$1" "$pid"
  done 2>/dev/null
}

# stop_owned SCOPE [GRACE]: TERM, then KILL once GRACE seconds have passed. An empty scope is the whole stack.
# shellcheck disable=SC2086 # found is a list of numbers.
stop_owned() {
  read_clock
  local found born=() patience=$((uptime + ${2-10}))
  find_owned "$1"
  [[ $found ]] || return 0
  signal TERM $found
  signal CONT $found
  while sleep 0.05 && find_owned "$1" && [[ $found ]]; do
    before "$patience" || signal KILL $found
    read_clock
    ((uptime < patience + 10)) || { echo "these processes would not end:$found" >&2 && return 1; }
  done
}

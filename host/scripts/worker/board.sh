# Where a run's workers meet without the controller: a folder on the first worker's host. Each writes its state to
# in/POSITION, and the arbiter writes the verdict. Other hosts get there through an rsync daemon, the one server
# that every worker has. It is not encrypted, so nothing of the user's goes that way: see pool-server.sh. A verdict is an
# attempt's number and: run, halt, stall, settle, succeeded, failed, stopped or lost POSITION.

open_board() {
  local port password board
  open_site
  board=$folder/board
  keeps_gpus=1 stop_runs && clear_board || exit
  [[ $address ]] || return 0
  take_port port
  password=$(new_password)
  serve_folder "run/$nonce/board/" shared "$address" "$port" "$password" 10 || exit
  echo "url rsync://muster@$address:$port/shared"
  echo "password $password"
}

clear_board() {
  local shared=$folder/board/shared each
  rm -rf "$folder/board" && mkdir -p "$shared/in" && overwrite "$shared/verdict" "${first_attempt:-0} run" || return
  for ((each = 0; each < cohort; each++)); do overwrite "$shared/in/$each" '' || return; done
}

# take_port VARIABLE: a free one, which is not among taken_ports either, where nothing listens yet.
take_port() {
  local found
  while found=$(free_port) && [[ " ${taken_ports[*]} " == *" $found "* ]]; do :; done
  taken_ports+=("$found")
  printf -v "$1" %s "$found"
}

new_password() {
  od -An -N16 -tx1 /dev/urandom | tr -d ' '
}

# serve_folder SCOPE NAME ADDRESS PORT PASSWORD TIMEOUT: starts an rsync daemon for that folder of the board.
serve_folder() {
  (umask 077 && echo "muster:$5" >"$board/$2.secrets") || return
  {
    printf '%s\n' "address = $3" "port = $4" 'use chroot = no' 'reverse lookup = no' 'log file = /dev/null' "[$2]" "path = %BOARD%/$2" \
      'auth users = muster' "secrets file = %BOARD%/$2.secrets" 'read only = no' 'list = no' "timeout = $6"
    ((EUID != 0)) || printf '%s\n' 'uid = 0' 'gid = 0'
  } >"$board/$2.conf" || return
  (BOARD=$board start_owned "$1" rsync --daemon --no-detach --config="$board/$2.conf" </dev/null &>/dev/null &)
}

# rsync outwaits its own timeout if the link is cut as a transfer ends, and the keeper must go on to stop its ranks.
over_rsync() {
  local scope=run/$nonce/$key/poll
  RSYNC_PASSWORD=$board_password within 10 start_owned "$scope" rsync --contimeout=3 --timeout=3 --ignore-times --inplace "$@" </dev/null
  set -- $?
  (($1 != 124)) || stop_owned "$scope" 0
  return "$1"
}

# Whether a firewall is in the way.
reach_board() {
  read_clock
  local patience=$((uptime + 5))
  open_site
  until over_rsync "$board_url/verdict" >/dev/null; do before "$patience" && sleep 0.2 || return; done
}

# Sets said.
read_board() {
  [[ $board_url ]] || { read -r said <"$folder/board/shared/verdict"; return; }
  over_rsync "$board_url/verdict" "$run/verdict" && read -r said <"$run/verdict"
}

write_board() {
  [[ $board_url ]] || { overwrite "$folder/board/shared/in/$position" "$1"; return; }
  overwrite "$run/told" "$1" && over_rsync "$run/told" "$board_url/in/$position"
}

# Runs beside the first worker's keeper until every worker has left or been given up, and then takes the daemon with it.
arbitrate() {
  local shared=$folder/board/shared attempt=${first_attempt:-0} ruling=run published=run each last=() heard=()
  read_clock
  local failing ok ended gone stopped lost waiting leave_at=$((uptime + 12))
  local quiet saving all_left were_ended=0 ended_at=$uptime shortened_until=0
  read_clock
  # The others' logins and containers may take as long to start as start_worker allows.
  for ((each = 0; each < cohort; each++)); do heard[each]=$((uptime + 300)); done
  while count_workers && rule; do
    [[ $ruling == "$published" ]] || overwrite "$shared/verdict" "$attempt $ruling"
    published=$ruling
    read_clock
    # After a stop, the others still need the time to ask, and confer may pause for 7 s.
    [[ -e $run/stop && ${last[0]} == *left ]] || leave_at=$((uptime + 12))
    ((waiting > 0 && (uptime < leave_at || saving))) || break
    nap 0.3
  done
  # A worker that was cut off in its last word would go on repeating it.
  for ((each = 0; each < 30; each++)); do
    has_marked "run/$nonce/board/" 1 || break
    nap 0.1
  done
  stop_owned "run/$nonce/board/" 1
  [[ ! $checkpoint ]] || stop_owned "run/$nonce/board:pool/" 1
  ((all_left))
}

count_workers() {
  local line their_attempt state left degraded=0 before=$silence patience
  read_silence
  read_clock
  # Until the others have heard of a shorter timeout, they report only every 10 s.
  ((silence >= before)) || shortened_until=$((uptime + 20))
  patience=$((uptime < shortened_until && silence < 15 ? 15 : silence))
  failing=0 ok=0 ended=0 gone=0 stopped=0 lost='' waiting=0 quiet=0 saving=0 all_left=1
  for ((each = 0; each < cohort; each++)); do
    line=''
    read -r line 2>/dev/null <"$shared/in/$each"
    read_clock
    [[ ! $line || $line == "${last[each]}" ]] || last[each]=$line heard[each]=$uptime
    # shellcheck disable=SC2086 # Plain words.
    set -- ${last[each]}
    their_attempt=$2 state=$3 left=$4
    [[ $their_attempt == "$attempt" || $state == stopped ]] || state=starting
    case $state in
      ok) ok=$((ok + 1)) ended=$((ended + 1)) ;;
      failed) failing=1 ended=$((ended + 1)) ;;
      degraded) degraded=1 ended=$((ended + 1)) ;;
      failing) failing=1 ;;
      stopped) stopped=1 ;;
      quiet) quiet=$((quiet + 1)) ;;
    esac
    [[ $left ]] || all_left=0
    # It may be saving in the first worker's folder.
    [[ $left || ! $checkpoint || ! ${last[each]} ]] || ((uptime - heard[each] > 25)) || saving=1
    if [[ $left ]]; then
      gone=1
    elif ((uptime - heard[each] <= patience)); then
      waiting=$((waiting + 1))
    elif [[ $state != ok || $ruling != run ]]; then
      lost=$each
    fi
  done
  ((!degraded || ended < cohort)) || failing=1
  read_clock
  ((ended == were_ended)) || were_ended=$ended ended_at=$uptime
}

rule() {
  [[ $ruling == run || $ruling == halt || $ruling == stall || $ruling == settle ]] || return 0
  if ((stopped)); then
    ruling=stopped
  elif [[ $lost ]]; then
    ruling="lost $lost"
  elif ((ok == cohort)); then
    ruling=succeeded
  elif [[ $ruling == stall ]] && ((ended < cohort)); then
    # Every worker is to hear of it, and print its stacks.
    return 0
  elif ((failing && (gone || attempt >= max_restarts))); then
    ruling=failed
  elif [[ $ruling == settle ]]; then
    # The first worker makes the checkpoint folder whole.
    case $(settled_attempt) in
      "$attempt") attempt=$((attempt + 1)) ruling=run ;;
      failed) ruling=failed ;;
    esac
  elif [[ $ruling != run ]] && ((ended == cohort)); then
    if [[ $checkpoint ]]; then ruling=settle; else attempt=$((attempt + 1)) ruling=run; fi
  elif ((failing)); then
    ruling=halt
  elif ((quiet > 0 && quiet + ended == cohort && (ended == 0 || uptime - ended_at > stall_seconds))); then
    ruling=stall
  fi
}

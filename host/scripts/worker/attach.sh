# `muster run -i`. The rank has a terminal of script's making, whose keys and screen are two pipes in the run's folder.
# The user's own terminal holds their other ends.

# For the supervisor, in place of start_rank. The log gets what the screen does.
start_attached() {
  local word line='' size='' rows columns kind patience
  read_clock
  patience=$((uptime + 60))
  [[ $(on_path script) ]] || fail "muster: -i needs the program script, which util-linux has."
  until read -r size 2>/dev/null <"$run/.spare-terminal" && [[ $size ]]; do
    if is_ending || ! before "$patience"; then fail "muster: no terminal came for this run."; fi
    sleep 0.05
  done
  read -r rows columns kind <<<"$size"
  for word in "${command[@]}"; do muster_fill_in "$word" && line+=" $(printf %q "$muster_text")"; done
  line="stty rows $rows cols $columns; SHELL=$(printf %q "$SHELL") exec$line"
  # shellcheck disable=SC2016 # The text itself is meant.
  line=${line//'${host:'/'${host:}{host:'}
  if [[ $OSTYPE == linux* ]]; then command=(env "SHELL=$BASH" script -qefc "$line" /dev/null); else command=(script -qF /dev/null "$BASH" -c "$line"); fi
  set -o pipefail
  (start_rank "TERM=$kind") <"$run/.spare-keys" | tee "$run/.spare-screen"
}

# For the user's terminal. If that goes away, the run is stopped.
attach() {
  local modes size='24 80' keys screen
  use_worker
  rm -f "$run"/.spare-{keys,screen} && mkfifo "$run"/.spare-{keys,screen} || exit
  if [[ -t 0 ]]; then
    modes=$(stty -g) size=$(stty size)
    stty raw -echo
  fi
  trap ': >"$run/stop"' HUP TERM
  cat <&0 >"$run/.spare-keys" &
  keys=$!
  cat <"$run/.spare-screen" &
  screen=$!
  echo "$size ${TERM:-dumb}" | put "$run/.spare-terminal"
  while kill -0 $screen && [[ ! -e $run/over && ! -e $run/stop ]]; do sleep 0.05; done 2>/dev/null
  { kill $keys $screen; wait; } 2>/dev/null
  rm -f "$run"/.spare-{keys,screen,terminal}
  [[ ! $modes ]] || stty "$modes" 2>/dev/null
}

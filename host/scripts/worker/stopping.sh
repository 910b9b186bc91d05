# Stops ranks from the top down. A program that saves on TERM needs its helpers, such as a data loader's workers, to do so.

# stop_in_turn SCOPE GRACE: whatever gets TERM is waited for, before what it leaves behind gets it too.
# shellcheck disable=SC2086 # found and turn are lists of numbers.
stop_in_turn() {
  read_clock
  local found born=() patience=$((uptime + $2)) turn='' alive pid
  while find_owned "$1" && [[ $found ]]; do
    alive=''
    for pid in $turn; do [[ "$found " != *" $pid "* ]] || alive+=" $pid"; done
    [[ ! $turn ]] || watch_writes "$alive"
    turn=$alive
    if ! before "$patience"; then
      signal TERM $found && nap 0.1 && signal KILL $found
      before $((patience + 10)) || return
    elif [[ ! $turn ]]; then
      choose_turn
      were_alive=$turn
      signal TERM $turn
      signal CONT $found
    fi
    nap 0.05
  done
  watch_writes none
}

# Sets turn to those of found that have only shells above them, since a shell passes no signal on. One that reads a pipe,
# as tee does, waits for its writer.
choose_turn() {
  local pid parent parents=() readers=''
  while read -r pid _ parent _; do parents[pid]=$parent; done < <(process_table)
  for pid in $found; do
    parent=${parents[pid]}
    while [[ "$found " == *" $parent "* ]] && is_shell "$parent"; do parent=${parents[parent]}; done
    [[ "$found " != *" $parent "* ]] || continue
    if [[ -p /proc/$pid/fd/0 ]]; then readers+=" $pid"; else turn+=" $pid"; fi
  done
  turn=${turn:-$readers}
}

is_shell() {
  local shell
  [[ $OSTYPE == linux* ]] || { [[ $(ps -o comm= -p "$1") =~ (^|/)(ba|da|z|k)?sh$ ]]; return; }
  for shell in "$BASH" {,/usr}/bin/{sh,bash,dash,zsh,ksh}; do [[ ! /proc/$1/exe -ef $shell ]] || return 0; done
  return 1
}

# Knows one process again later, though its pid may have passed to another.

# A pid and a start time, which together name one process for good.
identity_of() {
  local pid state start
  while read -r pid state _ _ start; do
    [[ $state == Z* ]] || echo "$pid@${start// /_}"
  done < <(process_table "$1")
}

are_running() {
  local each
  for each in "$@"; do [[ $(identity_of "${each%@*}") == "$each" ]] || return; done
}

# take_over RECORD STOP...: outwaits the step that an interrupted up has left here, and runs STOP meanwhile.
# That step cleans up as it fails, and would take what this one starts for its own.
take_over() {
  read_clock
  local earlier='' patience=$((uptime + 60))
  read -r earlier 2>/dev/null <"$1"
  identity_of "$verb_pid" >"$1"
  while [[ $earlier ]] && are_running "$earlier" && before "$patience"; do
    "${@:2}"
    nap 0.2
  done
}

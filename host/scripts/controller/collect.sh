# Copies a host's logs and results into results/RUN. Deletes carry a copy of this, so it needs no checkout.
# shellcheck disable=SC2154 # The caller sets work and results; site sets id, folder, here and ssh.

# Drops whatever a login prints before our own output starts.
skip_banner() {
  local line
  while IFS= read -r line; do
    [[ $line == muster-begins ]] && exec cat
  done
}

# Stands in for ssh under rsync. The path travels on stdin, as text.
serve_source() {
  shift
  reach < <(
    printf 'cd && cd %q && echo && echo muster-begins && exec' "$source" && printf ' %q' "$@" && echo '; exit 1'
    exec cat
  ) | skip_banner
}

# pull SOURCE DESTINATION PATTERN...
pull() {
  local -x muster_rsh
  local pattern parent rules=(--exclude=/.fdl-run.yml --exclude=/.muster-run.json)
  muster_rsh="$(declare -f reach skip_banner serve_source && declare -p id folder here ssh && printf 'source=%q' "$1")"
  for pattern in "${@:3}"; do
    rules+=("--include=/$pattern" "--include=/$pattern/**")
    parent=$pattern
    while [[ $parent == */* ]]; do parent=${parent%/*} && rules+=("--include=/$parent/"); done
  done
  # shellcheck disable=SC2016 # That script expands them.
  mkdir -p "$2" && echo 'eval "$muster_rsh"; serve_source "$@"' >"$work/pull.$id.$$.sh" || return
  (cd "$work" && within 86400 rsync --blocking-io --rsh "bash pull.$id.$$.sh" -rlpt --chmod=u+rwX "${rules[@]}" --exclude='*' host:./ "$2/")
  set -- $? "$2"
  rm -f "$work/pull.$id.$$.sh"
  rmdir "$2" "${2%/*}" 2>/dev/null
  return "$1"
}

# collect HOST: HOST is the name of its folder among the results. It says why on stderr if it fails.
collect() {
  local listing tag rest run place missing='' whole=1 patterns=() finished=() runs=()
  local results=${results/#\~/$HOME}
  listing=$(undo 120 'echo; echo muster-begins; ! declare -F list_results >/dev/null || list_results') || return
  while read -r tag rest; do
    read -r run place _ <<<"$rest"
    case $tag in
      pattern) patterns+=("$rest") ;;
      missing) missing=$rest ;;
      unfinished) whole='' ;;
      finished) finished+=("$rest") ;;
      copy)
        # The host chooses no path on this machine.
        [[ $run/$place =~ ^[0-9a-f]+/[[:alnum:]_][[:alnum:]_.+-]*$ ]] || continue
        runs+=("$results/$run")
        if [[ $place == logs ]]; then
          pull "${rest#* * }" "$results/$run/logs" 'rank-*' </dev/null
        else
          pull "${rest#* * }" "$results/$run/$1/$place" "${patterns[@]}" </dev/null
        fi || return
        ;;
    esac
  done < <(echo "$listing" | skip_banner)
  [[ ! $missing ]] || { echo "$missing" >&2 && return 1; }
  for run in "${runs[@]}"; do
    rm -f "$run/NOT-COPIED-$1" && write_record "$run" || return
    [[ ! $whole ]] || : >"$run/.whole-$1"
  done
  ((${#finished[@]} == 0)) || settings="finished=($(printf '%q ' "${finished[@]}"))" undo 60 mark_collected >/dev/null
}

# collect_or_say HOST RUN: leaves the reason for a failure among the run's results, and prints it.
collect_or_say() {
  local why status into=${results/#\~/$HOME}/$2 lock=$work/collecting.$id
  # The watcher, wait and status may all come at once.
  mkdir -p "$work"
  until ln -s $$ "$lock" 2>/dev/null || [[ ! -L $lock ]]; do
    if kill -0 "$(readlink "$lock")" 2>/dev/null; then sleep 0.2; else rm -f "$lock" || break; fi
  done
  why=$(collect "$1" 2>&1)
  status=$?
  rm -f "$lock"
  # Nothing is missing of a host that gave all it had before it fell silent.
  [[ $status != 0 && ! (-e $into/.whole-$1 && -e $work/silent.$id.$PPID) ]] || { rm -f "$into/NOT-COPIED-$1"; return 0; }
  mkdir -p "$into" 2>/dev/null
  echo "The results of run $2 were NOT copied back from $1: ${why:-it does not answer}" | tee "$into/NOT-COPIED-$1" 2>/dev/null
  return 1
}

# run.json is what the launch wrote down, and how each rank has ended so far.
write_record() {
  local rank status how time last restarts=0 comma=''
  {
    cat "$1/.launch" 2>/dev/null || printf '{\n  "format": 1,\n  "run": "%s"' "${1##*/}"
    read -r last _ < <(cat "$1"/logs/rank-*.earlier 2>/dev/null | sort -rn)
    [[ ! $last =~ ^[0-9]+$ ]] || restarts=$((10#$last + 1))
    printf ',\n  "restarts": %s,\n  "exits": [' "$restarts"
    while read -r rank status how time; do
      [[ "$rank $status $how ${time:0:10}" =~ ^[0-9]+\ [0-9]+\ [a-z]+\ [0-9]+$ ]] || continue
      printf '%s\n    { "rank": %s, "exit_code": %s, "how": "%s", "ended_epoch": %s }' "$comma" "$rank" "$status" "$how" "${time:0:10}"
      comma=,
    done < <(cat "$1"/logs/rank-*.exit 2>/dev/null | sort -n)
    printf '\n  ]\n}\n'
  } >"$1/.run.$id.$$" && mv -f "$1/.run.$id.$$" "$1/run.json"
}

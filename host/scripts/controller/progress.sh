# Says what a step is doing: on its stderr once it has taken a while, and in the timeline of `muster report`.

# phase NAME: it lasts until the step's next one.
phase() {
  [[ ! $timeline ]] || printf '%s\t%s\t%s\t%s\n' "${EPOCHREALTIME:-$(date +%s)}" $$ "$id" "$1" >>"$timeline"
  [[ ! $muster_doing ]] || printf '%s\n' "$1" >"$muster_doing"
}

# As skip_banner, and takes the host's word of its progress out of the output.
take_progress() {
  local LC_ALL=C line current=$1
  until [[ $line == muster-begins ]]; do IFS= read -r line || return; done
  while IFS= read -r line || [[ $line ]]; do
    case $line in
      "muster-phase "*) current=${line#* } && current=${current##*.} && phase "$current" ;;
      # A character that was cut in two would not pass through Pulumi.
      "muster-says "*) line=${line#* } && [[ $muster_doing ]] && printf '%s\n' "$current | ${line//[^ -~]/}" >"$muster_doing" ;;
      *) printf '%s\n' "$line" ;;
    esac
  done
  return 0
}

# take_percent PHASE: reads rsync's progress.
take_percent() {
  local line
  while IFS= read -r -d $'\r' line; do
    [[ ! $line =~ \ ([0-9]+)%\  ]] || printf '%s\n' "$1 (${BASH_REMATCH[1]}%)" >"$muster_doing"
  done
}

# Pulumi stores these lines in the state, so they thin out as the step goes on.
narrate() {
  local doing said='' next=2
  while nap 1 2>/dev/null && kill -0 $$ 2>/dev/null; do
    { ((SECONDS >= next)) && IFS= read -r doing 2>/dev/null <"$muster_doing" && [[ $doing != "$said" ]]; } || continue
    said=$doing next=$((SECONDS + 1 + SECONDS / 8))
    printf '... %s\n' "$doing" >&2
  done
}

# The next up removes the file.
begin_step() {
  export muster_doing=$work/doing.$$
  narrate </dev/null >/dev/null &
  narrator=$!
  trap 'end_step $?' EXIT
}

end_step() {
  { kill -KILL "$narrator" && wait "$narrator"; } 2>/dev/null
  if (($1 == 0)); then phase "(end)"; else phase "(failed)"; fi
  exit "$1"
}

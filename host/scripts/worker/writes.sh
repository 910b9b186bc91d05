# Tells whether a checkpoint is being written, or was when its ranks ended. See checkpoint.sh for the files.

# TensorBoard keeps its file open for the whole run, and any part of that is readable.
without_event_files() {
  LC_ALL=C grep -av 'tfevents[^/]*$' || :
}

# The next five run where the ranks do, which may be an image with no find.

# The files that some process has open for writing. Only Linux tells.
# shellcheck disable=SC2010 # One ls takes the place of a readlink for each descriptor.
open_files() {
  local real line
  [[ $OSTYPE == linux* ]] && real=$(cd "$kept" 2>/dev/null && pwd -P) || return 0
  while IFS= read -r line; do
    [[ $line != l?w* || $line == *" (deleted)" ]] || echo ".${line#*" -> $real"}"
  done < <(LC_ALL=C ls -ln /proc/[0-9]*/fd/ 2>/dev/null | LC_ALL=C grep -aF -- " -> $real/") | without_event_files
}

# Sets sight, and is true if that differs from the last.
has_changed() {
  local last=$sight times=-T
  [[ $OSTYPE != linux* ]] || times=--time-style=full-iso
  sight=$(cd "$kept" && LC_ALL=C exec ls -lnAR "$times" .)
  [[ $sight != "$last" ]]
}

# The supervisor calls it while the ranks run. It looks less often at a folder of many files.
watch_writes() {
  local folders
  ((++ticks % (1 + ${#sight} / 100000) == 0)) || [[ $1 == last ]] || return 0
  if has_changed; then
    : >"$sets/written"
    folders=$(echo "$sight" | folders_in) && folders=$folders$'\n' && printf %s "${folders//$':\n'/$'\n'}" | folders_in >"$sets/seen.next"
    folders=$(lines_beyond "$sets/seen" <"$sets/seen.next")
    [[ ! $folders ]] || echo "$folders" >>"$sets/seen"
  elif [[ ! -s $sets/open ]]; then
    return
  fi
  open_files >"$sets/open.next"
  read_clock
  # By the second, modulo 4.
  [[ ! -s $sets/open.next ]] || note_open $((uptime % 4))
  # A file that was closed by its rank's death is to stay on the list.
  if read_state && [[ $state == failing ]]; then cat "$sets/open.next" >>"$sets/open"; else mv -f "$sets/open.next" "$sets/open"; fi
} 2>/dev/null

note_open() {
  read_clock
  [[ ${lately_at[$1]} == "$uptime" ]] || lately_open[$1]='' lately_at[$1]=$uptime
  lately_open[$1]+=$(<"$sets/open.next")$'\n'
}

# close_writes IS_LATE: once the ranks have ended. Those that had to be killed may have been saving.
close_writes() {
  local file status how second clean=1
  for file in "$run"/rank-*.exit; do
    read -r _ status how _ <"$file" && [[ $status == 0 ]] || clean=''
    # An error in mid-write closes the file, and the rank takes a moment more to end.
    [[ $status != 0 && $how == exited ]] || continue
    for second in "${!lately_at[@]}"; do
      ((ended_at - lately_at[second] > 3)) || printf %s "${lately_open[second]}" >>"$sets/open"
    done
  done
  [[ ! $clean ]] || : >"$sets/open"
  [[ ! $1 ]] || ! has_changed || echo . >>"$sets/open"
} 2>/dev/null

# zip_state FILE: sets zip to whole or cut, or to nothing for another kind of file. torch.save and numpy.savez write zips.
zip_state() {
  local LC_ALL=C start=''
  zip=''
  [[ -f $1 && ! -L $1 ]] && IFS= read -r -d '' -n 4 start 2>/dev/null <"$1" && [[ $start == $'PK\3\4' ]] || return 0
  if tail -c 1000 "$1" | LC_ALL=C grep -aq $'PK\5\6'; then zip=whole; else zip='cut'; fi
}

# cut_files FOLDER: those among the input's paths that end before their format does.
cut_files() {
  local path zip
  while IFS= read -r path; do
    zip_state "$1/$path" && [[ $zip == cut ]] && echo "$path"
  done
  return 0
}

# A log that is cut short spoils no checkpoint.
without_logs() {
  LC_ALL=C grep -avE '\.(log|out|jsonl|csv)$' || :
}

without_drafts() {
  LC_ALL=C grep -aviE '(^|[/._-])(tmp|temp|part|partial|incomplete)([/._-]|$)|/tmp[^/]*$' || :
}

# For ranks that have ended. Sets writes to idle, wrote, torn, or drafting if only a temporary file is unfinished.
judge_writes() {
  local changed path zip unfinished
  changed=$(listing_of "$kept" | lines_beyond "$sets/base" | files_in)
  unfinished=$(
    echo "$changed" | cut_files "$kept"
    while IFS= read -r path; do
      zip_state "$kept/$path" && [[ $zip != whole && -e $kept/$path ]] && echo "$path"
    done < <(without_logs <"$sets/open")
  )
  writes=idle
  [[ ! $changed ]] || writes=wrote
  [[ ! $unfinished ]] || writes=drafting
  [[ ! $(printf %s "$unfinished" | without_drafts) ]] || writes=torn
}

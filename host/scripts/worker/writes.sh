# Tells whether a checkpoint is being written, or was when its ranks ended. See checkpoint.sh for the files.

# TensorBoard keeps its file open for the whole run, and any part of that is readable.
without_event_files() {
  LC_ALL=C grep -av 'tfevents[^/]*$' || :
}

# The files that some process has open for writing. It runs where the ranks do. Only Linux tells.
open_files() {
  local real target
  [[ $OSTYPE == linux* ]] && real=$(cd "$kept" 2>/dev/null && pwd -P) || return 0
  while IFS= read -r target; do
    [[ $target != "$real"/* || $target == *" (deleted)" ]] || echo ".${target#"$real"}"
  done < <(find /proc/[0-9]*/fd -type l -perm -200 -lname '*/runs/*/tree/*' -printf '%l\n' 2>/dev/null) | without_event_files
}

# The supervisor calls it while the ranks run. Unless something has changed, it costs one find.
watch_writes() {
  local folders
  : >"$sets/looked"
  if [[ $(find "$kept" -cnewer "$sets/written" -print -quit) ]]; then
    mv -f "$sets/looked" "$sets/written"
    folders=$(cd "$kept" && find . -mindepth 1 -type d | lines_beyond "$sets/seen")
    [[ ! $folders ]] || echo "$folders" >>"$sets/seen"
  elif [[ ! -s $sets/open ]]; then
    return
  fi
  open_files >"$sets/open.next"
  # A file that was closed by its rank's death is to stay on the list.
  if read_state && [[ $state == failing ]]; then cat "$sets/open.next" >>"$sets/open"; else mv -f "$sets/open.next" "$sets/open"; fi
} 2>/dev/null

# close_writes IS_LATE: once the ranks have ended. Those that had to be killed may have been saving.
close_writes() {
  local file status clean=1
  for file in "$run"/rank-*.exit; do read -r _ status _ <"$file" && [[ $status == 0 ]] || clean=''; done
  [[ ! $clean ]] || : >"$sets/open"
  [[ ! $1 ]] || (cd "$kept" && find . -type f -cnewer "$sets/written" | without_event_files) >>"$sets/open"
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
    done <"$sets/open"
  )
  writes=idle
  [[ ! $changed ]] || writes=wrote
  [[ ! $unfinished ]] || writes=drafting
  [[ ! $(printf %s "$unfinished" | without_drafts) ]] || writes=torn
}

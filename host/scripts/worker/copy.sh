# A worker that can neither share nor mount the first worker's folder has a copy. It sends that worker what its ranks
# write, and takes each whole set from there. These are in $run/sets:
#   synced  the listing of what the first worker knows of, or has given
#   sent    the paths that this worker has sent, each with the number of its delivery
#   has     the label of the last set that it has taken

# It runs beside one attempt's ranks. Its last delivery comes once they, and its guests', have ended.
tend_copy() {
  local deliveries=0 sight='' told='' label busy='' asked_at=0 logs_at=0 sampled='' long_open='' sampled_at=0
  export LC_ALL=C
  until [[ -e $sets/ranks-ended ]] && have_guests_ended; do
    send_writes
    tell_holder "${busy:-idle}"
    read_clock
    if ((uptime >= asked_at + (cohort <= 8 ? 1 : 5))); then
      asked_at=$uptime
      copy_on_board board:/set "$sets/offered" && read -r label <"$sets/offered" && [[ $label ]] && ! holds "$sets/has" "$label" &&
        tell_holder busy && pull_set
    fi
    nap $((${#sight} / 500000)).3
  done
  [[ ! -e $run/lost || $(<"$run/lost") != 0* ]] && { send_writes all || send_writes all; } && tell_holder ended
}

# copy_on_board FROM TO: one of them starts with board:. On the first worker's own host, the board is a folder.
copy_on_board() {
  if [[ $board_url ]]; then over_rsync "${@/#board:/$board_url}"; else cat "${1/#board:/$folder/board/shared}" 1<>"${2/#board:/$folder/board/shared}"; fi
} 2>/dev/null

have_guests_ended() {
  local guest
  [[ ! -e $run/lost ]] || return 0
  read_clock
  [[ ! -e $run/stop ]] || ((uptime < ${guests_until:=$((uptime + stop_seconds + 10))})) || return 0
  for guest in "$place"/guests/*; do [[ ! -e $guest ]] || holds "$guest" "$attempt" || return; done
}

tell_holder() {
  local news
  news="$(<"$sets/has") $1"
  [[ $news != "$told" ]] || return 0
  overwrite "$sets/told" "$news" && copy_on_board "$sets/told" "board:/in/copy-$position" && told=$news
}

# send_writes [all]: what has stood since the last look and is closed. Sets busy while any of a save is still to be sent.
send_writes() {
  local last=$sight open ready logs
  [[ ! $container ]] || share_checkpoint
  sight=$(listing_of "$kept")
  [[ $sight == "$last" ]] || : >"$sets/written"
  echo "$sight" | files_in | lines_beyond "$sets/synced" >"$sets/unsent"
  with_paths <(echo "$sight" | paths_in) ! <"$sets/synced" >"$sets/gone"
  busy=''
  [[ -s $sets/unsent || -s $sets/gone ]] || return 0
  if [[ $1 ]]; then deliver "$(<"$sets/unsent")" "$(list_open)"; return; fi

  open=$(list_open) logs=$(find_logs)
  read_clock
  ready=$(lines_of <(echo "$last") <"$sets/unsent" | with_paths <(echo "$open") !)
  ((uptime >= logs_at)) || ready=$(echo "$ready" | with_paths <(echo "$logs") !)
  [[ ! $(with_paths <(printf '%s\n' "$logs" "$long_open") ! <"$sets/unsent") ]] || busy=busy
  # No save keeps a file open for this long beside others, so it is a log too.
  ((uptime < sampled_at + 30)) || long_open=$(echo "$open" | lines_of <(echo "$sampled")) sampled=$open sampled_at=$uptime
  [[ $ready || (-s $sets/gone && $sight == "$last") ]] || return 0
  [[ ! $busy ]] || tell_holder busy
  deliver "$ready" '' && logs_at=$((uptime + 10))
}

# Text that is open, or has grown since it was sent, and TensorBoard's files.
find_logs() {
  local path head
  while IFS= read -r path; do
    [[ $path != *tfevents* ]] && ! read_head "$kept/$path" || echo "$path"
  done < <(
    { with_paths <(echo "$open") <"$sets/unsent" | paths_in; } 2>/dev/null
    awk '{ path = substr($0, index($0, " ./") + 1) } FILENAME == ARGV[1] { size[path] = $2; next }
      (path in size) && $2 > size[path] + 0' "$sets/synced" "$sets/unsent"  | paths_in
  )
}

# deliver LINES OPEN: as a copy, so that a file which is written again meanwhile does not arrive torn. z/whole is sent last.
deliver() {
  local box=$sets/outbox
  remove_copy "$box" && mkdir -p "$box/z" && : >"$box/z/whole" && cp "$sets/gone" "$box" && echo "$2" >"$box/open" || return
  echo "$1" | grep -a '^f ' | copy_listed "$kept" "$box/files" 2>/dev/null
  echo "$1" | files_in | lines_of <(listing_of "$kept") >"$box/listing"
  unlock_folders "$box" && rsync_pool "$box/" "pool::pool/in/$position.$attempt.$((++deliveries))/" || return
  paths_in <"$box/listing" | sed "s/^/$deliveries /" >>"$sets/sent"
  { with_paths <(cat "$box"/{listing,gone} | paths_in) ! <"$sets/synced"; cat "$box/listing"; } | put "$sets/synced"
  remove_copy "$box"
}

# pull_set [exactly]: while the ranks run, what they have written since that set stays.
pull_set() {
  local box=$sets/inbox label upto=0 live
  export LC_ALL=C
  remove_copy "$box" && mkdir "$box" && rsync_pool pool::pool/out/label "$box/" && read -r label <"$box/label" && [[ $label =~ ^[[:alnum:]]+$ ]] &&
    rsync_pool "pool::pool/out/$label/about/" "$box/" || return
  [[ ! $container ]] || share_checkpoint
  live=$(listing_of "$kept")
  if [[ $1 ]]; then
    : >"$box/own"
    [[ -e $run/started ]] || echo "$live" >"$sets/safe"
    set_aside "$box/listing" && unlock_folders "$kept/." || return
  else
    read -r _ upto < <(grep "^$position " "$box/received-upto" | tail -n 1)
    { echo "$live" | files_in | lines_beyond "$sets/synced" | paths_in; awk -v upto="${upto:-0}" '$1 > upto + 0' "$sets/sent" | cut -d' ' -f2-; } >"$box/own"
  fi
  # By their times, so that a save's mark comes last.
  files_in <"$box/listing" | as_opened | lines_beyond <(echo "$live" | as_opened) | with_paths "$box/own" ! | sort -k3,3n >"$box/lacking"
  grep -a '^f ' "$box/lacking" | paths_in | sed "s|^\.|out/$label/files|" | tr '\n\1' '\0\n' >"$box/list"
  [[ ! -s $box/list ]] || RSYNC_OLD_ARGS=1 rsync_pool --from0 --files-from="$box/list" pool::pool/ "$box/" || return
  mkdir -p "$box/out/$label/files" && mv "$box/out/$label/files" "$box" && make_links "$box/files" <"$box/lacking" || return
  [[ ! $container ]] || chmod -R a+rwX "$box/files"
  take_pulled "$1" && note_pulled "$1" && echo "$label" >"$sets/has" && remove_copy "$box"
}

# A container's files are opened to all, so their modes say nothing.
as_opened() {
  if [[ $container ]]; then sed 's/^\(. [^ ]* [^ ]*\) [0-7]* /\1 666 /'; else cat; fi
}

# note_pulled [exactly]: while ranks run, the folder is not listed again, or a new write would pass for one that is known.
note_pulled() {
  if [[ $1 ]]; then
    date_folders "$box/files" "$kept" <"$box/listing" && : >"$sets/sent" && rm -f "$place"/open/* || return
    [[ ! $container ]] || chmod -R a+rwX "$kept/" 2>/dev/null
    listing_of "$kept" >"$sets/safe" && cp "$sets/safe" "$sets/synced"
    return
  fi
  [[ ! $container ]] || find -H "$kept" -type d ! -perm -777 -exec chmod a+rwx {} + 2>/dev/null
  {
    folders_in <"$box/listing"
    listing_of "$box/files" | files_in
    echo "$live" | files_in | with_paths <(paths_in <"$box/listing") | with_paths <(paths_in <"$box/lacking") !
  } | with_paths "$box/own" ! >"$sets/safe" && { with_paths "$box/own" <"$sets/synced"; cat "$sets/safe"; } | put "$sets/synced"
}

# take_pulled [exactly]: the ranks may have written more while it came.
take_pulled() {
  local path
  [[ $1 ]] || listing_of "$kept" | files_in | lines_beyond "$sets/synced" | paths_in >>"$box/own"
  echo "$live" | with_paths <(paths_in <"$box/listing"; cat "$box/own") ! >"$box/stale"
  files_in <"$box/stale" | paths_in | on_paths "$kept" rm -f || return
  # A folder that a rank has just made is empty too, so only those go that have held something.
  while IFS= read -r path; do
    if [[ $1 ]] || grep -aqF -- " $path/" "$box/stale" "$sets/safe"; then rmdir "$kept/${path//$'\1'/$'\n'}" 2>/dev/null; fi
  done < <(paths_in < <(folders_in <"$box/stale") | sort -r)
  folders_in <"$box/listing" | paths_in | on_paths "$kept" mkdir -p || return
  with_paths "$box/own" ! <"$box/lacking" | copy_listed "$box/files" "$kept" -l 2>/dev/null ||
    with_paths "$box/own" ! <"$box/lacking" | copy_listed "$box/files" "$kept"
}

# make_links FOLDER: those that the input lists. rsync carries none, since a daemon would follow one out of its folder.
make_links() {
  local kind time rest path
  while IFS=' ' read -r kind _ time _ rest; do
    rest=${rest%/.} && rest=${rest//$'\1'/$'\n'} && path=${rest%%$'\2'*}
    { is_plain_path "$1" "$path" && [[ ! -e $1/$path && ! -L $1/$path ]]; } || continue
    mkdir -p "$1/${path%/*}" && ln -s -- "${rest#*$'\2'}" "$1/$path" || return
    [[ $OSTYPE != linux* ]] || touch -h -d "@$time" "$1/$path"
  done < <(grep -a '^l ' | sed 's|$|/.|')
}

# is_plain_path FOLDER PATH: it stays in that folder, and leads through no link. Another host has chosen it.
is_plain_path() {
  local above=${2%/*}
  [[ $2 == ./* && $2/ != */../* ]] || return
  while [[ $above == */* ]]; do
    [[ ! -L $1/$above ]] || return
    above=${above%/*}
  done
}

# For a keeper between two attempts. A guest waits for the worker whose copy it uses.
renew_copy() {
  if [[ $role == copy ]]; then
    pull_set exactly && echo "$attempt" >"$place/guests/.ready"
  elif [[ -e $place/guests/.copy ]]; then
    until holds "$place/guests/.ready" "$attempt"; do nap 0.2; done
  fi
}

# make_links_relative COPY ORIGINAL...: for the links in a copy that lead into the original, by any of its paths.
make_links_relative() {
  local link target above top
  while IFS= read -r -d '' link; do
    target=$(readlink "$link") above=${link#"$1"/}
    above=${above//[^\/]/} && above=${above//\//../}
    for top in "${@:2}"; do
      [[ $top && $target == "$top"/* ]] || continue
      ln -sn -- "$above${target#"$top"/}" "$1.link" && touch -h -r "$link" "$1.link" && rm "$link" && mv "$1.link" "$link" || return
      break
    done
  done < <(find "$1" -type l -print0)
}

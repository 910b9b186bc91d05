# The first worker's side of copy.sh. The others deliver into $run/sets/pool/in, and take the sets from pool/out.

# Prints 1 if a copy may hold a part of a save that is not here. Once the ranks have ended, each must have said that it has none.
is_merging() {
  local position state
  [[ -d $sets/delivered && $1 != restored ]] || return 0
  for position in $(<"$sets/copies"); do
    read -r _ state <"$folder/board/shared/in/copy-$position"
    [[ $state == ended || ($state != busy && ${1:-running} == running) ]] || { echo 1; return; }
  done 2>/dev/null
  [[ ! $(cd "$sets" && compgen -G 'pool/in/*/z/whole'; compgen -G 'taking/*') ]] || echo 1
}

take_deliveries() {
  local box
  [[ -d $sets/delivered ]] || return 0
  echo "$sight" | without_inodes | folders_in | paths_in | lines_beyond "$sets/seen" >"$sets/seen.next" && cat "$sets/seen.next" >>"$sets/seen"
  set -- "$sets"/pool/in/*/z/whole
  [[ -e $1 ]] || set --
  # Out of the daemon's reach, before any link is made in it.
  for box in "$@"; do mv "${box%/z/whole}" "$sets/taking" || return; done
  set -- "$sets"/taking/*
  [[ -e $1 ]] || return 0
  while IFS= read -r box; do
    take_delivery "$sets/taking/$box" || return
    echo "${box%%.*} ${box##*.}" >>"$sets/received-upto"
    remove_copy "$sets/taking/$box"
  done < <(for box in "$@"; do echo "${box##*/}"; done | sort -t. -k3,3n)
}

# take_delivery BOX: of two files of one name, the first worker's own stays.
take_delivery() {
  local live path to delay
  [[ ! $container ]] || share_checkpoint
  live=$(listing_of "$kept")
  {
    echo "$live" | files_in | lines_of "$1/gone"
    echo "$live" | folders_in | with_paths <(folders_in <"$1/gone" | paths_in | lines_of <(paths_in <"$sets/kept/$current/listing"))
  } | paths_in | on_paths "$kept" rm -rf
  find "$1/files" -type l -delete 2>/dev/null
  make_links "$1/files" <"$1/listing" || return
  # The listing is sent first, so its two times tell how the two clocks differ.
  delay=$(list_paths "$1/listing" | { read -r _ _ made arrived _; echo $((${arrived%.*} - ${made%.*})); })
  while IFS=$'\2' read -r path to; do
    path=${path//$'\1'/$'\n'} to=${to//$'\1'/$'\n'}
    { is_plain_path "$1/files" "$path" && is_plain_path "$kept" "$to" && [[ -e $1/files/$path || -L $1/files/$path ]]; } || continue
    [[ -d $kept/${to%/*} ]] || mkdir -p "$kept/${to%/*}" || return
    [[ ! -L $kept/$to ]] || rm -f "$kept/$to"
    [[ -d $kept/$to ]] || mv -f "$1/files/$path" "$kept/$to" || return
  done < <(
    { sed 's/^/base /' "$sets/base"; sed 's/^/received /' "$sets/received"; sed 's/^/seen /' "$sets/seen"; sed 's/^/live /' <(echo "$live"); } |
      cat - <(sed 's/^/arrived /' "$1/listing") | awk -v delay="$delay" "$awk_merge"
  )
  cat "$1/listing" >>"$sets/received" && { [[ ! $(<"$1/open") ]] || cat "$1/open" >>"$place/open/copies"; }
  [[ ! $container ]] || chmod -R a+rwX "$kept/" 2>/dev/null || :
}

# offer_to_copies [anew]: a set is offered until every copy has it, or else none might ever be whole there.
offer_to_copies() {
  local offered position label state from=$sets/kept/$current to=$sets/pool/out/$current waits='' lacks='' name
  [[ -d $sets/delivered ]] || return 0
  read_file offered "$sets/pool/out/label"
  if [[ ! $1 ]]; then
    for position in $(<"$sets/copies"); do
      read -r label state <"$folder/board/shared/in/copy-$position"
      [[ $label == "$offered" ]] || { lacks=1 && [[ $state == ended ]] || waits=1; }
    done
    [[ $lacks || $offered == "$noted" ]] || { note_delivered "$sets/pool/out/$offered/about/listing"; noted=$offered; }
    [[ ! $waits && $offered != "$current" ]] || return 0
  fi
  remove_copy "$sets"/pool/out/*/ && mkdir -p "$to/about" && cp "$from"/{listing,received-upto} "$to/about" || return
  grep -a '^f ' "$from/listing" | copy_listed "$from/files" "$to/files" -l 2>/dev/null ||
    grep -a '^f ' "$from/listing" | copy_listed "$from/files" "$to/files" || return
  echo "$current" | put "$sets/pool/out/label" && overwrite "$folder/board/shared/set" "$current" || return
  [[ $1 ]] || return 0
  # No rank starts before its worker has this one.
  rm -rf "$sets"/delivered/* "$sets"/pool/in/* "$sets"/taking/* && note_delivered "$from/listing" -t 197001020000
  for position in $(<"$sets/copies"); do overwrite "$folder/board/shared/in/copy-$position" "none idle"; done
}

# note_delivered LISTING [TOUCH_OPTION...]: for check_best_model.
note_delivered() {
  local name
  while read -r name; do
    [[ -e $sets/delivered/$name ]] || touch "${@:2}" "$sets/delivered/$name"
  done < <(grep -aoE 'checkpoint-[0-9]+/trainer_state\.json$' "$1" | cut -d/ -f1)
}

# For the first worker, once it is known how the others get its folder. copies has the positions of those with a copy.
share_checkpoint_with() {
  open_site
  each_worker note_sharers
}

note_sharers() {
  local sets kept real place role newest earlier current failures
  use_sets "$run" folders.next && read_order || exit
  [[ ! $is_shared ]] || : >"$sets/shared"
  ((${#copies[@]} > 0)) || return 0
  echo "${copies[*]}" >"$sets/copies" && mkdir -p "$sets"/{delivered,taking,pool/in,pool/out} && offer_to_copies anew
}

# Gives each worker its checkpoint folder, ahead of a start. The first worker holds the run's folder. Another worker is
# its guest on a disk that they share, or mounts it, or has a copy that is merged with it.

# For the first worker, and for each that is to have a copy.
hold_checkpoint() {
  open_site
  each_worker hold_folder
}

hold_folder() {
  local sets kept real place role safe
  open_checkpoint
  place=$(places_in "$base")/$token role=copy
  [[ $position != 0 ]] || role=holder
  if [[ $shares ]] && can_share "$place"; then
    become_guest_of "$place" "$place/files"
    return
  fi
  if [[ -e $run/tree-of ]]; then
    use_owners_folder && become_guest_of "$place" "$real"
    return
  fi
  if take_place; then
    real=$place/files
    record_folders folders.next && mv "$kept" "$real" && ln -s "$real" "$kept" || exit
  else
    place=$sets/own real=$kept
    furnish_place && record_folders folders.next || exit
  fi
  [[ $role != copy ]] || : >"$place/guests/.copy"
  if [[ $role == holder ]]; then restore_sets; else pull_set exactly; fi ||
    fail "The checkpoint could not be put in place on $HOSTNAME. Is the disk full?"
  printf '%s\n' "place $place" "real $real"
}

# Takes back what an earlier launch has done in this worker's folder. Unless the tree is another's, it sets kept to a plain folder.
open_checkpoint() {
  local record
  command -v awk >/dev/null || fail "$name needs awk, for run.checkpoint."
  for record in folders folders.next; do
    park_checkpoint "$run" $record || exit
    ! use_sets "$run" $record || [[ ! -L $kept ]] || rm -f "$kept"
  done
  [[ -e $run/tree-of ]] || find_kept
  keep_unfetched || exit
  remove_copy "$sets" && mkdir "$sets" && echo "$checkpoint" >"$sets/path" && echo "$safe" >"$sets/safe" &&
    overwrite "$sets/closing" '' && overwrite "$sets/settled" '' && echo "$generation $workers_in_run $ranks_in_run $token $holder" >"$sets/about" || exit
}

find_kept() {
  local top
  kept=$real_tree/$cwd/$checkpoint
  mkdir -p "$kept" 2>/dev/null || fail "On $name, run.checkpoint is $checkpoint, and that folder cannot be made."
  top=$(cd "$real_tree" && pwd -P) kept=$(cd "$kept" && pwd -P)
  [[ $kept == "$top"/?* ]] ||
    fail "On $name, run.checkpoint is $checkpoint, which is a link out of the run's folder. Name a folder that is no link."
  kept=$real_tree${kept#"$top"}
  share_checkpoint
}

# Sets place and real to those of the worker whose tree this one shares.
use_owners_folder() {
  local run=$run sets owner
  IFS= read -r owner <"$run/tree-of" && use_sets "$owner" folders.next
}

# Sets safe to the listing of what the controller has of the folder. A set that it lacks is set aside.
keep_unfetched() {
  local label=''
  safe=''
  read -r label _ < <(cat "$sets/order" "$sets/has" 2>/dev/null)
  if [[ -f $sets/whole ]]; then
    safe=$(safe_of_format_2)
  elif [[ $label == start || " ${known[*]} " == *" $label "* ]]; then
    read_file safe "$sets/safe" || :
  elif [[ -s $sets/kept/$label/listing ]]; then
    read_file safe "$sets/safe"
    mkdir -p "$run/set-aside" && mv "$sets/kept/$label/files" "$run/set-aside/whole-$label"
  fi
}

# False where the place is another's, or where the worker's container does not see it.
take_place() {
  local owner
  [[ $(cat "$place/launch" 2>/dev/null) != "$launch"* ]] || return
  if IFS= read -r owner 2>/dev/null <"$place/owner"; then
    [[ $owner == */"$(own_id)"[/-]* || ! -e $owner/started || -e $owner/over || -e $owner/stop ]] || return
  fi
  make_base "${place%/*/*}"
  park_place "$place" || return
  furnish_place && echo "$run" >"$place/owner" && is_seen_by_worker "$place/launch" && return
  clear_place "$place" "$base/beside-checkpoint.$$"
  return 1
}

is_seen_by_worker() {
  [[ ! $container ]] || on_node "[[ -e $(printf %q "$1") ]]"
}

furnish_place() {
  mkdir -p "$place"/{open,guests} && echo "$launch${container:+ in a container}" >"$place/launch" || return
  [[ ! $container ]] || chmod -R a+rwX "$place"
}

# can_share PLACE: it is of this launch. A container's user could not change what the host's has written, or the other way round.
can_share() {
  local above
  # NFS looks at a folder anew when it is opened.
  for above in "${1%/*/*/*}" "${1%/*/*}" "${1%/*}" "$1"; do { true <"$above"; } 2>/dev/null; done
  holds "$1/launch" "$launch${container:+ in a container}" && is_seen_by_worker "$1/launch"
}

# become_guest_of PLACE FOLDER
become_guest_of() {
  role=guest place=$1 real=$2
  link_to_real && : >"$place/guests/$position" || exit
  echo "guest $key"
}

link_to_real() {
  # The link in a shared tree is its owner's to make.
  [[ ! -e $run/tree-of ]] || { kept=$real && record_folders folders.next; return; }
  [[ ! -e $run/started ]] || set_aside /dev/null || return
  record_folders folders.next && remove_copy "$kept" && ln -s "$real" "$kept"
}

# For the other workers. Each that is no guest of the first says why it cannot mount either, if it cannot.
join_checkpoint() {
  open_site
  each_worker join_folder
}

join_folder() {
  local sets kept real place role safe own
  own=$(places_in "$base")/$token
  if can_share "$own"; then
    open_checkpoint && become_guest_of "$own" "$own/files"
  elif can_share "$holders_place"; then
    open_checkpoint && become_guest_of "$holders_place" "$holders_folder"
  else
    why_no_mount | tagged no-mount
  fi
}

# What a container's user has written is opened to the host's.
share_checkpoint() {
  [[ ! $container || ! $(find -H "$kept" ! -type l \( ! -readable -o -type d ! -writable \) -print -quit 2>&1) ]] ||
    share_files "$container" 2>/dev/null || :
}

# set_aside LISTING: keeps what the folder has beyond that listing, unless a whole set has had it.
set_aside() {
  local newer number=1
  newer=$(listing_of "$kept" | files_in | lines_beyond "$1" | lines_beyond "$sets/safe")
  [[ $newer ]] || return 0
  while [[ -e $run/set-aside/$number ]]; do number=$((number + 1)); done
  echo "$newer" | copy_listed "$kept" "$run/set-aside/$number" -l 2>/dev/null || echo "$newer" | copy_listed "$kept" "$run/set-aside/$number" || return
  # A file that stays in the folder too must not change its copy.
  echo "$newer" | paths_in | on_paths "$kept" rm -f
  tell_ranks_log "what was written after the last whole checkpoint is now in $run/set-aside/$number"
}

tell_ranks_log() {
  echo "muster: $1" >>"$run/rank-$first_rank.log"
  [[ ! $container ]] || chmod a+rw "$run/rank-$first_rank.log" 2>/dev/null || :
}

# For start_worker. Until now, a request to stop the earlier ranks has left the folder alone.
begin_checkpoint() {
  local sets kept real place role
  use_sets "$run" folders.next || return 0
  mv -f "$sets/folders.next" "$sets/folders" && : >"$place/started" || return
  [[ ! $container ]] || chmod a+rX "$sets" "$sets"/{folders,about}
}

# While a run goes on, its checkpoint folder lies in a place whose path names neither host nor run, and the working folder
# has a link to it. Once the run is stopped, the folder is parked where that link was. A place holds:
#   files    the folder, or the mount
#   owner    the worker's folder that it belongs to
#   launch   what tells the other workers of this launch that they have found it
#   open     for each worker, the files that it has open
#   guests   for each worker that uses another's folder, the last attempt that it has ended

# places_in BASE
places_in() {
  printf %s "${1%/*/*}/.shared/checkpoints"
}

# use_sets RUN [RECORD]: false if that worker has no checkpoint. It sets role, which is holder for the first worker, and
# otherwise guest, mount or copy. It also sets kept, the path in the working folder; real, which that leads to; and place.
use_sets() {
  run=$1 sets=$1/sets role='' kept=''
  { read -r role && IFS= read -r kept && IFS= read -r real && IFS= read -r place; } 2>/dev/null <"$sets/${2:-folders}"
}

# record_folders RECORD
record_folders() {
  printf '%s\n' "$role" "$kept" "$real" "$place" >"$sets/$1.new" && mv -f "$sets/$1.new" "$sets/$1"
}

# park_checkpoint RUN [RECORD]: for ranks that have ended.
park_checkpoint() (
  use_sets "$1" "$2" || exit 0
  # A later run may mount at the same place.
  [[ $role != mount ]] || { unmount_checkpoint; role=guest && record_folders "${2:-folders}"; }
  # With a common home folder, another host may still have its mount there.
  [[ ! $(cd "$place" 2>/dev/null && compgen -G 'mounted.*') ]] || exit 0
  [[ $place != "$sets/own" && $(cat "$place/owner" 2>/dev/null) == "$run" ]] || exit 0
  # A program that has replaced the link has a folder of its own there.
  if [[ $role != guest && -d $real && (-L $kept || ! -e $kept) ]]; then
    rm -f "$kept" && mkdir -p "${kept%/*}" && mv "$real" "$kept" || exit
  fi
  mkdir -p "$sets/own" && { [[ ! -d $place/open ]] || mv "$place/open" "$sets/own"; } && clear_place "$place" "$run/beside-checkpoint.$$" &&
    place=$sets/own && record_folders "${2:-folders}"
)

# clear_place PLACE ASIDE: whatever is left there is the ranks', and is moved aside.
clear_place() {
  rm -rf "$1"/{launch,started,open,guests} "$1"/mounted.* && { rmdir "$1/files" 2>/dev/null; rm -f "$1/owner"; } &&
    { rmdir "$1" 2>/dev/null || mv "$1" "$2"; }
}

# park_place PLACE: whoever has it.
park_place() {
  local owner
  IFS= read -r owner 2>/dev/null <"$1/owner"
  [[ ! $owner ]] || { park_checkpoint "$owner" && park_checkpoint "$owner" folders.next; } || return
  [[ -d $1 ]] || return 0
  # It is a mount's, or its worker's folder is gone. What no rank has been given is only a copy.
  fusermount3 -uz "$1/files" 2>/dev/null
  [[ -e $1/started || $(cat "$1/launch" 2>/dev/null) == *mounted ]] || rm -rf "$1/files"
  clear_place "$1" "$base/beside-checkpoint.$$"
}

# Those of this stack's workers on this host.
park_places() {
  local base place owner
  find_bases
  for base in "${all_bases[@]}"; do
    [[ $base == /* ]] || base=$HOME/$base
    for place in "$(places_in "$base")"/*; do
      ! IFS= read -r owner 2>/dev/null <"$place/owner" || [[ $owner != "$base"/* ]] || park_place "$place" || return
    done
    for owner in "$base"/runs/*/*/sets/folders{,.next}; do park_checkpoint "${owner%/sets/*}" "${owner##*/}" || return; done
  done
}

# KILL frees a writer that waits for a host which is cut off, and TERM does not.
unmount_checkpoint() {
  local above=${run%/*}
  fusermount3 -uz "$real" 2>/dev/null
  rm -f "$place/mounted.$HOSTNAME".*
  stop_owned "mount/${above##*/}/" 0
}

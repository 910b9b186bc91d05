# Compares and copies folders by their listings, so that only what differs is touched. A listing has a line
# "KIND SIZE MODIFIED MODE ./PATH" for each file, link and folder. A link's target follows after the byte 2, and the byte
# 1 stands for a line break.

# sight_of FOLDER: its listing, with the inode ahead of each line.
sight_of() (
  export LC_ALL=C
  cd "$1" || exit 0
  with_modes=1 list_paths . | tr '\n\0' '\1\n' | awk '
    NR % 2 { kind = $1; size = kind == "d" ? 0 : $2; time = $3; split($4, facts, ","); path = substr($0, index($0, " .") + 1); next }
    kind ~ /[fldx]/ && path != "." { print facts[2], kind, size, time, facts[1], path (kind == "l" ? "\002" $0 : "") }'
  exit 0
) 2>/dev/null

listing_of() {
  sight_of "$1" | without_inodes
}

without_inodes() {
  LC_ALL=C cut -d' ' -f2-
}

# lines_of LIST [FLAG]: those lines of the input that it has too.
lines_of() {
  LC_ALL=C grep -aFx "${@:2}" -f "$1"
}

# BSD's grep prints nothing where it has no pattern at all.
lines_beyond() {
  lines_of "$1" -v -e $'\3' || :
}

folders_in() {
  LC_ALL=C grep -a '^d ' || :
}

files_in() {
  LC_ALL=C grep -a '^[flx] ' || :
}

paths_in() {
  LC_ALL=C cut -s -d' ' -f5- | LC_ALL=C cut -d$'\2' -f1
}

# with_paths LIST [!]: the input's lines whose paths are in that list, or those whose paths are not.
with_paths() {
  LC_ALL=C awk -F'\002' -v wanted="$([[ $2 ]]; echo $?)" '
    FILENAME == ARGV[1] { listed[$0]; next }
    (substr($1, index($1, " ./") + 1) in listed) == wanted' "$1" -
}

# on_paths FOLDER COMMAND...: on the paths of the input.
on_paths() {
  LC_ALL=C tr '\n\1' '\0\n' | (cd "$1" && xargs -0r "${@:2}")
}

# copy_listed FROM TO [FLAG]: what the input lists, in its order. GNU's cp takes the flag.
copy_listed() {
  local listed path
  listed=$(cat)
  mkdir -p "$2" && printf %s "$listed" | folders_in | paths_in | on_paths "$2" mkdir -p || return
  if [[ $OSTYPE == linux* ]]; then
    printf %s "$listed" | files_in | paths_in | on_paths "$1" cp -pP --parents --remove-destination "${3:---reflink=auto}" -t "$2"
    return
  fi
  while IFS= read -r path; do
    path=${path//$'\1'/$'\n'}
    mkdir -p "$2/${path%/*}" && rm -f "$2/$path" && cp -pP "$1/$path" "$2/$path" || return
  done < <(printf %s "$listed" | files_in | paths_in)
}

# link_copy FROM TO: a head start for make_like, where nobody writes to either folder's files.
link_copy() {
  mkdir -p "$2" || return
  [[ $OSTYPE != linux* ]] || cp -al "$1/." "$2" 2>/dev/null || :
}

# make_like FROM TO [LISTING]: all of it, or what that file lists. A file that differs is replaced, and never written to.
make_like() {
  local wanted held
  [[ -d $1 ]] && mkdir -p "$2" && unlock_folders "$2/." || return
  if [[ $3 ]]; then wanted=$(<"$3"); else wanted=$(listing_of "$1"); fi
  held=$(listing_of "$2")
  {
    printf %s "$held" | files_in | lines_beyond <(echo "$wanted")
    printf %s "$held" | folders_in | with_paths <(printf %s "$wanted" | folders_in | paths_in) !
  } | paths_in | on_paths "$2" rm -rf &&
    printf %s "$wanted" | lines_beyond <(echo "$held") | copy_listed "$1" "$2" && printf %s "$wanted" | date_folders "$1" "$2"
}

# date_folders FROM TO: gives those of the input their times and modes, once nothing more is put in them.
date_folders() {
  local time mode path
  while IFS=' ' read -r _ _ time mode path; do
    path=${path%/.} && path=${path//$'\1'/$'\n'}
    if [[ $OSTYPE == linux* ]]; then LC_ALL=C touch -d "@$time" "$2/$path"; else touch -r "$1/$path" "$2/$path"; fi &&
      chmod "$mode" "$2/$path" || [[ -d $2/$path ]] || return
  done 2>/dev/null < <(folders_in | lines_beyond <(listing_of "$2") | LC_ALL=C sed 's|$|/.|')
}

unlock_folders() {
  find "$@" -type d ! -perm -700 -exec chmod u+rwx {} ';'
}

# Its files may have other names, so their modes stay as they are.
remove_copy() {
  rm -rf "$@" 2>/dev/null || { unlock_folders "$@" && rm -rf "$@"; }
}

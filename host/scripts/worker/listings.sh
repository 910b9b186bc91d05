# Compares and copies folders by their listings, so that only what differs is touched. A listing has a line "./PATH"
# for each folder, and "KIND SIZE MODIFIED ./PATH" for each file and link. A name that holds a line break is left out.

listing_of() (
  export LC_ALL=C
  cd "$1" 2>/dev/null || exit 0
  find . -mindepth 1 -type d ! -path $'*\n*'
  list_paths . | tr '\n\0' '\1\n' | grep -a $'^[flx] [0-9]* [0-9.]* [0-9.]* \\./[^\1]*$' | cut -d' ' -f1-3,5-
  exit 0
) 2>/dev/null

# lines_of LIST [FLAG]: those lines of the input that it has too.
lines_of() {
  LC_ALL=C grep -aFx "${@:2}" -f "$1"
}

lines_beyond() {
  lines_of "$1" -v || :
}

# These three take lines of a listing, and give paths.
folders_in() {
  LC_ALL=C grep -a '^\./' || :
}

files_in() {
  LC_ALL=C grep -av '^\./' | LC_ALL=C cut -d' ' -f4-
}

paths_in() {
  LC_ALL=C grep -ao '\./.*' || :
}

# on_paths FOLDER COMMAND...: on the paths of the input.
on_paths() {
  LC_ALL=C tr '\n' '\0' | (cd "$1" && xargs -0r "${@:2}")
}

# copy_listed FROM TO [FLAG]: what the input lists. GNU's cp takes the flag.
copy_listed() {
  local listed path
  listed=$(cat)
  mkdir -p "$2" && printf %s "$listed" | folders_in | on_paths "$2" mkdir -p || return
  if [[ $OSTYPE == linux* ]]; then
    printf %s "$listed" | files_in | on_paths "$1" cp -pP --parents --remove-destination "${3:---reflink=auto}" -t "$2"
    return
  fi
  while IFS= read -r path; do
    mkdir -p "$2/${path%/*}" && rm -f "$2/$path" && cp -pP "$1/$path" "$2/$path" || return
  done < <(printf %s "$listed" | files_in)
}

# link_copy FROM TO: a head start for make_like, where nobody writes to either folder's files.
link_copy() {
  mkdir -p "$2" || return
  [[ $OSTYPE != linux* ]] || cp -al "$1/." "$2" 2>/dev/null || :
}

# make_like FROM TO: a file that differs is replaced, and never written to.
make_like() {
  local wanted held
  [[ -d $1 ]] && mkdir -p "$2" && wanted=$(listing_of "$1") held=$(listing_of "$2") || return
  printf %s "$held" | lines_beyond <(echo "$wanted") | paths_in | on_paths "$2" rm -rf &&
    printf %s "$wanted" | lines_beyond <(echo "$held") | copy_listed "$1" "$2"
}

# The outputs of earlier runs that this one starts with. Each folder of them is a layer in $folder/inputs, which nothing
# writes in place. A tree gets copies of its files, since a rank may write over one.

# layers has a key, a run, a worker and its working folder for each. Says which this host has, so that they travel as differences.
expect_inputs() {
  local each
  open_site
  mkdir -p "$folder/inputs" || exit
  for each in "$folder"/inputs/*; do [[ " ${layers[*]} " == *" ${each##*/} "* ]] || remove_copy "$each"; done
  set -- "${layers[@]}"
  while (($# > 0)); do
    [[ -d $folder/inputs/$1 || $OSTYPE != linux* ]] || seed_layer "${@:1:4}" 2>/dev/null
    [[ ! -d $folder/inputs/$1 ]] || echo "has $1"
    shift 4
  done
  remove_copy "$folder/inputs/.draft"
}

# seed_layer KEY RUN WORKER CWD: from another stack's layer, or else from the folder in which that run has written it.
seed_layer() {
  local other root=${folder%.muster/*} draft=$folder/inputs/.draft
  for other in "$root".muster/*/*/*/inputs/"$1"; do
    [[ -d $other && ! -L $other ]] && remove_copy "$draft" && cp -al "$other" "$draft" && mv "$draft" "$folder/inputs/$1" && return
  done
  [[ $3 ]] || return
  for other in "$root"{.muster,muster-kept}/*/*/*/runs/"$2/$3"; do
    [[ -d $other/.8 ]] && remove_copy "$draft" && mkdir -p "$draft/$deep_tree/$4" && copy_written "$other" "$draft" &&
      mv "$draft/$deep_tree/${4#.}" "$folder/inputs/$1" && return
  done
}

# copy_written RUN TO. A file that was lent to a later run has another time of change, and is the source's all the same.
copy_written() (
  local sets kept real place role timeless='s/^([fl] [^ ]+ [^ ]+) [^ ]+ /\1 0 /'
  export LC_ALL=C
  set -o pipefail
  cd "$1" && sed -zE "$timeless" baseline >"$2/baseline" || exit
  list_paths ./.8 | sed -zE "$timeless" | { beyond_listing "$2/baseline" || :; } | paths_of_files '' |
    xargs -0r cp -pP --parents --reflink=auto -t "$2" || exit
  ! use_sets "$1" || [[ ! -L $kept ]] || { rm -f "$2${kept#"$1"}" && mkdir -p "$2${kept#"$1"}" && lay_over "$kept" "$2${kept#"$1"}"; }
)

# lay_over FROM TO: it writes through no link.
lay_over() {
  local inner options=(-f)
  [[ $OSTYPE != linux* ]] || options=(--remove-destination --reflink=auto)
  mkdir -p "$2" && [[ -d $1 ]] || return
  while IFS= read -r -d '' inner; do [[ ! -L $2/$inner ]] || rm "$2/$inner" || return; done < <(cd "$1" && find . -type d -print0)
  cp -pPR "${options[@]}" "$1/." "$2"
}

# inputs has a key and a place for each layer. The place is from the top of the tree, or is empty for MUSTER_OUTPUT_DIR.
place_inputs() {
  ((${#inputs[@]} > 0)) || return 0
  set -- "${inputs[@]}"
  while (($# > 0)); do
    [[ ! $2 ]] || lay_over "$folder/inputs/$1" "$run/$deep_tree/$2" || return
    shift 2
  done
  [[ -s $run/borrowed && ! $(grep -x copied "$run/lender") ]] || return 0
  # Or settle_data would put the source's version back.
  large_files "$run/tree" | lines_of "$run/borrowed" | put "$run/borrowed"
}

note_output_inputs() {
  set -- "${inputs[@]}"
  while (($# > 0)); do
    [[ $2 ]] || echo "$1" >>"$run/.spare-inputs" || return
    shift 2
  done
}

# Once what the last run has left in that folder is safe.
place_output_inputs() {
  local layer
  [[ -e $run/.spare-inputs && ! -e $run/started ]] || return 0
  while read -r layer; do
    lay_over "$folder/inputs/$layer" "$base/output" || fail "Cannot copy the inputs to $base/output on $HOSTNAME. Is the disk full?"
  done <"$run/.spare-inputs"
  [[ ! $container ]] || chmod -R a+rwX "$base/output" 2>/dev/null || :
}

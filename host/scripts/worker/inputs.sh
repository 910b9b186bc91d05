# The outputs of earlier runs that this one starts with. Each folder of them is a layer in $folder/inputs, which nothing
# writes in place. A tree gets copies of its files, since a rank may write over one.

# layers has a key, a run, and the two words that seed_layer takes for each. Says which this host has, so that they travel
# as differences.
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

# seed_layer KEY RUN STORE INNER: from another stack's layer, or else from where that run has written it. STORE is a
# worker, and INNER a folder from the top of its tree. Or it is .output, for MUSTER_OUTPUT_DIR.
seed_layer() {
  local other root=${folder%.muster/*} draft=$folder/inputs/.draft
  for other in "$root".muster/*/*/*/inputs/"$1"; do
    [[ -d $other && ! -L $other ]] && remove_copy "$draft" && cp -al "$other" "$draft" && mv "$draft" "$folder/inputs/$1" && return
  done
  [[ $3 ]] || return
  [[ $3 != .output ]] || { seed_output "$1" "$2"; return; }
  for other in "$root"{.muster,muster-kept}/*/*/*/runs/"$2/$3"; do
    [[ -d $other/.8 ]] && remove_copy "$draft" && mkdir -p "$draft/$deep_tree/$4" && copy_written "$other" "$draft" &&
      make_links_relative "$draft/.8" "$other/.8" && make_links_relative "$draft/$deep_tree" "$other/tree" &&
      mv "$(cd "$draft/$deep_tree/$4" && pwd)" "$folder/inputs/$1" && return
  done
}

# seed_output KEY RUN. Hosts that share a disk have an output folder each.
seed_output() {
  local stack other host=${folder%/*}
  for stack in "$root"{.muster,muster-kept}/*/"${host##*/}"/*; do
    for other in "$stack/runs/$2"/.output.* "$stack/output"; do
      [[ $other != */output ]] || holds "$stack/current" "$2" || holds "$stack/.output-of" "$2" || continue
      remove_copy "$draft" && lay_over "$other" "$draft" && make_links_relative "$draft" "$stack/output" &&
        mv "$draft" "$folder/inputs/$1" && return
    done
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
  find ./.8 -type d -empty -print0 | (cd "$2" && xargs -0r mkdir -p) || exit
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
  if [[ ! -s $run/borrowed ]] || grep -qx copied "$run/lender"; then return 0; fi
  # Or settle_data would put the source's version back.
  large_files "$run/tree" | lines_of "$run/borrowed" | put "$run/borrowed"
}

# For the steps after the build, each ended by NUL.
note_inputs() {
  ((${#inputs[@]} == 0)) || printf '%s\0' "${inputs[@]}" >"$run/.spare-inputs"
}

# each_input FUNCTION ARGUMENT...: calls it with each layer's folder and place, and the arguments.
each_input() {
  local layer where
  [[ -e $run/.spare-inputs ]] || return 0
  while IFS= read -r -d '' layer && IFS= read -r -d '' where; do
    "$1" "$folder/inputs/$layer" "$where" "${@:2}" </dev/null || return
  done <"$run/.spare-inputs"
}

# lay_checkpoint_input LAYER PLACE TO: what the layer has put in the checkpoint folder.
lay_checkpoint_input() {
  local inner=$1/$checkpoint
  [[ $2 == "$cwd" ]] || inner=$1/${deep_tree#.8/}/$cwd/$checkpoint
  [[ ! $2 || ! -d $inner ]] || lay_over "$inner" "$3"
}

# Once what the last run has left in that folder is safe.
place_output_inputs() {
  [[ -e $run/.spare-inputs && ! -e $run/started ]] || return 0
  each_input lay_output_input || fail "Cannot copy the inputs to $base/output on $HOSTNAME. Is the disk full?"
  [[ ! $container ]] || chmod -R a+rwX "$base/output" 2>/dev/null
  note_output_inputs
}

# Where the folder holds nothing else, they are not taken for this run's outputs.
note_output_inputs() {
  [[ ! $empties_output ]] || list_store "$base/output" | tee "$base/.outputs-inputs" | put "$base/.outputs-safe.output"
}

lay_output_input() {
  [[ $2 ]] || lay_over "$1" "$base/output"
}

# Every run of a stack has the same output folder. Before a new run can write there, whatever the last one left that is
# not home is copied into a store of that run's own. With empties_output, the new run then finds nothing there.

guard_outputs() {
  local last
  read -r last 2>/dev/null <"$folder/current" && [[ $last != "$nonce" ]] || return 0
  each_store guard_if_shared
}

guard_if_shared() {
  local kind=beside safe draft=$base/.outputs-draft
  [[ $1 == "$base" ]] || { [[ $1 == "$base/output" ]] && kind=output; } || return 0
  # The store's listing when it was last made safe, so that no version of a file is copied twice.
  safe=$base/.outputs-safe.$kind
  if [[ $(verdict_on "$1") != delete ]]; then
    if ! { rm -rf "$draft" && mkdir -p "$draft" "$base/runs/$last" && copy_unsaved "$1" &&
      { rmdir "$draft" 2>/dev/null || mv "$draft" "$base/runs/$last/.$kind.$$"; }; }; then
      rm -rf "$draft"
      fail "The last run's outputs in $1 on $HOSTNAME are not home, and could not be set aside there, so no run was started over them." \
        "Make room, or copy them with: muster pull '\$MUSTER_OUTPUT_DIR'"
    fi
  fi
  [[ $kind != output ]] || rm -f "$base/.outputs-inputs"
  [[ ! $empties_output || $kind != output ]] || empty_output "$1" || fail "Cannot empty $1 on $HOSTNAME for the next run."
  { list_store "$1" | put "$safe"; } 2>/dev/null || :
}

# A rank may have put a link to a folder of the user's own in its place.
empty_output() {
  [[ -L $1 ]] || chmod -R u+rwX "$1" 2>/dev/null
  rm -rf "$1" && mkdir "$1"
}

copy_unsaved() (
  enter_store "$1" || exit
  [[ $OSTYPE == linux* ]] || { cp -pPR "${names[@]}" "$draft"; exit; }
  list_store "$1" | beyond_listing "$safe" | paths_of_files '' | xargs -0r cp -pP --parents --reflink=auto -t "$draft"
)

# beyond_listing FILE: the input, less the files that are in that one. Both are as list_paths gives them.
beyond_listing() {
  LC_ALL=C grep -azvxFf <(tr '\0' '\n' 2>/dev/null <"$1" | LC_ALL=C grep -a '^[fl] ')
}

# paths_of_files LEFT_OUT: a folder that cannot be read is among them, so that the copy fails.
paths_of_files() {
  local LC_ALL=C line
  while IFS= read -r -d '' line; do
    [[ $line != [flx]\ [0-9]*\ *\ *\ .* || ${line#* * * * }/ == "$1"/* ]] || printf '%s\0' "${line#* * * * }"
  done
}

# Tells the controller what there is to copy back, and keeps it until that has been done.
# The file collect has run.collect's patterns. A worker's collected has them as they were at its last whole copy.
# shellcheck disable=SC2154 # The caller sets folder, and for mark_collected, finished.

is_collected() {
  [[ -e $1/collected && $(<"$1/collected") == "$(cat "$folder/collect" 2>/dev/null)" ]]
}

# The patterns, "copy RUN PLACE FOLDER" for each copy to make, and for each worker, whether its copy will be final.
list_results() {
  local pattern outputs=0 listed=''
  [[ ! -e $folder/collect ]] || while IFS= read -r pattern; do printf 'pattern %s\n' "$pattern"; done <"$folder/collect"
  each_run '' list_if_wanted
}

list_if_wanted() {
  local above=${1%/*} nonce
  nonce=${above##*/}
  ! is_collected "$1" || return 0
  if [[ -e $1/unsent ]]; then
    echo "missing it could not send them, and has kept them"
  elif [[ -e $folder/relayed && ! -e $1/over ]] && ! is_relayed; then
    echo "missing it has fallen silent. Its results are in its own folder, and its ranks may still be running"
  elif is_supervised "$1"; then
    echo unfinished
  else
    echo "finished $1"
  fi
  echo "copy $nonce logs $1"
  [[ -s $folder/collect && -d $1/tree ]] || return 0
  [[ ! -s $1/container ]] || share_files "$(<"$1/container")" 2>/dev/null
  list_copy "${1##*/}" "$1/tree/$(working_folder "$1")"
  # The output folder goes on from run to run, so what it holds now is the latest run's.
  [[ $nonce == "$(cat "$folder/current")" && $listed != "$base" && -d $base/output ]] || return 0
  listed=$base outputs=$((outputs + 1))
  list_copy "output$( ((outputs == 1)) || echo "-$outputs")" "$base/output"
}

# A run that an earlier release started has it only in its manifest.
working_folder() {
  cat "$1/cwd" 2>/dev/null || grep -s '^cwd: ' "$1/tree/.fdl-run.yml" | cut -d'"' -f2
}

# list_copy PLACE FOLDER: where a pattern leads through a link to something in the folder, that is copied too.
list_copy() (
  local pattern match real root IFS=
  exec <"$folder/collect"
  cd "$2" 2>/dev/null && root=$(pwd -P) || exit 0
  while read -r pattern; do
    for match in $pattern; do
      real=$(readlink -f -- "$match") || continue
      [[ $real != "$root"/* || $real == "$root/$match" ]] || echo "pattern ${real#"$root"/}"
    done
  done
  echo "copy $nonce $1 $2"
)

mark_collected() {
  local each
  for each in "${finished[@]}"; do
    cat "$folder/collect" 2>/dev/null >"$each/collected"
  done
  return 0
}

name_if_uncollected() {
  is_collected "$1" || echo "$1"
}

holds_results() {
  [[ -s $folder/collect && $(each_run '' name_if_uncollected) ]] || return
  echo "What run.collect names has not been copied back, so it was not deleted." >&2
}

# Of the runs before this one, the last two stay, and any that has not been copied back.
prune_runs() {
  local other kept=0
  while IFS= read -r other; do
    other=${other%/started}
    [[ $other != "$run" ]] || continue
    if ((++kept <= 2)) || ! is_collected "$other"; then continue; fi
    chmod -R u+rwX "$other"
    rm -rf "$other" && rmdir "${other%/*}"
  done < <(ls -td "$base"/runs/*/"$key"/started)
} 2>/dev/null

# A worker's side of run.checkpoint. Beside the folder that its ranks write in, it keeps these in $run/sets:
#   base        the folder's listing when the ranks were started, by which their own writes are known
#   seen        every subfolder that it has had since, by which a pruned one is known
#   open        the files that were being written when the ranks were last seen
#   copy-LABEL  the folder as it was at one moment. The file whole names the one that is part of a whole set

# use_sets RUN: false if that worker has no checkpoint. Sets kept to the folder that the ranks write in.
use_sets() {
  run=$1 sets=$1/sets kept=''
  IFS= read -r kept 2>/dev/null <"$sets/folder"
}

# Ahead of a start. With restores set, the controller has put a whole set in inherited/checkpoint.
open_sets() {
  local sets=$run/sets kept=$real_tree/$cwd/$checkpoint label=r$generation
  mkdir -p "$kept" "$sets" 2>/dev/null || fail "On $name, run.checkpoint is $checkpoint, and that folder cannot be made."
  [[ $(cd "$kept" && pwd -P)/ == "$(cd "$run/tree" && pwd -P)"/?* ]] ||
    fail "On $name, run.checkpoint is $checkpoint, which is a link out of the run's folder. Name a folder that is no link."
  # Until its ranks start, the worker has no part in any set.
  rm -rf "$sets/about" "$sets/copy-$label" && mkdir -p "$sets/copy-$label/files" || return
  echo "$checkpoint" >"$sets/path" && echo "$kept" >"$sets/folder" && echo "$position $workers_in_run $generation" >"$sets/about.next" || return
  share_checkpoint
  if [[ $restores ]]; then
    link_copy "$folder/inherited/checkpoint" "$sets/copy-$label/files" && make_like "$folder/inherited/checkpoint" "$sets/copy-$label/files"
  elif [[ -e $sets/whole ]]; then
    # No set was taken before a host was lost, so what this one has may be a part of one.
    [[ ! -d $folder/source/$cwd/$checkpoint ]] || make_like "$folder/source/$cwd/$checkpoint" "$sets/copy-$label/files"
  else
    make_like "$kept" "$sets/copy-$label/files"
  fi && set_aside "$label" && adopt_copy "$label"
}

share_checkpoint() {
  [[ ! $container ]] || share_files "$container" 2>/dev/null || :
}

# set_aside LABEL: moves away what the ranks have written since the last whole set, unless that copy has it too.
set_aside() {
  local newer number=1
  [[ -e $sets/whole ]] || return 0
  newer=$(listing_of "$kept" | lines_beyond <(listing_of "$sets/copy-$(<"$sets/whole")/files" && listing_of "$sets/copy-$1/files"))
  [[ $(echo "$newer" | files_in) ]] || return 0
  while [[ -e $run/set-aside/$number ]]; do number=$((number + 1)); done
  echo "$newer" | copy_listed "$kept" "$run/set-aside/$number" -l 2>/dev/null || echo "$newer" | copy_listed "$kept" "$run/set-aside/$number" || return
  tell_ranks_log "what was written after the last whole checkpoint is now in $run/set-aside/$number"
}

tell_ranks_log() {
  echo "muster: $1" >>"$run/rank-$first_rank.log"
}

# adopt_copy LABEL: makes the ranks' folder like that copy, for a start.
adopt_copy() {
  make_like "$sets/copy-$1/files" "$kept" && listing_of "$kept" >"$sets/base" || return
  rm -f "$sets"/{seen,open,written} && : >"$sets/seen" && : >"$sets/open" && : >"$sets/written" || return
  : >"$sets/copy-$1/changed" && : >"$sets/copy-$1/gone-files" && : >"$sets/copy-$1/gone-folders" && commit_copy "$1" || return
  [[ ! $container ]] || { chmod a+rwX "$sets"{,/seen,/open,/written} && chmod -R a+rwX "$kept"; } 2>/dev/null || :
}

commit_copy() {
  local other
  echo "$1" | put "$sets/whole" || return
  for other in "$sets"/copy-*; do [[ $other == "$sets/copy-$1" ]] || rm -rf "$other"; done
}

# take_copy LABEL: with what the ranks have changed, and what they have pruned.
take_copy() {
  local copy=$sets/copy-$1 listed
  # A program may remove the folder itself.
  link_copy "$sets/copy-$(<"$sets/whole")/files" "$copy/files" || return
  if [[ -e $kept ]]; then make_like "$kept" "$copy/files"; else rm -rf "$copy/files" && mkdir "$copy/files"; fi && mend_links "$copy/files" || return
  listed=$(listing_of "$copy/files")
  printf %s "$listed" | lines_beyond "$sets/base" >"$copy/changed" &&
    files_in <"$sets/base" | lines_beyond <(echo "$listed" | paths_in) >"$copy/gone-files" &&
    cat "$sets/base" "$sets/seen" | folders_in | lines_beyond <(echo "$listed") >"$copy/gone-folders"
}

# mend_links COPY: a link by this host's own path would lead nowhere on another. rsync's daemon marks the links that it takes.
mend_links() {
  local link target above real
  real=$(cd "$kept" 2>/dev/null && pwd -P)
  while IFS= read -r -d '' link; do
    target=$(readlink "$link") above=${link#"$1"/}
    above=${above//[^\/]/} && above=${above//\//../}
    case $target in
      /rsyncd-munged/*) ln -sfn -- "${target#/rsyncd-munged/}" "$link" ;;
      "$kept"/*) ln -sfn -- "$above${target#"$kept"/}" "$link" ;;
      "${real:-$kept}"/*) ln -sfn -- "$above${target#"$real"/}" "$link" ;;
    esac || return
  done < <(find "$1" -type l -print0)
}

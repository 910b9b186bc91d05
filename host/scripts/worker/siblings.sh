# A project's stacks on one host begin with what the others have there. Each gets a copy of its own, so that no run can
# change another, and any of them can go down at any time.

# siblings_of BASE: the same folder of each other stack of the project, from the one that was used last.
siblings_of() {
  local other above=${1%/*}
  [[ $project && $OSTYPE == linux* ]] || return 0
  while IFS= read -r other; do
    [[ ${other%/*} == "$1" ]] || ! holds "$other" "$project" || echo "${other%/*}"
  done < <(ls -td "${1%/*/*/*}"/*/"${above##*/}"/*/project 2>/dev/null)
}

# The controller then compares it by content, so whatever this leaves is safe.
seed_source() {
  local other
  open_site
  while [[ ! -e $folder/source ]] && IFS= read -r other; do
    [[ ! -d $other/source || -L $other/source ]] || cp -pPR --reflink=auto "$other/source" "$folder/source" 2>/dev/null
  done < <(siblings_of "$folder")
  return 0
}

# Makes venv a clone of another stack's environment. conda's cannot be moved, so it is made anew, with the same versions.
clone_python() {
  local other theirs own=$venv
  [[ ! $container ]] || return
  while IFS= read -r other; do
    theirs=$(find_python "$other/runs/.python"/*-"$python_digest$python_for".* && echo "$venv") || continue
    follow_versions_of "$theirs"
    [[ $python_kind != conda ]] && rm -rf "$own" || return
    # An environment that is being deleted loses its record first.
    venv=$theirs run_python "$python_clone_environment" "$theirs" "$own" </dev/null && (find_python "$theirs") &&
      seal_python && echo "Taking over the Python environment of $other" && return
  done < <(siblings_of "$base")
  return 1
}

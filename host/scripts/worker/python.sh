# The Python environment of publish.python, which the repo's own tool makes. It is named after all that it is made from,
# and runs share it for as long as none has changed its packages. It lies among the runs, since a container sees only those.
# Beside the tool's own files it holds:
#   .muster-packages  the kind of host that it is for, and then each package with its version
#   .muster-lock      the lock that the tool has written, where the source had none that fitted
#   .muster-whole     what its folders held when it was made
#   .muster-made      has the time at which that was
#   .muster-bin        what comes ahead of its programs on PATH
#   .muster-tool      a link to the tool

python_place() {
  printf %s "$pythons/$key-$python_digest$python_for"
}

# Runs in the worker's environment.
make_python() {
  local venv other cuda driver number=1
  read_driver
  if ! find_python "$(python_place)".*; then
    for other in "$(python_place)".*/.muster-whole; do [[ ! -e $other ]] || follow_versions_of "${other%/*}"; done
    while venv=$(python_place).$number && [[ -e $venv/.muster-whole ]]; do number=$((number + 1)); done
    clone_python || (install_python) || { rm -rf "$venv" && exit 1; }
  fi
  check_torch || exit
  [[ ! -d $venv/.muster-files ]] || cp -pPRn "$venv/.muster-files/." "$real_tree"
  [[ ! -e $venv/.muster-lock ]] || cp "$venv/.muster-lock" "$real_tree/$(lock_file)" || exit
  touch "$venv/.muster-whole" 2>/dev/null
  echo "$venv" >"$run/python"
  for other in "$pythons/$key"-*; do
    [[ ${other%-*} != "$pythons/$key" ]] || grep -qsxF "$other" "$base"/runs/*/"$key"/python || rm -rf "$other/.muster-whole" "$other"
  done
}

# find_python VENV...: sets venv to the one that was last used, of those that are as they were made and have this run's versions.
# On a container's host, cuda is unset, and the answer is only a forecast.
find_python() {
  local each last='' kind differs
  for each in "$@"; do
    venv=$each
    { holds "$venv/.muster-whole" "$(contents_of_python)" && read -r kind <"$venv/.muster-packages" && has_run_versions; } || continue
    [[ ! ${cuda+set} || ($kind == *"$(gpu_kind)" && (-x $venv/bin/python || $python_kind == conda)) ]] || continue
    [[ $last/.muster-whole -nt $venv/.muster-whole ]] || last=$venv
  done
  venv=$last
  [[ $venv ]]
}

# Every installer keeps a record of each package there, with the version in its name, and makes it anew for a reinstall.
contents_of_python() {
  local LC_ALL=C each
  for each in "$venv"/lib/*/site-packages/*{-info,.egg-link,.pth} "$venv"/conda-meta/*.json; do
    [[ ! $each -nt $venv/.muster-made ]] || printf again:
    printf '%s/' "${each##*/}"
  done
}

# resolutions has a kind of host, its versions and its lock, for each kind that this run has met.
# use_resolution KIND: sets pins and lock, or is false.
use_resolution() {
  local at
  pins='' lock=''
  for ((at = 0; at < ${#resolutions[@]}; at += 3)); do
    [[ ${resolutions[at]} != "$1" ]] || { pins=${resolutions[at + 1]} lock=${resolutions[at + 2]} && return; }
  done
  return 1
}

# follow_versions_of VENV: one that stands in for it gets no later releases, unless the run has other versions.
follow_versions_of() {
  local kind lock
  read -r kind 2>/dev/null <"$1/.muster-packages" || return 0
  read_file lock "$1/.muster-lock"
  resolutions+=("$kind" "$(sed '1d; s/\(==[^+]*\)+.*/\1/' "$1/.muster-packages")" "$lock")
}

# Sets differs to a package of the environment that this run has at another version. A label such as +cpu is no part of that.
has_run_versions() {
  local kind pins lock
  {
    read -r kind && use_resolution "$kind" || return 0
    while read -r differs; do
      [[ $differs != *==* ]] || differs=${differs%%+*}
      [[ $'\n'$pins != *$'\n'"${differs%%[= ]*}"[=\ ]* || $'\n'$pins$'\n' == *$'\n'"$differs"$'\n'* ]] || return
    done
  } <"$venv/.muster-packages"
}

# For a worker that is built already. False if another host has since settled the run's versions otherwise.
keeps_python() {
  local venv differs
  [[ ! -e $run/started ]] && read -r venv 2>/dev/null <"$run/python" || return 0
  has_run_versions
}

# For the controller, which keeps the first answer for each kind of host.
report_python() {
  local venv line
  read -r venv 2>/dev/null <"$run/python" && [[ ! -e $run/tree-of && -e $venv/.muster-packages ]] || return 0
  while IFS= read -r line; do echo "package $key $line"; done <"$venv/.muster-packages"
  [[ ! -e $venv/.muster-lock ]] || while IFS= read -r line; do echo "lock $key $line"; done <"$venv/.muster-lock"
}

lock_file() {
  local above=$python_folder
  case $python_kind in
    lock)
      # A workspace has one for all of its members.
      while [[ ! -e $real_tree/$above/uv.lock && $above != . ]]; do above=$(dirname "$above"); done
      [[ -e $real_tree/$above/uv.lock ]] || above=$python_folder
      echo "$above/uv.lock"
      ;;
    poetry) echo "$python_folder/poetry.lock" ;;
  esac
}

# The two ways to make one set tool, and kind, the kind of host.
install_python() {
  local tool kind pins lock differs backend='' published_lock=''
  cd "$real_tree/$python_folder" && : >"$run/.spare-python" || return
  echo "Making the Python environment of $python_file"
  use_pips_index
  if [[ $python_kind == conda ]]; then make_with_conda; else make_with_uv; fi || return
  { echo "$kind" && echo "${backend:+# torch-backend auto}" | grep .; list_packages; } >"$venv/.muster-packages" || return
  has_run_versions || fail "$differs was installed, and this run has another version of it, in packages/$kind.txt among its results."
  [[ ! $(lock_file) || $(<"$real_tree/$(lock_file)") == "$published_lock" ]] || cp "$real_tree/$(lock_file)" "$venv/.muster-lock" || return
  [[ ! -x $venv/bin/python ]] || run_python "$python_follow_tree" "$real_tree" "$run/.spare-python" "$python_kind" "$python_folder" || return
  [[ $python_kind == conda ]] || add_pip || add_shim pip 'exec uv pip "$@"' pip3 || return
  ln -s "$tool" "$venv/.muster-tool" && seal_python
}

seal_python() {
  : >"$venv/.muster-made" && { contents_of_python && echo; } >"$venv/.muster-whole"
}

list_packages() {
  local each build
  for each in "$venv"/conda-meta/[!_]*.json; do
    each=${each##*/} && build=${each%-*}
    [[ $each == *\** ]] || echo "conda:${build%-*}==${build##*-}"
  done
  [[ ! -x $venv/bin/python ]] || { run_python "$python_list_packages" && list_checkouts; }
}

# run_python PROGRAM ARGUMENT...: in the environment.
run_python() {
  printf %s "$1" | (as_user "$venv/bin/python" -I - "${@:2}")
}

# add_shim NAME SCRIPT [ALIAS]
add_shim() {
  mkdir -p "$venv/.muster-bin" && printf '#!/usr/bin/env bash\n%s\n' "$2" >"$venv/.muster-bin/$1" && chmod a+rx "$venv/.muster-bin/$1" &&
    { [[ ! $3 ]] || ln -s "$1" "$venv/.muster-bin/$3"; }
}

# Activates the run's environment, ahead of the file's env.
enter_python() {
  local venv pair pairs=()
  read -r venv 2>/dev/null <"$run/python" || return 0
  if [[ -e $venv/.muster-variables ]]; then
    while IFS= read -r -d '' pair; do pairs+=("$pair"); done <"$venv/.muster-variables"
  else
    # Where conda's base is active, Poetry would not see that another environment is.
    pairs=("VIRTUAL_ENV=$venv" "UV_PROJECT_ENVIRONMENT=$venv" ${CONDA_DEFAULT_ENV:+CONDA_DEFAULT_ENV=})
  fi
  
  # One that has no shim for uv.
  [[ -e $venv/.muster-packages ]] || pairs+=(UV_NO_SYNC=1)
  env=("PATH=$venv/.muster-bin:$venv/bin:\${host:PATH}" "MUSTER_TREE=$real_tree" "${pairs[@]}" "${env[@]}")
}

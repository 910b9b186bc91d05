# Makes a virtual environment, and has uv, pip or Poetry fill it. See python.sh.

make_with_uv() {
  local uv
  use_uv
  env+=("UV_PROJECT_ENVIRONMENT=$venv" "VIRTUAL_ENV=$venv")
  [[ ! $(lock_file) ]] || read_file published_lock "$real_tree/$(lock_file)"
  fill_venv || return
  # The default build is for the newest CUDA. Only where no lock names the build can uv choose another.
  if [[ ! $(lock_file)$backend ]] && { check_torch &>/dev/null; (($? == 2)); }; then
    echo "That torch does not fit this host's driver. Trying a build from PyTorch's own index"
    check_torch 2>"$run/.spare-torch"
    backend=auto
    fill_venv || fail "$(<"$run/.spare-torch")"
  fi
  add_shim uv "$(printf 'uv=%q built_with=%q' "$uv" " ${python_options[*]} ")"$'\n'"$shim_uv"
}

# Sets uv and tool.
use_uv() {
  find_uv || { fetch_uv && find_uv; } || { : >"$run/lacks-uv" && fail "uv is not installed here, and could not be fetched. Install it, or name a package index in UV_DEFAULT_INDEX."; }
  tool=$uv
  [[ -w $HOME ]] || export UV_CACHE_DIR=${UV_CACHE_DIR:-$pythons/cache} UV_PYTHON_INSTALL_DIR=${UV_PYTHON_INSTALL_DIR:-$pythons/pythons}
  # A uv of ours keeps its downloads with the stack, unless the user has a place for them.
  [[ $uv == "$pythons"/* ]] || return 0
  [[ $UV_CACHE_DIR || -d ${XDG_CACHE_HOME:-~/.cache}/uv ]] || export UV_CACHE_DIR=$pythons/cache
  [[ -d ${XDG_DATA_HOME:-~/.local/share}/uv ]] ||
    export UV_PYTHON_INSTALL_DIR=${UV_PYTHON_INSTALL_DIR:-$pythons/pythons} UV_CREDENTIALS_DIR=${UV_CREDENTIALS_DIR:-$pythons/credentials}
}

run_uv() {
  (as_user "$uv" "$@")
}

fill_venv() {
  local version=${python_version:-$python_requires} where=--no-project
  [[ $python_kind != lock ]] || where=--project=. version=$python_version
  rm -rf "$venv" && run_uv venv --quiet $where ${version:+--python "$version"} "$venv" || return
  set -- "$venv"/lib/*/site-packages
  kind=${1%/*} && kind=$(machine_kind)-${kind##*/}$(gpu_kind)
  use_resolution "$kind"
  write_constraints
  [[ $pins != *"# torch-backend"* ]] || backend=auto
  [[ ! $lock ]] || printf '%s\n' "$lock" >"$real_tree/$(lock_file)" || return
  case $python_kind in
    lock) in_two_passes sync_project ;;
    poetry) install_with_poetry ;;
    *) install_as_pip ;;
  esac
}

# A host with an old C library takes other wheels.
machine_kind() {
  local libc
  libc=$(getconf GNU_LIBC_VERSION 2>/dev/null)
  [[ $libc == "glibc 2."* ]] && ((${libc#*.} < 28)) && libc=-glibc${libc#* } || libc=''
  echo "${OSTYPE%%[0-9]*}-$HOSTTYPE$libc"
}

# in_two_passes FUNCTION: a package whose build imports another, as flash-attn's imports torch, is built once the rest is there.
# The function installs all but the packages in late, and with an argument, those too.
in_two_passes() {
  local late=() failed="Failed to (download and )?build \`([A-Za-z0-9._-]+)(==| @|\`)" said=$run/.spare-said
  until "$1" 2>&1 | tee "$said"; ((PIPESTATUS[0] == 0)); do
    [[ $(<"$said") == *"No module named"* && $(<"$said") =~ $failed && " ${late[*]} " != *" ${BASH_REMATCH[2]} "* ]] || return
    late+=("${BASH_REMATCH[2]}")
    echo "${BASH_REMATCH[2]} needs another package to build, so it is built last, in the environment itself"
  done
  ((${#late[@]} > 0)) || return 0
  set -- "$1" pip install --quiet --constraint "$(from_here "$run/.spare-pins")"
  run_uv "${@:2}" setuptools || return
  run_uv "${@:2}" wheel packaging ninja psutil 2>/dev/null
  # A cached build may have been made for another torch.
  "$1" all --no-cache "${late[@]/#/--no-build-isolation-package=}"
}

sync_project() {
  if [[ $1 ]]; then set -- --inexact "${@:2}"; else set -- "${late[@]/#/--no-install-package=}"; fi
  run_uv sync ${python_version:+--python "$python_version"} "${python_options[@]}" "$@"
}

# uv reads the files, and pip does where uv says that it cannot follow them.
install_as_pip() {
  local said wanted=(--requirement "$real_tree/$python_file" "${python_options[@]}")
  [[ $python_kind != package ]] || wanted+=(--editable .)
  use_pips_rule
  said=$(run_uv pip install --dry-run --offline --no-build --no-index "${wanted[@]}" 2>&1 | grep -aE 'Ignoring unsupported option|Unsupported editable')
  if [[ $said ]] && echo "$said" | grep -aqv -e "--pre\`"; then
    echo "$said" "So pip installs it."
    add_pip || fail "pip could not be installed."
    [[ ! $UV_DEFAULT_INDEX$UV_INDEX_URL ]] || export PIP_INDEX_URL=${PIP_INDEX_URL:-${UV_DEFAULT_INDEX:-$UV_INDEX_URL}}
    run_pip install --constraint "$run/.spare-pins" "${wanted[@]}" &&
      restore_commits
  else
    [[ ! $said ]] || wanted+=(--prerelease=allow)
    in_two_passes install_wanted
  fi
}

# An override that holds on no platform leaves a package out.
install_wanted() {
  local more=() as=--constraint
  {
    printf '%s\n' "$pins" | grep -a ' @ '
    [[ $1 ]] || ((${#late[@]} == 0)) || printf '%s; sys_platform == "none"\n' "${late[@]}"
  } >"$run/.spare-overrides"
  # An override drops the extras of what it stands for.
  [[ $pins != *" @ "* ]] || as=--requirement
  [[ ! -s $run/.spare-pins ]] || more+=("$as" "$(from_here "$run/.spare-pins")")
  [[ ! -s $run/.spare-overrides ]] || more+=(--override "$(from_here "$run/.spare-overrides")")
  run_uv pip install --python "$venv/bin/python" ${backend:+--torch-backend=$backend} "${wanted[@]}" "${more[@]}" "${@:2}"
}

# from_here FILE: one of the run's folder, by a path with none of the spaces that the home's may have, at which uv would split it.
from_here() {
  local path=${1##*/} folder=$PWD
  until [[ $folder -ef $run || ! $folder ]]; do path=../$path folder=${folder%/*}; done
  echo "$path"
}

# Without it, a script's pip would be the host's.
add_pip() {
  [[ -x $venv/bin/pip ]] || UV_HTTP_RETRIES=0 run_uv pip install --no-config --quiet pip 2>/dev/null ||
    (as_user "$venv/bin/python" -I -m ensurepip --default-pip) &>/dev/null
}

# A requirements file that names a further index is written for pip, which takes the best version on any. Elsewhere that
# would let a stranger's package stand in for the group's own, so uv's rule holds. The user's own setting always does.
use_pips_rule() {
  local above=$PWD
  [[ $python_kind == requirements && ! $UV_INDEX_STRATEGY ]] && names_extra_index "$run/tree/$python_file" 0 || return 0
  set -- {"${XDG_CONFIG_HOME:-$HOME/.config}",/etc}/uv/uv.toml "${muster_given_UV_CONFIG_FILE:-${UV_CONFIG_FILE:-/dev/null}}"
  while [[ $above/ == "$real_tree"/* ]]; do
    set -- "$@" "$above"/{uv,pyproject}.toml
    above=${above%/*}
  done
  grep -qsE '^[^#]*index-strategy["'"'"']? *=' "$@" uv.toml pyproject.toml || export UV_INDEX_STRATEGY=unsafe-best-match
}

# names_extra_index FILE DEPTH: it does, or one that it includes.
names_extra_index() {
  local line includes='^[[:space:]]*(-[rc]|--requirement|--constraint)[[:space:]=]*([^[:space:]]+)'
  [[ -f $1 ]] && (($2 < 8)) || return
  while IFS= read -r line || [[ $line ]]; do
    [[ ${line%%#*} != *--extra-index-url* ]] || return 0
    [[ $line =~ $includes ]] && names_extra_index "${1%/*}/${BASH_REMATCH[2]}" $(($2 + 1)) && return
  done < <(tr -d '\0' <"$1")
  return 1
}

# Sets uv.
find_uv() {
  for uv in "$(on_path uv)" ~/.local/bin/uv ~/.cargo/bin/uv "$pythons/bin/uv"; do
    [[ $uv ]] && (as_user "$uv" --version) &>/dev/null && return
  done
  return 1
}

fetch_uv() {
  local python
  muster_fill_env "${env[@]}"
  for python in python3 python "${muster_given_UV_PYTHON:-$UV_PYTHON}"; do
    [[ $(on_path "$python") ]] || continue
    printf %s "$python_fetch_uv" | (as_user "$python" -I - "$pythons/bin/uv" "$run/tree/$python_file") && return
  done
  return 1
}

# uv reads none of pip's settings, and a host may reach only the mirror that they name.
use_pips_index() {
  local found
  muster_fill_env "${env[@]}"
  ! grep -qsE '^ *(index-url|default *= *true)' {"${XDG_CONFIG_HOME:-$HOME/.config}",/etc}/uv/uv.toml uv.toml pyproject.toml || return 0
  [[ ! $UV_DEFAULT_INDEX$UV_INDEX_URL$muster_given_UV_DEFAULT_INDEX$muster_given_UV_INDEX_URL ]] || return 0
  ! grep -qsE '^ *(-i|--index-url)[ =]' "$run/tree/$python_file" || return 0
  found=$(grep -hsE '^ *index[-_]url *=' "$PIP_CONFIG_FILE" ~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf | head -n 1 | tr -d ' \r')
  found=${muster_given_PIP_INDEX_URL:-${PIP_INDEX_URL:-${found#*=}}}
  [[ ! $found ]] || export UV_DEFAULT_INDEX=$found
}


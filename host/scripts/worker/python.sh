# The Python environment of publish.python, which uv makes. It is named after all that it is made from, and is never
# changed once it is whole, so runs share it. It lies among the runs, since a container sees only those.

python_place() {
  printf %s "$pythons/$key-$python_digest$python_for"
  # The number of the rule by which install_python chooses among indexes.
  [[ $python_kind == lock ]] || printf .2
}

# Runs in the worker's environment.
make_python() {
  local venv other
  venv=$(python_place)
  if [[ ! -e $venv/.muster-whole || ! -x $venv/bin/python ]]; then
    rm -rf "$venv"
    (install_python) || { rm -rf "$venv" && exit 1; }
  fi
  [[ ! -d $venv/.muster-files ]] || cp -pPRn "$venv/.muster-files/." "$run/tree"
  echo "$venv" >"$run/python"
  for other in "$pythons/$key"-*; do
    [[ ${other%-*} != "$pythons/$key" ]] || grep -qsxF "$other" "$base"/runs/*/"$key"/python || rm -rf "$other"
  done
}

install_python() {
  local uv version=()
  cd "$real_tree/$python_folder" && : >"$run/.spare-python" || return
  use_pips_index
  find_uv || { fetch_uv && find_uv; } || { : >"$run/lacks-uv" && fail "uv is not installed here, and could not be fetched. Install it, or name a package index in UV_DEFAULT_INDEX."; }
  # A uv of ours keeps its downloads with the stack, unless the user has a place for them.
  if [[ $uv == "$pythons"/* ]]; then
    [[ $UV_CACHE_DIR || -d ${XDG_CACHE_HOME:-~/.cache}/uv ]] || export UV_CACHE_DIR=$pythons/cache
    [[ -d ${XDG_DATA_HOME:-~/.local/share}/uv ]] ||
      export UV_PYTHON_INSTALL_DIR=${UV_PYTHON_INSTALL_DIR:-$pythons/pythons} UV_CREDENTIALS_DIR=${UV_CREDENTIALS_DIR:-$pythons/credentials}
  fi
  [[ ! $python_version ]] || version=(--python "$python_version")
  env+=("UV_PROJECT_ENVIRONMENT=$venv" "VIRTUAL_ENV=$venv")
  echo "Making the Python environment of $python_file"
  if [[ $python_kind == lock ]]; then
    (as_user "$uv" sync "${version[@]}") || return
  else
    use_pips_rule
    # uv sync would also want these files to fit every other platform.
    if [[ $python_kind == package ]]; then set -- --editable .; else set -- --requirement "$real_tree/$python_file"; fi
    (as_user "$uv" venv --quiet --no-project "${version[@]}" "$venv") && (as_user "$uv" pip install --python "$venv/bin/python" "$@") || return
  fi
  printf %s "$python_follow_tree" | (as_user "$venv/bin/python" -I - "$real_tree" "$run/.spare-python" "$python_kind" "$python_folder") &&
    { [[ -e $venv/bin/uv ]] || ln -s "$uv" "$venv/bin/uv"; } && : >"$venv/.muster-whole"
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

# Activates the run's environment, ahead of the file's env. With the last two variables, uv run takes it as it is.
enter_python() {
  local venv
  read -r venv 2>/dev/null <"$run/python" || return 0
  env=("PATH=$venv/bin:\${host:PATH}" "VIRTUAL_ENV=$venv" "MUSTER_TREE=$real_tree" "UV_PROJECT_ENVIRONMENT=$venv" UV_NO_SYNC=1 "${env[@]}")
}

# Has Poetry fill a virtual environment. See uv.sh.

install_with_poetry() {
  tool=$(on_path poetry) || bring_poetry || fail "$python_file is Poetry's, which is not installed here, and could not be fetched. Install it, or name a package index that has it in UV_DEFAULT_INDEX."
  # It must install in the environment that is active, or fail.
  env+=("PATH=$venv/bin:\${host:PATH}" CONDA_DEFAULT_ENV= POETRY_VIRTUALENVS_CREATE=false)
  (as_user "$tool" install --no-interaction --no-ansi "${python_options[@]}") && add_shim poetry "exec $(printf %q "$tool") \"\$@\""
}

# Sets tool.
bring_poetry() {
  local home=$pythons/poetry
  tool=$home/poetry
  [[ ! -x $tool || ! -x $home/bin/python ]] || return 0
  rm -rf "$home"
  # Away from the project, whose settings are for its own packages.
  (cd "$pythons" && run_uv venv --quiet --no-project --python "$venv/bin/python" "$home" &&
    run_uv pip install --quiet --python "$home/bin/python" 'poetry>=2.1,<3') || return
  printf %s "$python_run_poetry" >"$home/run_poetry.py" &&
    printf '#!/usr/bin/env bash\nexec %q -I %q "$@"\n' "$home/bin/python" "$home/run_poetry.py" >"$tool" && chmod a+rx "$tool"
}

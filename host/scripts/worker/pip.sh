# What pip needs to install a run's versions again. See python.sh.

run_pip() {
  (as_user "$venv/bin/python" -m pip --no-input --disable-pip-version-check "$@")
}

write_constraints() {
  printf '%s\n' "$pins" | grep -a '^[^:]*==' >"$run/.spare-pins"
}

# "editable:NAME @ URL" for each repository that pip has cloned for -e, with its commit and without a password.
list_checkouts() {
  local clone
  for clone in {"$venv",.}/src/*/.git; do
    [[ ! $clone -nt $run/.spare-python ]] || {
      run_pip freeze | sed -nE 's|^-e (git\+https?://)[^/]*@|-e \1|; s|^-e (git\+.*#egg=([^&]+).*)|editable:\2 @ \1|p'
      return
    }
  done
}

# No constraint holds pip to a commit, so whatever it has taken from a branch that has moved on is installed again.
restore_commits() {
  local line name installed
  [[ $pins == *" @ git+"* ]] || return 0
  installed=$'\n'$(list_packages)$'\n'
  while IFS= read -r line; do
    name=${line%% @ *}
    [[ $line == *" @ git+"* && $installed == *$'\n'"$name @ "* && $installed != *$'\n'"$line"$'\n'* ]] || continue
    if [[ $name == editable:* ]]; then set -- --editable "${line#* @ }"; else set -- "$line"; fi
    { run_pip uninstall --quiet --yes "${name#editable:}" && run_pip install --constraint "$run/.spare-pins" "$@"; } </dev/null || return
  done < <(echo "$pins")
}

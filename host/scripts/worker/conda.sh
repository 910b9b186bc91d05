# Has conda, mamba or micromamba make the environment of an environment.yml. See python.sh.

make_with_conda() {
  local pinned=${python_version:+python=$python_version} between=, prefix=MAMBA
  find_conda || bring_micromamba ||
    fail "$python_file needs conda, mamba or micromamba. None is installed here, and micromamba could not be fetched."
  kind=$(machine_kind)-conda$(gpu_kind)
  use_resolution "$kind"
  write_constraints
  # conda and mamba 1 have one way to write their settings, and the later mambas another.
  [[ $(as_user "$tool" --version) != *conda* ]] || between='&' prefix=CONDA
  while read -r differs; do [[ $differs != conda:* ]] || pinned+=${pinned:+$between}${differs#conda:}; done < <(echo "$pins")
  rm -rf "$venv"
  (
    env+=("${prefix}_ALWAYS_YES=true" "${prefix}_REGISTER_ENVS=false" ${pinned:+"${prefix}_PINNED_PACKAGES=$pinned"})
    [[ ! -s $run/.spare-pins ]] || env+=("PIP_CONSTRAINT=$(file_url "$run/.spare-pins")")
    as_user "$tool" env create --prefix "$venv" --file "$real_tree/$python_file"
  ) && restore_commits && note_activation && name_environment
}

# pip splits that variable at spaces.
file_url() {
  set -- "${1//%/%25}"
  echo "file://${1// /%20}"
}

# Sets tool. The faster come first.
find_conda() {
  for tool in "$(on_path mamba)" "$CONDA_EXE" "$(on_path conda)" "$MAMBA_EXE" "$(on_path micromamba)" \
    {~/{miniconda3,miniforge3,anaconda3,mambaforge,conda},/opt/conda}/bin/conda ~/.local/bin/micromamba; do
    [[ ! -f $tool || ! -x $tool ]] || return 0
  done
  return 1
}

bring_micromamba() {
  tool=$pythons/bin/micromamba
  export MAMBA_ROOT_PREFIX=$pythons/mamba
  [[ -x $tool ]] || printf %s "$python_fetch_micromamba" | (as_user python3 -I - "$tool")
}

# The variables that the environment's own scripts and its `variables` set.
# shellcheck disable=SC2016 # The inner shell expands these.
note_activation() {
  local list='for name in $(compgen -e); do printf "%s\0" "$name=${!name}"; done >"$0"' pair before=$'\n'
  while IFS= read -r -d '' pair; do before+=$pair$'\n'; done < <(as_user "$BASH" --norc -p -c "$list" /dev/stdout)
  (umask 077 && as_user "$tool" run --prefix "$venv" "$BASH" --norc -p -c "$list" "$run/.spare-activated") || return
  while IFS= read -r -d '' pair; do
    [[ $before == *$'\n'"$pair"$'\n'* || $pair =~ ^(_|SHLVL|PWD|OLDPWD|PATH|PS1)= ]] || printf '%s\0' "$pair"
  done <"$run/.spare-activated" >"$venv/.muster-variables"
  rm "$run/.spare-activated"
}

# Lets `conda run -n NAME` and `conda activate NAME` find it, under the name that the file gives.
name_environment() {
  local variable=CONDA_ENVS_PATH
  [[ ! $CONDA_ENVS_DIRS ]] || variable=CONDA_ENVS_DIRS
  mkdir -p "$venv/.muster-names" "$venv/.muster-bin" && { [[ ! $python_name ]] || ln -s "$venv" "$venv/.muster-names/$python_name"; } &&
    printf '%s\0' "$variable=$venv/.muster-names${!variable:+:${!variable}}" >>"$venv/.muster-variables" || return
  [[ $(on_path "${tool##*/}") ]] || ln -s "$tool" "$venv/.muster-bin" || return
  [[ ${tool##*/} == conda || $(on_path conda) ]] || add_shim conda "$(printf 'tool=%q' "$tool")"$'\n'"$shim_conda"
}

# Gives hooks, builds and ranks the environment that their user expects. A function named muster_* also runs in the
# user's own shell, where it may count on no option, and leaves no other name behind.
# shellcheck disable=SC2016 # What is in single quotes is for another shell, or is a mark in the user's text.

# muster_fill_in TEXT: sets muster_text, with the value of each ${host:NAME} or ${host:NAME-}. ${host:} stands for $.
muster_fill_in() {
  local muster_rest=$1 muster_name muster_each muster_mark='^([A-Za-z_][A-Za-z0-9_]*)?-?[}]'
  muster_text=''
  while [[ $muster_rest == *'${host:'* ]]; do
    muster_text+=${muster_rest%%'${host:'*} muster_rest=${muster_rest#*'${host:'}
    [[ $muster_rest =~ $muster_mark ]] || { muster_text+='${host:' && continue; }
    muster_name=${BASH_REMATCH[1]} muster_rest=${muster_rest#*\}}
    [[ $muster_name ]] || { muster_text+='$' && continue; }
    for muster_each in "muster_given_$muster_name" "MUSTER_HIDDEN_$muster_name" "$muster_name"; do
      # In a sealed shell, a name in lower case is one of ours.
      [[ ${!muster_each+set} && ! (${muster_version-} && $muster_each == "$muster_name" && $muster_name == [[:lower:]]* && $muster_name != *_proxy) ]] || continue
      muster_text+=${!muster_each}
      break
    done
  done
  muster_text+=$muster_rest
}

# muster_fill_env NAME=VALUE...: sets muster_env. Each value may use those before it.
muster_fill_env() {
  local muster_pair
  muster_env=()
  for muster_pair in "$@"; do
    muster_fill_in "${muster_pair#*=}"
    eval "muster_given_${muster_pair%%=*}=\$muster_text"
    muster_env+=("${muster_pair%%=*}=$muster_text")
  done
}

# muster_prefer_host TEXT NAME=VALUE...: prints a command of a Ray file, with our value for each ${NAME} that this host lacks.
muster_prefer_host() {
  local muster_rest=$1 muster_pair muster_name
  while [[ $muster_rest == *'${'* ]]; do
    muster_name=${muster_rest%%'${'*} muster_rest=${muster_rest#*'${'}
    printf %s "${muster_name%'$'}"
    [[ $muster_name == *'$' ]] || for muster_pair in "${@:2}"; do
      muster_name=${muster_pair%%=*}
      [[ $muster_rest == "$muster_name}"* && ! ($muster_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ && ${!muster_name+set}) ]] || continue
      printf %s "${muster_pair#*=}"
      muster_rest=${muster_rest#*\}}
      continue 2
    done
    printf '${'
    muster_rest=${muster_rest#host:}
  done
  printf '%s\n' "$muster_rest"
}

# Takes on what ~/.bashrc exports at a terminal, and the functions of conda and modules. Most such files stop early
# in any other shell. The rest is read in a shell of its own, since it may start zsh or wait for a key.
muster_read_terminal() {
  local muster_said=''
  grep -qsE '\$-|PS1' ~/.bashrc && command -v setsid >/dev/null || return 0
  # Up to a mark, since what it leaves in the background may hold the pipe.
  IFS= read -r -d '' -t 30 muster_said < <(setsid timeout -s KILL 30 "$BASH" --norc -i -c 'exec() { :; }; . ~/.bashrc 9>&-; set +eu; IFS=$'"' \n'"'
    for muster_name in $(compgen -e); do
      case $muster_name in _ | SHLVL | PWD | OLDPWD | SHELLOPTS | BASHOPTS | MUSTER_*) continue ;; esac
      builtin printf "export %s=%q\n" "$muster_name" "${!muster_name}"
    done >&9
    for muster_name in $(compgen -A function); do
      case $muster_name in conda | __conda* | *mamba | __mamba* | module | ml | _module_raw) ;; *) continue ;; esac
      declare -f "$muster_name" && echo "export -f $muster_name"
    done >&9; builtin printf "\0" >&9' 9>&1 </dev/null &>/dev/null) || return 0
  eval "$muster_said" 2>/dev/null || :
}

# muster_find_conda NAME: `activate` needs the function that only a terminal's .bashrc defines.
# shellcheck disable=SC1090 # It is conda's own.
muster_find_conda() {
  local muster_each muster_hook
  declare -F "$1" >/dev/null || muster_read_terminal
  ! declare -F "$1" >/dev/null || return 0
  for muster_each in "$(command -v "$1")" {~/.local,~/{miniconda3,miniforge3,anaconda3,mambaforge,conda},/opt/conda}/bin/"$1"; do
    [[ -x $muster_each ]] || continue
    [[ ! -r ${muster_each%/*/*}/etc/profile.d/$1.sh || $1 != conda ]] || { . "${muster_each%/*/*}/etc/profile.d/$1.sh"; return; }
    [[ $1 == conda ]] && muster_hook=(shell.bash hook) || muster_hook=(shell hook --shell bash)
    eval "$("$muster_each" "${muster_hook[@]}")"
    return
  done
}

# prelude_for COMMAND: the bash that lets it do what it does at a terminal.
prelude_for() {
  local reads_bashrc='(^|[^[:alnum:]_])(source|\.) +[^ ]*\.bashrc' activates='(conda|micromamba|mamba) +activate'
  local loads_it='conda\.sh|shell[. ](bash|hook)'
  [[ $shell == ray || ! $1 =~ $reads_bashrc ]] || terminal_lines
  [[ ! $1 =~ $loads_it && $1 =~ $activates ]] || return 0
  declare -f muster_read_terminal muster_find_conda
  echo "muster_find_conda ${BASH_REMATCH[1]}"
}

terminal_lines() {
  declare -f muster_read_terminal
  echo muster_read_terminal
}

# In a container, ahead of the login: takes on what the image's entrypoint has exported, which docker exec leaves out.
# It fails until the entrypoint has come to our sleep. The other sleep is wrap_entrypoint's.
muster_enter_image() {
  local muster_each muster_first muster_second
  export MUSTER_IMAGE_PATH=$PATH
  for muster_each in /proc/[0-9]*; do
    { IFS= read -r -d '' muster_first && IFS= read -r -d '' muster_second; } <"$muster_each/cmdline" || continue
    [[ ${muster_first##*/} == sleep && $muster_second =~ ^(infinity|2147483646)$ && $muster_each/root -ef / ]] || continue
    while IFS= read -r -d '' muster_first; do
      [[ $muster_first =~ ^(_|SHLVL|PWD|OLDPWD|TERM|MUSTER_[A-Z_]*)= ]] || export "${muster_first?}"
    done <"$muster_each/environ"
    MUSTER_IMAGE_PATH=$PATH
    [[ $muster_second != infinity ]] || return 0
  done 2>/dev/null
  return 1
}

# After the login, since Debian's /etc/profile sets PATH outright. What it has dropped goes back where it stood.
muster_restore_path() {
  local IFS=: muster_each muster_ahead='' muster_is_past=''
  for muster_each in ${MUSTER_IMAGE_PATH-}; do
    if [[ :$PATH: == *:"$muster_each":* ]]; then
      muster_is_past=1
    elif [[ $muster_is_past ]]; then
      PATH+=:$muster_each
    else
      muster_ahead+=$muster_each:
    fi
  done
  PATH=$muster_ahead$PATH
  unset MUSTER_IMAGE_PATH
}

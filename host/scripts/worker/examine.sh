# Looks a host over for `muster doctor`, `muster gpus` and placement, and leaves nothing on it. 
# shellcheck disable=SC2016,SC2030,SC2031 # Other shells expand what is in single quotes.

# aside FUNCTION: runs it with a folder that is removed afterwards. Its name keeps the stack's own GPUs from counting as held.
aside() {
  local scratch status
  scratch=$(mktemp -d /tmp/muster-look.XXXXXX) || exit
  (folder=$scratch/${folder##*/} && "$1")
  status=$?
  rm -rf "$scratch"
  return $status
}

probe_aside() {
  aside probe
}

examine() {
  local each
  echo "system $(uname -sm), bash ${BASH_VERSION%%(*}"
  for each in "${tools[@]}"; do [[ -x $(PATH=$PATH:/usr/sbin:/sbin command -v "$each") ]] || echo "lacks $each"; done
  [[ ! $sudo_for ]] || ! sudo -n true 2>/dev/null || echo sudo
  for each in "${ports[@]}"; do ! is_listened_on "$each" || echo "busy $each"; done
  for each in "${roots[@]}"; do examine_root "$each"; done
  examine_logind
  report_nodes
  aside examine_logins
}

# What systemd does to a user's processes, and to their shared memory, once the last login has ended.
examine_logind() {
  local setting said
  for setting in KillUserProcesses RemoveIPC; do
    said=$(grep -hsiE "^ *$setting *=" /etc/systemd/logind.conf {/usr/lib,/etc}/systemd/logind.conf.d/*.conf | tail -n 1)
    [[ $said || $setting != RemoveIPC || ! -d /run/systemd/users ]] || said='=yes'
    [[ $setting != RemoveIPC || ! -e /var/lib/systemd/linger/$(id -un) ]] || continue
    [[ $EUID == 0 || ! $said =~ =\ *(yes|true|on|1) ]] || echo "logind $setting"
  done
}

examine_root() {
  local there free
  there=$(absolute "$1")
  while [[ ! -e $there ]]; do there=${there%/*} && there=${there:-/}; done
  read -r _ _ _ free _ < <(df -Pk "$there" | tail -n 1)
  [[ -d $there && -w $there ]] || free=unwritable
  echo "disk $free $1"
  [[ $docker != docker ]] || ! is_on_nfs "$there" || echo "nfs $1"
}

examine_logins() {
  local own
  open_site
  [[ $(ask_login 'echo ran >&3') ]] || { name_hijacker && return; }
  probe
  [[ ! $docker ]] || ask_login "echo docker \$($docker version --format '{{.$([[ $docker == podman ]] && echo Client || echo Server).Version}}' 2>&1 || echo FAILED) >&3"
  for own in "${nodes[@]}"; do
    (eval "$own" && ask_login "$(versions_script)")
  done
}

# For a login shell that never came to our script: the lines that may be why.
name_hijacker() {
  echo hijacked
  grep -HnsE '^[^#]*(^|[^[:alnum:]_])(exec|exit|read|logout)( |$)' ~/.bash_profile ~/.bash_login ~/.profile ~/.bashrc | cut -d: -f1,2 | tagged hijacked
}

# Listens on a port such as the ranks meet on, for a minute at most.
open_trial() {
  local port
  port=$(free_port)
  (start_owned trial/ timeout 60 rsync --daemon --no-detach --config=/dev/null --log-file=/dev/null --address="$address" --port="$port" </dev/null &>/dev/null &)
  await_port "$address" "$port" 5 && echo "port $port"
}

try_port() {
  await_port "$address" "$port" 0
}

close_trial() {
  stop_owned trial/ 1
}

# ask_login SCRIPT: prints only what the script writes to descriptor 3, since a hook's output may hold a secret.
ask_login() {
  within 60 login_shell look/ < <(printf 'exec 3>>%q &>/dev/null 19>&1\n%s\n' "$folder/answer" "$1") &>/dev/null
  stop_owned look/ 0
  cat "$folder/answer" 2>/dev/null && rm "$folder/answer"
}

versions_script() {
  printf '%s\nset -e\n%s\nset +eu\n' "$(opening_lines)" "$(hook_lines "${activate[@]}")"
  printf 'echo entered %q >&3\n' "$key"
  [[ ! $expects_ray ]] || printf 'echo ray %q "$(ray --version | tail -n 1)," "$(python3 --version)" >&3\n' "$key"
  [[ $interpreter ]] || return 0
  declare -f muster_fill_in muster_fill_env
  printf 'muster_fill_env %s; export "${muster_env[@]}"; muster_fill_in %q\n' "$(printf '%q ' MUSTER_LOOKS=1 "${env[@]}")" "$interpreter"
  printf 'echo interpreter %q "$(command -v -- "$muster_text")" >&3\n' "$key"
  [[ $as_terminal$MUSTER_PATH || ${activate[*]} ]] || printf '%s\necho terminal %q "$(command -v -- "$muster_text")" >&3\n' "$(terminal_lines)" "$key"
}

# As a terminal here would have them.
tell_variables() {
  terminal_lines | within 50 login_shell look/ print_variables
}

print_variables() {
  local each
  for each in "${variables[@]}"; do muster_fill_in "\${host:$each}" && printf '\nvalue %s=%s\n' "$each" "$muster_text"; done
}

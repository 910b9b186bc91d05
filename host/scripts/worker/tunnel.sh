# The end of a tunnel that dials. Each line is one ssh, with a supervisor that starts it again whenever it ends.

# The private key stays here.
make_tunnel_key() {
  require_tools ssh ssh-keygen
  open_part
  [[ -s $part/key.pub ]] || { rm -f "$part/key" && ssh-keygen -q -t ed25519 -N '' -C '' -f "$part/key"; } || exit
  cut -d' ' -f1,2 "$part/key.pub"
}

# lines holds a name and ssh's arguments, one a row, for each. A line whose arguments are the same is left alone.
dial_tunnel() {
  local line
  open_part
  prepare_for_tunnel
  make_changes "${changes[@]}" && mkdir -p "$part/lines" || exit
  printf 'tunnel %s\n' "${host_keys[@]}" >"$part/known_hosts"
  for line in "$part"/lines/*; do
    [[ ! -d $line ]] || printf '%s\n' "${lines[@]}" | grep -qxF -- "${line##*/}" || stop_line || exit
  done
  set -- "${lines[@]}"
  while (($# > 0)); do
    line=$part/lines/$1
    { [[ $(cat "$line/route" "$line/forwards" 2>/dev/null) == "$route"$'\n'"$2" ]] && is_kept; } || start_line "$2" || exit
    shift 2
  done
  await_lines && : >"$part/whole"
}

stop_line() {
  stop_owned "network/$part_name/${line##*/}/" 2 && rm -rf "$line"
}

start_line() {
  stop_line && mkdir "$line" && echo "$route" >"$line/route" && echo "$1" >"$line/forwards" || return
  settings=$(declare -p part line) script_of keep_line | start_owned "network/$part_name/${line##*/}/" "${run_stdin[@]}" &>/dev/null &
  disown
}

await_lines() {
  read_clock
  local line patience=$((uptime + 40))
  until lines_are_up; do
    before "$patience" && sleep 0.1 && continue
    for line in "$part"/lines/*; do
      grep -qsx up "$line/said" || fail "The tunnel from $HOSTNAME did not come up. ssh said:" "$(cat "$line/log")" \
        "$HOSTNAME must be able to dial the other end itself: check any ssh_allow, firewall or jump host."
    done
  done
}

is_kept() {
  [[ -s $line/keeper ]] && are_running "$(<"$line/keeper")"
}

lines_are_kept() {
  local line
  for line in "$part"/lines/*; do [[ ! -d $line ]] || is_kept || return; done
}

lines_are_up() {
  local line
  for line in "$part"/lines/*; do [[ ! -d $line ]] || grep -qsx up "$line/said" || return; done
}

keep_line() {
  local word pause refusals=0 forwards=()
  # No config of the user's: it could add forwards, keys or a shared connection.
  local ssh=(ssh -F /dev/null -T -i key -oIdentitiesOnly=yes -oIdentityAgent=none -oBatchMode=yes -oLogLevel=ERROR
    -oUserKnownHostsFile=known_hosts -oGlobalKnownHostsFile=/dev/null -oHostKeyAlias=tunnel -oCheckHostIP=no
    -oStrictHostKeyChecking=accept-new -oUpdateHostKeys=no -oConnectTimeout=5 -oServerAliveInterval=5 -oServerAliveCountMax=4
    -oExitOnForwardFailure=yes '-oCiphers=aes128-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr')
  cd "$part" && identity_of $$ >"$line/keeper" || exit
  while IFS= read -r word; do ssh+=("$word"); done <"$line/route"
  while IFS= read -r word; do forwards+=("$word"); done <"$line/forwards"
  ulimit -Sn "$(ulimit -Hn)"
  # An input that never ends keeps the far end waiting.
  exec 7<> <(:)
  while [[ -d $line ]]; do
    # For a .bashrc there that reads a line. What the last try has left is dropped.
    while read -r -t 0.01 -u 7 word; do :; done
    printf '\n\n\n\n' >&7
    "${ssh[@]}" "${forwards[@]}" tunnel hold "${line##*/}" <&7 2>&1 >"$line/said" | tail -n 5 | put "$line/log"
    pause=0.1
    if grep -qx up "$line/said"; then
      : >"$line/said"
      refusals=0
    elif grep -q 'Permission denied' "$line/log"; then
      # From OpenSSH 9.8 on, sshd shuts out an address that goes on failing to log in.
      pause=$((refusals < 3 ? 6 << refusals++ : 60))
    else
      "${ssh[@]}" -n tunnel evict "${line##*/}" | grep -q evicted || pause=1.$((RANDOM % 10))
    fi
    sleep $pause
  done
}

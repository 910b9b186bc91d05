# The end of a tunnel that listens: sshd, and a key that may carry the tunnel and do nothing else.

open_gate() {
  local command
  open_part
  prepare_for_tunnel
  make_changes "${changes[@]}" || exit
  [[ ! $sshd_setting ]] || as_root allow_in_sshd "$(sshd_file)" "$sshd_setting" || exit
  mkdir -p "$part/sessions"
  printf 'muster_script=gate; . %q; part=%q device=%q; pass_gate\n' "$folder/kit.sh" "$part" "$device" | put "$part/gate.sh" || exit
  command=$(printf 'exec bash --norc -p %q' "$part/gate.sh")
  set_key "restrict,$permits,command=\"${command//\"/\\\"}\" $public_key" || exit
  : >"$part/whole"
  echo "user $(id -un)"
  echo "cpus $(nproc)"
  echo "port ${SSH_CONNECTION##* }"
  cut -d' ' -f1,2 /etc/ssh/ssh_host_*_key.pub 2>/dev/null | tagged host-key
}

# The file's pre_tunnel_commands, once for each wording of them.
prepare_for_tunnel() {
  local node=$part shim=$part
  ((${#prepare[@]} > 0)) && [[ $(cat "$part/prepared" 2>/dev/null) != "$prepare_token" ]] || return 0
  together "network/$part_name/" "${prepare[@]}" && echo "$prepare_token" >"$part/prepared" || exit
}

sshd_file() {
  local above=${folder%/*}
  echo "/etc/ssh/sshd_config.d/00-muster-${folder##*/}-${above##*/}-$part_name.conf"
}

# allow_in_sshd FILE SETTING
allow_in_sshd() {
  local before
  set +f
  lock_sshd
  # What another tunnel has allowed goes when that tunnel does.
  ! sshd_allows "$2" || grep -qsxF "$2" "${1%/*}"/00-muster-* || return 0
  before=$(sshd -T)
  mkdir -p "${1%/*}" && echo "$2" >"$1" && sshd_allows "$2" && reload_sshd "$before" && return
  rm -f "$1"
  echo "sshd on $HOSTNAME does not take '$2' from ${1%/*}. Set it with pre_tunnel_commands." >&2
  return 1
}

sshd_allows() {
  sshd -T | grep -qixF -e "$1" -e "${1/point-to-point/yes}"
}

# reload_sshd OLD_SETTINGS: open connections stay as they are.
reload_sshd() {
  [[ $(sshd -T) != "$1" ]] || return 0
  { systemctl reload ssh || systemctl reload sshd; } 2>/dev/null || kill -HUP "$(</run/sshd.pid)"
}

# Until this shell ends. Several tunnels may end here at once, and sshd must not be reloaded in mid-reload.
lock_sshd() {
  exec 8</etc/ssh && flock -w 60 8
}

forget_in_sshd() {
  local before
  lock_sshd
  before=$(sshd -T)
  rm -f "$1" && reload_sshd "$before"
}

# set_key [LINE]: makes this the part's line of authorized_keys. The file is replaced whole, so no failure can empty it.
set_key() {
  local keys tag
  tag=$(mark "network/$part_name/")
  { [[ -d ~/.ssh ]] || mkdir -m 700 ~/.ssh; } && keys=$(readlink -f ~/.ssh/authorized_keys) || return
  [[ $1 ]] || grep -qsF " $tag" "$keys" || return 0
  (
    umask 077
    flock -w 30 9
    # In another locale, grep would drop a line that is not text in it.
    { LC_ALL=C grep -asvF " $tag" "$keys"; (($? < 2)) || [[ ! -e $keys ]]; } >"$keys.$$" &&
      { [[ ! $1 ]] || echo "$1 $tag" >>"$keys.$$"; } && mv -f "$keys.$$" "$keys"
  ) 9<"${keys%/*}" 2> >(grep -v ^flock >&2)
}

gate_is_open() {
  [[ ! -e $part/gate.sh ]] || grep -qsF " $(mark "network/$part_name/")" ~/.ssh/authorized_keys
}

close_gate() {
  set_key && evict '' >/dev/null && { [[ ! -e $(sshd_file) ]] || as_root forget_in_sshd "$(sshd_file)"; }
}

# The one command of the tunnel's key.
pass_gate() {
  local record carrier
  [[ $SSH_ORIGINAL_COMMAND =~ ^(hold|evict)\ ([[:alnum:]_.+-]+)$ ]] || fail "This key only carries a tunnel."
  [[ ${BASH_REMATCH[1]} == hold ]] || { evict "${BASH_REMATCH[2]},"; return; }
  record=$part/sessions/${BASH_REMATCH[2]},$(boot_id),$(identity_of $PPID)
  : >"$record"
  # The sshd of this session has a descriptor for each port and each connection.
  prlimit --pid $PPID --nofile="$(ulimit -Hn):" 2>/dev/null
  echo up
  # ssh outlives its hold on a device, as when either end's is deleted. Ending here has the line dialled again.
  while read -rt 2 _ || (($? > 128)); do
    [[ ! $device ]] || { read -r carrier <"/sys/class/net/$device/carrier" && ((carrier)); } || break
  done
  rm -f "$record"
}

# evict PREFIX: after an outage, sshd may not know for hours that a session is dead, and it keeps the ports or the device.
evict() {
  local record session
  for record in "$part/sessions/$1"*; do
    session=${record##*,}
    [[ -e $record && $record == *,$(boot_id),* ]] && are_running "$session" && kill -KILL "${session%@*}" && echo evicted
    rm -f "$record"
  done
}

# sshd binds a forwarded port to 127.0.0.1, with no complaint, where GatewayPorts does not allow another address.
prove_gate() {
  within 5 dial "${proof[@]}" 2>/dev/null ||
    fail "On $name, sshd did not listen on ${proof[0]}. It needs GatewayPorts clientspecified, and a reload since that was set."
}

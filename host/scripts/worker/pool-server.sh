# The way to the pool from the other hosts, which is encrypted. The first worker's host runs an sshd of its own for the run, as
# the login's user, with keys that are made for the run. That sshd opens no session. It leads only to an rsync daemon on the
# loopback address, which serves only the pool, and has a password against the host's other users.

# For open_board, with board and taken_ports set.
serve_pool() {
  local sshd outer inner password keys=$board/authorized_keys options
  sshd=$(PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin command -v sshd)
  [[ $sshd && $(command -v ssh-keygen) ]] || lacks_for_pool "sshd and ssh-keygen" openssh-server
  take_port inner
  take_port outer
  password=$(new_password)
  # Unlike Ed25519, this kind is allowed in FIPS mode.
  ssh-keygen -q -t ecdsa -N '' -C '' -f "$board/host-key" && ssh-keygen -q -t ecdsa -N '' -C '' -f "$board/key" || exit
  echo "restrict,port-forwarding $(<"$board/key.pub")" >"$keys" && mkdir "$board/pool" || exit
  keys=${keys//\\/\\\\} && keys=${keys//\"/\\\"} && keys=${keys//%/%%}
  options=("ListenAddress=$address:$outer" "AuthorizedKeysFile=\"$keys\"" AuthenticationMethods=publickey StrictModes=no
    MaxSessions=0 AllowTcpForwarding=local "PermitOpen=127.0.0.1:$inner" AllowStreamLocalForwarding=no
    "MaxStartups=$((cohort + 100))" PidFile=none UseDNS=no LogLevel=ERROR)
  # Without PAM, root's sshd would turn root away where it has no password.
  ((EUID != 0)) || options+=(UsePAM=yes)
  serve_folder "run/$nonce/board:pool/" pool 127.0.0.1 "$inner" "$password" 60 || exit
  # sshd writes over its environment, and so over our mark. It is known by the shell that stays above it.
  # shellcheck disable=SC2016 # That shell expands it.
  (start_owned "run/$nonce/board:pool/" "$BASH" --norc -p -c '"$@"; exit' - \
    "$sshd" -D -e -f /dev/null -h "$board/host-key" "${options[@]/#/-o}" </dev/null &>"$board/sshd.log" &)
  await_pool "$outer" ||
    fail "On $name, the sshd that encrypts run.checkpoint for a restart did not start. It said:" "$(log_tail "$board/sshd.log" 5)"
  echo "pool-url ssh://$address:$outer/$inner"
  echo "pool-user $(id -un)"
  echo "pool-host-key $(cut -d' ' -f1,2 "$board/host-key.pub")"
  echo "pool-key $(base64 <"$board/key" | tr -d '\n')"
  echo "pool-password $password"
  rm -f "$board/key"
}

# await_pool PORT
await_pool() {
  read_clock
  local patience=$((uptime + 30))
  until within 5 dial "$address" "$1" 2>/dev/null; do
    before "$patience" && nap 0.1 && has_marked "run/$nonce/board:pool/" 1 || return
  done
}

# lacks_for_pool TOOLS PACKAGE
lacks_for_pool() {
  fail "$name needs $1, to encrypt run.checkpoint when the workers exchange it at a restart." \
    "  fix: install $2 there, or remove run.max_restarts"
}

# For reach_board. It prints why this host cannot get to the pool, if it cannot.
try_pool() {
  local said
  command -v ssh >/dev/null || { (lacks_for_pool ssh openssh-client) 2>&1; return; }
  said=$(rsync_pool --list-only pool::pool/ 2>&1 >/dev/null) && return
  echo "$name cannot reach ${pool_url%/*}, over which the workers exchange run.checkpoint at a restart. It said:"
  echo "$said" | head -n 3
}

# rsync_pool ARGUMENT...: the pool is pool::pool/. Unlike over_rsync, it may take as long as it keeps going.
rsync_pool() (
  local own=$folder/board/client-$key server=${pool_url#ssh://} ssh
  # No config of the user's: it could add forwards, keys or a shared connection.
  ssh=(ssh -F /dev/null -i key -oIdentitiesOnly=yes -oIdentityAgent=none -oBatchMode=yes -oLogLevel=ERROR -oConnectTimeout=10
    -oUserKnownHostsFile=known_hosts -oGlobalKnownHostsFile=/dev/null -oHostKeyAlias=pool -oCheckHostIP=no -oStrictHostKeyChecking=yes
    -oUpdateHostKeys=no '-oCiphers=aes128-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr' -W "127.0.0.1:${server#*/}")
  server=${server%/*}
  mkdir -p "$own" && cd "$own" && (umask 077 && printf %s "$pool_key" | base64 -d >key) && echo "pool $pool_host_key" >known_hosts || exit
  # rsync adds a command for the far end, which this drops.
  echo "exec $(printf '%q ' "${ssh[@]}" -l "$pool_user" -p "${server##*:}" "${server%:*}")" >dial || exit
  (USER=muster RSYNC_PASSWORD=$pool_password start_owned "run/$nonce/$key/pool" rsync -rlpt --timeout=60 -e 'bash --norc -p dial' "$@" </dev/null)
  set -- $?
  rm -rf "$own"
  exit "$1"
)

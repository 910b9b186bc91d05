# The way to the first worker's checkpoints from the other hosts, which is encrypted. That host runs an sshd of its own for the
# run, as the login's user, with keys that are made for the run. That sshd opens no session. It leads only to two servers on
# the loopback address, which have a password against the host's other users: an rsync daemon for the pool of merge.sh, and
# serve_folder.py for mounts.

serve_pool() {
  open_site
  each_worker start_servers
}

start_servers() {
  local sets kept real place role
  use_sets "$run" folders.next || exit
  local board=$folder/board sshd outer inner for_mounts password keys=$folder/board/authorized_keys options
  sshd=$(PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin command -v sshd)
  [[ $sshd && $(command -v ssh-keygen) ]] || lacks_for_pool "sshd and ssh-keygen" openssh-server
  take_port inner
  take_port for_mounts
  take_port outer
  password=$(new_password)
  # Unlike Ed25519, this kind is allowed in FIPS mode.
  ssh-keygen -q -t ecdsa -N '' -C '' -f "$board/host-key" && ssh-keygen -q -t ecdsa -N '' -C '' -f "$board/key" || exit
  echo "restrict,port-forwarding $(<"$board/key.pub")" >"$keys" && mkdir -p "$sets/pool" && ln -s "$sets/pool" "$board/pool" || exit
  keys=${keys//\\/\\\\} && keys=${keys//\"/\\\"} && keys=${keys//%/%%}
  options=("ListenAddress=$address:$outer" "AuthorizedKeysFile=\"$keys\"" AuthenticationMethods=publickey StrictModes=no
    MaxSessions=0 AllowTcpForwarding=local "PermitOpen=127.0.0.1:$inner 127.0.0.1:$for_mounts" AllowStreamLocalForwarding=no
    "MaxStartups=$((cohort + 100))" PidFile=none UseDNS=no LogLevel=ERROR)
  # Without PAM, root's sshd would turn root away where it has no password.
  ((EUID != 0)) || options+=(UsePAM=yes)
  serve_folder "run/$nonce/board:pool/" pool 127.0.0.1 "$inner" "$password" 60 || exit
  # sshd writes over its environment, and so over our mark. It is known by the shell that stays above it.
  # shellcheck disable=SC2016 # That shell expands it.
  (start_owned "run/$nonce/board:pool/" "$BASH" --norc -p -c '"$@"; exit' - \
    "$sshd" -D -e -f /dev/null -h "$board/host-key" "${options[@]/#/-o}" </dev/null &>"$board/sshd.log" &)
  await_server "$address" "$outer" '' 1 ||
    fail "On $name, the sshd that encrypts run.checkpoint did not start. It said:" "$(log_tail "$board/sshd.log" 5)"
  echo "pool-url ssh://$address:$outer/$inner"
  echo "pool-user $(id -un)"
  echo "pool-host-key $(cut -d' ' -f1,2 "$board/host-key.pub")"
  echo "pool-key $(base64 <"$board/key" | tr -d '\n')"
  echo "pool-password $password"
  rm -f "$board/key"
  [[ ! $serves_mounts ]] || serve_mounts
}

serve_mounts() {
  [[ ! $container ]] || { echo "no-mount $name runs in a container" && return; }
  [[ $OSTYPE == linux* && $(command -v python3) ]] || { echo "no-mount $name has no python3" && return; }
  (printf %s "$python_serve_folder" | MUSTER_PASSWORD=$password start_owned "run/$nonce/board:pool/mounts" \
    python3 -I - "$for_mounts" "$real" "$place/open/mounts" &>"$board/mounts.log" &)
  if await_server 127.0.0.1 "$for_mounts" mounts 0; then
    echo "pool-mount $for_mounts"
  else
    echo "no-mount the python3 on $name could not serve the folder: $(log_tail "$board/mounts.log" 1)"
  fi
}

# await_server ADDRESS PORT SCOPE OTHERS: for as long as the scope has more processes than those others.
await_server() {
  read_clock
  local patience=$((uptime + 30))
  until within 5 dial "$1" "$2" 2>/dev/null; do
    before "$patience" && nap 0.1 && has_marked "run/$nonce/board:pool/$3" "$4" || return
  done
}

# lacks_for_pool TOOLS PACKAGE
lacks_for_pool() {
  fail "$name needs $1, to encrypt run.checkpoint on its way between the hosts." "  fix: install $2 there"
}

# It fails with the reason if this host cannot get to the pool.
try_pool() {
  local said
  open_site
  command -v ssh >/dev/null || lacks_for_pool ssh openssh-client
  said=$(rsync_pool --list-only pool::pool/ 2>&1 >/dev/null) ||
    fail "$name cannot reach ${pool_url%/*}, over which the workers share run.checkpoint. It said:" "$(echo "$said" | head -n 3)"
}

# write_dial FOLDER PORT [FIRST_LINE]: leaves a script "dial" there, which joins its input and output to that port. It drops
# the command that rsync and sshfs give it.
write_dial() (
  local server=${pool_url#ssh://} ssh
  # No config of the user's: it could add forwards, keys or a shared connection.
  ssh=(ssh -F /dev/null -i key -oIdentitiesOnly=yes -oIdentityAgent=none -oBatchMode=yes -oLogLevel=ERROR -oConnectTimeout=10
    -oUserKnownHostsFile=known_hosts -oGlobalKnownHostsFile=/dev/null -oHostKeyAlias=pool -oCheckHostIP=no -oStrictHostKeyChecking=yes
    -oServerAliveInterval=5 -oServerAliveCountMax=3
    -oUpdateHostKeys=no '-oCiphers=aes128-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr' -W "127.0.0.1:$2")
  server=${server%/*}
  umask 077
  mkdir -p "$1" && cd "$1" && printf %s "$pool_key" | base64 -d >key && echo "pool $pool_host_key" >known_hosts || exit
  
  ssh+=(-l "$pool_user" -p "${server##*:}" "${server%:*}")
  printf 'cd %q || exit\n' "$1" >dial
  # ssh makes its output non-blocking, which for sshfs is the same socket as the input that cat reads.
  # shellcheck disable=SC2016 # The script expands it.
  if [[ $3 ]]; then printf 'exec 3< <(echo %q; exec cat); %s <&3 | cat; kill $!' "$3" "$(printf '%q ' "${ssh[@]}")"; else printf '%q ' exec "${ssh[@]}"; fi >>dial
)

# rsync_pool ARGUMENT...: the pool is pool::pool/. Unlike over_rsync, it may take as long as it keeps going.
rsync_pool() (
  local own=$folder/board/client-$key
  write_dial "$own" "${pool_url##*/}" && cd "$own" || exit
  (USER=muster RSYNC_PASSWORD=$pool_password start_owned "run/$nonce/$key/pool" rsync -rpt --timeout=60 -e 'bash --norc -p dial' "$@" </dev/null)
  set -- $?
  rm -rf "$own"
  exit "$1"
)

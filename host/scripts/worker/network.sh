# What tunnels change on a host, as root. The hub and each end of a tunnel is a part, with its records in network/PART.
# A change is a line of plain words: a kind, and the arguments of its change_KIND. Hosts store these lines.

# as_root FUNCTION ARGUMENT...
as_root() {
  local sudo=(sudo -n)
  ((EUID != 0)) || sudo=()
  # shellcheck disable=SC2016 # Root's shell expands it.
  { declare -f && echo 'PATH=$PATH:/usr/sbin:/sbin; set -f' && printf '%q ' "$@" && echo '</dev/null'; } | "${sudo[@]}" "${run_stdin[@]}"
}

require_sudo() {
  [[ $OSTYPE == linux* ]] || fail "Tunnels need Linux, and $name runs $OSTYPE."
  as_root true 2>/dev/null && return
  fail "On $name, $(id -un) cannot use sudo without a password. Tunnels need it there for $1." \
    "Give that user NOPASSWD in sudoers, or take the host out of the file."
}

require_tools() {
  local tool
  for tool in "$@"; do
    PATH=$PATH:/usr/sbin:/sbin command -v "$tool" >/dev/null || fail "Tunnels need $tool, which is not installed on $name."
  done
}

# A reboot undoes every change, after which the same names may be another stack's. So the journal is of one boot.
use_part() {
  PATH=$PATH:/usr/sbin:/sbin
  [[ $folder == /* ]] || folder=$HOME/$folder
  part=$folder/network/$part_name journal=$folder/network/$part_name/changes.$(boot_id)
}

open_part() {
  open_site
  use_part
  mkdir -p "$part" && touch "$journal" || exit
  rm -f "$part/whole"
}

# make_changes CHANGE...: makes these the part's changes. Each is recorded before it is made.
make_changes() {
  local line stale=()
  while IFS= read -r line; do
    printf '%s\n' "$@" | grep -qxF -- "$line" || [[ ! $line ]] || stale=("$line" "${stale[@]}")
  done <"$journal"
  [[ $*${stale[*]} ]] || return 0
  printf '%s\n' "$@" >>"$journal" || return
  as_root each_change drop "${stale[@]}" && as_root each_change add "$@" && printf '%s\n' "$@" | put "$journal"
}

# each_change add|drop|check CHANGE...
# shellcheck disable=SC2086 # A change is plain words.
each_change() {
  local line there
  for line in "${@:2}"; do
    [[ $line ]] || continue
    there=no
    ! "change_${line%% *}" has ${line#* } &>/dev/null || there=yes
    case $1:$there in
      check:no) return 1 ;;
      add:no | drop:yes) "change_${line%% *}" "$1" ${line#* } || { echo "Could not $1 this on $HOSTNAME: $line" >&2 && return 1; } ;;
    esac
  done
}

# VERB NAME ADDRESS PEER. ssh reads at most 16 KiB of a packet, and a small MTU costs most of the speed.
change_device() {
  case $1 in
    has) ip -o address show dev "$2" up | grep -qF " $3 peer $4/" ;;
    add)
      ip link delete "$2" 2>/dev/null
      ip tuntap add dev "$2" mode tun user "${SUDO_UID:-0}" && ip address add "$3" peer "$4" dev "$2" &&
        echo 1 >"/proc/sys/net/ipv4/conf/$2/forwarding" && ip link set "$2" mtu 16000 up
      ;;
    drop) ip link delete "$2" ;;
  esac
}

# VERB PREFIX SELECTOR...
change_route() {
  case $1 in
    has) [[ $(ip route show "${@:2}") ]] ;;
    add) ip route add "${@:2}" ;;
    drop) ip route delete "${@:2}" ;;
  esac
}

# VERB PREFIX: keeps a range from other stacks, and its packets from the default route.
change_void() {
  case $1 in
    has) [[ $(ip route show type unreachable "$2") ]] ;;
    add) ip route add unreachable "$2" ;;
    drop) ip route delete unreachable "$2" ;;
  esac
}

# VERB SOURCE TABLE: 0.0.0.0 stands for sockets that have no address yet.
change_policy() {
  local from=$2
  [[ $from == */* ]] || from+=/32
  case $1 in
    has) ip rule show | grep -qw "from $2 lookup $3" ;;
    add) ip rule add priority 5000 from "$from" lookup "$3" ;;
    drop) ip rule delete priority 5000 from "$from" lookup "$3" ;;
  esac
}

# VERB ADDRESS PORT: keeps the tunnel's own connection out of the tunnel.
change_bypass() {
  local rule=(priority 4999 to "$2" ipproto tcp dport "$3" lookup main)
  case $1 in
    has) ip rule show | grep -q "^4999:.* to $2 .* dport $3 " ;;
    add) ip rule add "${rule[@]}" ;;
    drop) ip rule delete "${rule[@]}" ;;
  esac
}

# VERB TABLE -I|-A CHAIN RULE...
change_rule() {
  local flag=$3
  case $1 in has) flag=-C ;; drop) flag=-D ;; esac
  iptables -w -t "$2" "$flag" "${@:4}"
}

# The part's delete at one end.
remove_part() {
  use_part
  # The host's release may be at it too.
  { exec 6<"$part" && flock -w 50 6; } 2>/dev/null
  [[ -d $part ]] || return 0
  rm -f "$part/whole"
  stop_owned "network/$part_name/" 2 && close_gate && release_slot || return
  [[ ! -e $journal ]] || make_changes '' || return
  rm -rf "$part"
}

remove_parts() {
  local each part_name status=0
  for each in "$folder"/network/*; do
    part_name=${each##*/}
    (remove_part) || status=1
  done
  return $status
}

is_sound() {
  local line changes=()
  [[ -e $part/whole && -e $journal ]] && lines_are_kept && gate_is_open || return
  while IFS= read -r line; do changes+=("$line"); done <"$journal"
  [[ ! ${changes[*]} ]] || as_root each_change check "${changes[@]}"
}

report_parts() {
  local each part_name
  for each in "$folder"/network/*; do
    [[ -d $each ]] || continue
    part_name=${each##*/}
    use_part
    echo "part $part_name"
    ! is_sound 2>/dev/null || echo "sound $part_name"
    lines_are_up || echo "reconnecting $part_name"
  done
}

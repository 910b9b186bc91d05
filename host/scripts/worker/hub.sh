# The host on which a stack's tunnels end, and what others need to know of it.

# Chooses what the stack shares with no other on this host, and says what it chose.
open_hub() {
  local subnet devices
  [[ $OSTYPE == linux* ]] || fail "Tunnels need Linux, and $name runs $OSTYPE."
  require_tools ip ssh ssh-keygen ${first_subnet:+iptables}
  open_part
  describe_address "$(own_address)"
  if ((${#slot_ports[@]} > 0)); then claim_slot || exit; else release_slot; fi
  set --
  if [[ $first_subnet ]]; then
    subnet=$(choose_subnet) && echo "$subnet" >"$journal.subnet" && echo "subnet $subnet" || exit
    devices=tun$((1000 + subnet))+
    # The stack's hosts reach the hub and each other, and nothing else by way of it. The table leads to its neighbours.
    set -- "void $(subnet_range "$subnet")" "policy $(subnet_range "$subnet") $((1000 + subnet))999" "rule filter -A FORWARD -i $devices -j DROP" \
      "rule filter -I FORWARD -i $devices -o $devices -j ACCEPT" "rule filter -I INPUT -i $devices -j ACCEPT"
  fi
  make_changes "$@" && : >"$part/whole"
}

# Of this host's addresses: the one that the file's name has, the one that ssh dialled, the default route's, or any.
own_address() {
  local own dialled address
  own=$(ip -o -4 address show scope global | tr -s ' /' ' ' | cut -d' ' -f4 | grep -v '^198\.1[89]\.')
  read -r _ _ dialled _ <<<"$SSH_CONNECTION"
  for address in $(getent ahostsv4 "$target" | cut -d' ' -f1) $dialled $(route_word src 192.0.2.1) $own; do
    grep -xF "$address" <<<"$own" && return
  done
  echo 127.0.0.1
}

describe_address() {
  echo "address $1"
  echo "interface $(ip -o -4 address show to "$1" | tr -s ' ' | cut -d' ' -f2)"
}

# route_word WORD ADDRESS: what follows that word in the route to the address.
route_word() {
  ip -o route get "$2" 2>/dev/null | grep -o " $1 [^ ]*" | cut -d' ' -f3
}

subnet_range() {
  echo "198.$((18 + $1 / 256)).$(($1 % 256)).0/24"
}

choose_subnet() {
  local i subnet
  cat "$journal.subnet" 2>/dev/null && return
  for ((i = 0; i < 512; i++)); do
    subnet=$(((first_subnet + i) % 512))
    [[ $(ip route show table all root "$(subnet_range $subnet)") ]] || { echo $subnet && return; }
  done
  fail "Every /24 of 198.18.0.0/15 is in use on $name, and routed tunnels need one."
}

# A slot is a link in /tmp, which all of the host's users see. slot_ports has a port that each slot's head listens on,
# in case the link has been tidied away.
claim_slot() {
  local slot kept
  kept=$(cat "$journal.slot" 2>/dev/null)
  for slot in $kept "${!slot_ports[@]}"; do
    if [[ $(readlink "/tmp/muster-slot-$slot") != "$(mark '')" ]]; then
      [[ $slot == "$kept" ]] || ! is_listened_on "${slot_ports[slot]}" || continue
      ln -sT "$(mark '')" "/tmp/muster-slot-$slot" 2>/dev/null || [[ $slot == "$kept" ]] || continue
    fi
    echo "$slot" >"$journal.slot" && echo "slot $slot" && return
  done
  fail "$name has no room for another stack's forwarded ports, or head_node_manager_port is in use there." \
    "Destroy a stack (see /tmp/muster-slot-* there), change that port, or use mode: routed."
}

release_slot() {
  local link
  [[ $part_name == hub ]] || return 0
  rm -f "$journal.slot"
  for link in /tmp/muster-slot-*; do
    [[ $(readlink "$link") != "$(mark '')" ]] || rm -f "$link"
  done
}

# How a host on the hub's network reaches it. The hub under another name needs no tunnel.
describe_way_to_hub() {
  PATH=$PATH:/usr/sbin:/sbin
  require_tools ip
  [[ $(route_word src "$hub_address") ]] ||
    fail "$name has no route to the hub, $hub_address. Give it tunnel: true in auth.overrides, and the hub will dial it."
  describe_address "$(route_word src "$hub_address")"
}

open_empty_part() {
  open_part && : >"$part/whole"
}

# The address from which this host's connections reach the internet.
public_address() {
  local service
  for service in https://checkip.amazonaws.com https://api.ipify.org; do
    curl -4 -fsS --noproxy '*' --max-time 8 "$service" && return
  done
}

# The queue for a host's GPUs. A ticket is an empty folder in /tmp, whose name says it all:
#   muster-ticket,STACK_ID,NUMBER,STACK,COUNT,VENDOR,GPUS,SINCE
# GPUS are those that it could use, joined by +, or "granted-N" once it holds its own. Its controller or its keeper renews it, and it
# lapses after 30 s by this host's clock. plan/tickets.ts reads the names, and trusts none.

own_id() {
  local own=${folder##*/}
  echo "${own%%-*}"
}

# "USER NAME" for each ticket that has not lapsed, the host's time, and whose question this is.
list_tickets() {
  echo "clock $(date +%s)"
  echo "stack $(own_id)"
  [[ $OSTYPE != linux* ]] || live_tickets 'muster-ticket,*' 'ticket %u %f\n' | LC_ALL=C grep -a '^ticket [[:graph:]]* [[:alnum:],+._-]*$' | head -n 5000
  # Their controllers may come back, and are then to be ahead of those who have come since.
  (cd /tmp && printf 'issued %s\n' muster-ticket,*) | LC_ALL=C grep -a '^issued [[:alnum:],+._-]*$' | head -n 5000
  return 0
}

# live_tickets PATTERN FORMAT
live_tickets() {
  find /tmp/ -mindepth 1 -maxdepth 1 -type d -name "$1" ! -name $'*\n*' -newermt '-30 seconds' ! -newermt '+30 seconds' -printf "$2" 2>/dev/null
}

# put_ticket GPUS: in place of this stack's earlier one, which goes only once the new one is there. Sets ticket.
put_ticket() {
  local start other
  start=/tmp/muster-ticket,$(own_id) ticket=''
  for other in "$start,$number,$stack_name,$count,$vendor,$1",*; do [[ ! -O $other ]] || ticket=$other; done
  [[ $ticket ]] || { ticket=$start,$number,$stack_name,$count,$vendor,$1,$(($(date +%s) - waited)) && mkdir -m 755 "$ticket"; } || return
  touch -c "$ticket"
  for other in "$start",*; do [[ $other == "$ticket" || ! -O $other ]] || rmdir "$other"; done
}

renew_ticket() {
  touch -c "/tmp/muster-ticket,$(own_id)",* "$folder/replacing" 2>/dev/null || :
}

# Puts the ticket there, waits a little while the queue stays as it was seen, and probes.
stand_in_line() {
  local ticket patience_left=16
  # A run of the stack's that waits on this host is not to start now.
  [[ ! -d $folder ]] || : >"$folder/replacing"
  if [[ $resets || ! $(live_tickets "muster-ticket,$(own_id),*,granted-*" %f) ]]; then
    put_ticket "$could_use" || fail "Cannot write a ticket to /tmp on $HOSTNAME."
  fi
  renew_ticket
  while [[ $seen == "$(queue_state)" ]] && ((patience_left--)); do nap 0.5; done
  renew_ticket
  echo "seen $(queue_state)"
  aside probe
}

queue_state() {
  { held_gpus && live_tickets 'muster-ticket,*' '%f\n' | LC_ALL=C sort; } | cksum
}

# Holds the GPUs, as ranks do, for as long as the ticket is there. Status 3 says that another stack has one.
reserve() {
  local ticket dated last renewed_at key=reserved-$RANDOM run=/nowhere
  put_ticket "granted-${key#*-}" || fail "Cannot write a ticket to /tmp on $HOSTNAME."
  hold_gpus 2>/dev/null || { release_gpus; exit 3; }
  (
    trap '' HUP
    while dated=$(date -r "$ticket" +%s); do
      read_clock
      [[ $dated == "$last" ]] || last=$dated renewed_at=$uptime
      ((uptime - renewed_at <= 30)) || break
      renew_gpus
      sleep 0.5
    done
    release_gpus
    rmdir "$ticket"
  ) </dev/null &>/dev/null &
}

withdraw_ticket() {
  read_clock
  local each patience=$((uptime + 3))
  withdraw_bid
  rm -f "$folder/replacing"
  for each in "/tmp/muster-ticket,$(own_id)",*; do [[ ! -O $each ]] || rmdir "$each"; done
  for each in /tmp/muster-gpu,*,*,"$(own_id)",*,reserved-*; do
    while [[ -O $each ]] && before "$patience" && ! flock -ns 9 9<"$each"; do nap 0.1; done
    [[ ! -O $each ]] || rmdir "$each"
  done 2>/dev/null
  return 0
}

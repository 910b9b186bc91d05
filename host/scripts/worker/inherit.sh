# What the controller asks in order to fetch the whole sets, and to hand them on with the logs.

# "holder GENERATION TOKEN FAILURES", "unfinished SECONDS WHY" if it is, and the sets. Those in known come without a listing.
offer_sets() {
  [[ $folder == /* ]] || folder=$HOME/$folder
  each_run "$nonce" offer_if_holder
}

offer_if_holder() {
  local sets kept real place role container newest earlier current failures generation token since why is_offered='' sight judged proven_at now
  export LC_ALL=C
  use_sets "$1" || { [[ ! -e $1/sets/folder ]] || parts_of_format_2 "$1"; return; }
  [[ $role == holder ]] || return 0
  container=$(<"$run/container")
  # The keeper has been killed, as by a reboot.
  [[ -e $sets/outcome ]] || is_supervised "$run" || { read_order && close_sets killed; }
  read -r generation _ _ token _ <"$sets/about"
  now=$(time_for_saves) && now=${now%.*}
  for _ in 1 2 3; do
    read_order
    remove_copy "$sets/offer" && link_set "$newest" && { [[ ! $wants_earlier || $earlier == - ]] || link_set "$earlier"; } && is_offered=1 && break
  done 2>/dev/null
  echo "holder $generation $token $failures"
  [[ $is_offered ]] || echo "failed $name has no room to hand over its set"
  [[ ! -e $sets/why ]] || { read -r since why <"$sets/why"; echo "unfinished $((now > since ? now - since : 0)) ${why:-the disk of $name is full}"; }
  proven_at=$(saves_in "$sets/kept/$newest/memory" 6)
  [[ $proven_at == 0 ]] || echo unproven
  describe_set "$earlier"
  # While the ranks run, what may be half a save is kept from the controller, which would resume from it.
  { [[ ! -e $sets/outcome && ! -e $run/stop ]] && ((${proven_at%.*} > now)); } || describe_set "$newest"
}

# link_set LABEL: the keeper may replace a set while the controller copies it.
link_set() {
  local from=$sets/kept/$1 to=$sets/offer/$1
  [[ $1 != start && " ${known[*]} " != *" $1 "* ]] || return 0
  link_copy "$from/files" "$to/files" && make_like "$from/files" "$to/files" && cp "$from"/{listing,memory,save} "$to" &&
    [[ $(<"$sets/order") == *"$1"* ]] && return
  remove_copy "$to"
  return 1
}

describe_set() {
  local from=$sets/offer/$1
  [[ -d $from ]] || return 0
  printf '%s\n' "set $1 $(<"$from/save")" "memory $(base64 <"$from/memory" | tr -d '\n')" "folder $from/files"
  cat "$from/listing"
}

# What this host has of the run's last sets, so that they travel as differences.
expect_inheritance() {
  open_site
  remove_copy "$folder/inherited" && mkdir -p "$folder/inherited/checkpoint" || exit
  [[ ! $nonce ]] || each_run "$nonce" lend_set
}

lend_set() {
  local sets kept real place role newest earlier current failures
  use_sets "$1" && [[ $role == holder ]] && read_order || return 0
  [[ -e $folder/inherited/checkpoint/0 ]] || link_copy "$sets/kept/$newest/files" "$folder/inherited/checkpoint/0"
}

# Readies the workers for a start with a checkpoint, or after a recovery.
inherit() {
  local log
  open_site
  keeps_gpus=1 stop_runs || exit
  ((generation == 0)) || each_run "$nonce" clear_ranks
  each_worker inherit_for_worker || fail "The logs could not be put in place on $HOSTNAME. Is the disk full?"
  rm -rf "$folder/inherited/logs"
}

# The ranks are about to be numbered afresh. With logs_are_home set, the controller has all that they printed.
clear_ranks() {
  rm -f "$1"/rank-*.exit "$1"/{lost,attempt}
  [[ ! $logs_are_home ]] || rm -f "$1"/rank-*.log
  for log in "$1"/rank-*.log; do
    [[ ! -e $log ]] || { mkdir -p "$1/before-recovery-$generation" && mv -f "$log" "$1/before-recovery-$generation"; }
  done
}

inherit_for_worker() {
  local rank
  settle_data || return
  for log in "$folder"/inherited/logs/rank-*.log; do
    rank=${log##*-} && rank=${rank%.log}
    # The first worker keeps the logs of ranks that are no more.
    [[ -e $log ]] || continue
    (((rank >= first_rank && rank < first_rank + rank_count) || (position == 0 && rank >= ranks_in_run))) || continue
    cp "$log" "$run" && { [[ ! $container ]] || chmod a+rw "$run/${log##*/}"; } || return
  done
  ((generation == 0)) || echo "$generation" >"$run/generation"
}

# Keeps two stacks, of any users, off one GPU. A worker locks an empty folder in /tmp for each of its GPUs, and the
# folder's name says who it is. A lock ends with its holder, so neither a crash nor a reboot leaves one behind.

# "VENDOR NUMBER WHO" for each GPU that another stack holds.
held_gpus() {
  local lock vendor number id stack own=${folder##*/}
  for lock in /tmp/muster-gpu,*; do
    IFS=, read -r _ vendor number id stack _ <<<"$lock"
    [[ -d $lock && $id != "${own%%-*}" ]] || continue
    # One that cannot be opened is no lock of muster's.
    [[ -r $lock ]] || continue
    ! flock -ns 9 9<"$lock" || continue
    echo "$vendor $number stack $stack of user $(stat -c %U "$lock")"
  done 2>/dev/null
}

# "VENDOR NUMBER STACK_ID STACK USER SINCE WORKER" for each hold, this stack's too.
every_hold() {
  local lock vendor number id stack worker
  for lock in /tmp/muster-gpu,*; do
    IFS=, read -r _ vendor number id stack worker <<<"${lock//[[:space:]]/_}"
    [[ ! -d $lock || ! -r $lock ]] || flock -ns 9 9<"$lock" || echo "hold $vendor $number $id $stack $(stat -c '%U %Y' "$lock") $worker"
  done 2>/dev/null
}

hold_gpus() {
  local number holder lock descriptor own=${folder##*/}
  gpu_locks=()
  ((${#devices[@]} > 0)) || return 0
  {
    flock -w 30 8
    for number in "${devices[@]}"; do
      holder=$(held_gpus | grep -m 1 "^$vendor $number ")
      if [[ $holder && ! $share ]]; then
        echo "GPU $number has just been taken by ${holder#* * }. Run up again, or set run.share_devices." >&2
        : >"$run/taken"
        return 1
      fi
      lock=/tmp/muster-gpu,$vendor,$number,${own%%-*},$stack_name,$key
      mkdir -p "$lock" && touch "$lock" && chmod 755 "$lock" && exec {descriptor}<"$lock" && flock -w 30 "$descriptor" || return
      gpu_locks+=("$lock")
    done
    flock -u 8
  } 8</tmp
}

release_gpus() {
  ((${#gpu_locks[@]} == 0)) || rmdir "${gpu_locks[@]}"
}

# A cleaner of /tmp may remove a lock's folder.
renew_gpus() {
  local lock descriptor
  for lock in "${gpu_locks[@]}"; do
    [[ -d $lock ]] || { mkdir -m 755 "$lock" && exec {descriptor}<"$lock" && flock -n "$descriptor"; }
  done 2>/dev/null
}

# For ranks that have failed in a run that may be recovered. Their GPUs stay the run's until the controller frees them,
# or has not asked about the run for ten minutes beyond run.unreachable_timeout.
keep_gpus() (
  ((${#gpu_locks[@]} > 0)) && ! has_marked "gpus/$key/" || exit
  read_clock
  overwrite "$folder/gpus-kept" "$uptime" && key=kept-$key share=1 hold_gpus || exit
  settings+=$'\n'"$(declare -p gpu_locks); silence=$silence"
  script_of guard_gpus | start_owned "gpus/$key/" "${run_stdin[@]}" &
)

guard_gpus() {
  local asked_at
  while read -r asked_at <"$folder/gpus-kept" && before $((asked_at + silence + 600)); do
    renew_gpus
    nap 0.3
  done
  release_gpus
}

renew_kept_gpus() {
  [[ -e $folder/gpus-kept ]] || return 0
  read_clock
  overwrite "$folder/gpus-kept" "$uptime"
}

free_gpus() {
  [[ -e $folder/gpus-kept ]] || return 0
  stop_owned gpus/ 1
  rmdir /tmp/muster-gpu,*,*,"$(own_id)",*,kept-* 2>/dev/null
  rm -f "$folder/gpus-kept"
}

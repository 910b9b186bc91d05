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

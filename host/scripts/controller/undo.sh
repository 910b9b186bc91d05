# What a delete runs. It uses the host's own copy of the scripts, so it needs no checkout.
# shellcheck disable=SC2154 # work and settings come with the step; id and folder from site.

# undo SECONDS SCRIPT: a host that stays silent is not tried again in the same operation.
undo() {
  [[ -d $work ]] || mkdir -p "$work"
  [[ ! -e $work/silent.$id.$PPID ]] || return
  # shellcheck disable=SC2016 # The host expands these.
  within "$1" reach < <(printf '{ cd; folder=%q settings=%q; kit=$(<"$folder/kit.sh") && eval "$kit;$settings" && %s; } </dev/null' \
    "$folder" "$settings" "$2")
  case $? in 0) return ;; 124 | 255) : >"$work/silent.$id.$PPID" ;; esac
  return 1
}

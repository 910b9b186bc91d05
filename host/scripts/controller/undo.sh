# What a delete runs. It uses the host's own copy of the scripts, so it needs no checkout.
# shellcheck disable=SC2154 # work comes with the step; id and folder from site.

# undo SECONDS SCRIPT: a host that stays silent is not tried again in the same operation.
undo() {
  mkdir -p "$work"
  [[ ! -e $work/silent.$id.$PPID ]] || return
  within "$1" reach < <(printf '{ cd; folder=%q; . "%s/kit.sh" && %s; } </dev/null' "$folder" "\$folder" "$2")
  case $? in 0) return ;; 124 | 255) : >"$work/silent.$id.$PPID" ;; esac
  return 1
}

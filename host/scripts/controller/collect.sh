# Has muster copy results back for a delete. Deletes carry a copy of this, and may run where muster is not.
# shellcheck disable=SC2154,SC1091,SC2034 # The step sets work and collect_job; site sets id; the command reads settings. step.sh is written at run time.

# collect [SITE_ID]: from the job's sites, or from that one. Status 127 says that muster is not here.
collect() {
  local node=(none)
  [[ ! -e $work/step.sh ]] || . "$work/step.sh"
  if [[ ! -x ${node[0]} || ! -e ${node[${#node[@]} - 1]} ]]; then
    node=(node "$(node -p 'require.resolve("muster/step")' 2>/dev/null)") || return 127
  fi
  muster_operation=$PPID muster_only=$1 "${node[@]}" collect < <(printf %s "$collect_job") >&2
}

# with_verdicts COMMAND...: gives the host what this operation has copied from it so far.
with_verdicts() {
  local settings discards=$work/discards.$id.$PPID
  [[ ! -s $discards ]] || { cat "$discards" >&2 && rm "$discards"; }
  settings=$(printf 'verdicts=%q keep_rest=%q' "$(cat "$work/verdicts.$id.$PPID" 2>/dev/null)" "$keep_rest")
  "$@"
}

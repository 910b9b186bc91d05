# Copies files to and from a host. This machine as its own host needs no rsync.

# rsync_at PATH RSYNC_ARGUMENT...: among the arguments, host:. stands for that path on the host.
rsync_at() {
  local -x muster_route
  log_in || return
  muster_route=$(declare -p id folder here ssh node_program call_options sealed_bash muster_unseal && printf 'opening=%q far_path=%q' "$opening" "$1")
  (cd "$scripts" && within 86400 rsync --blocking-io --rsh "bash --norc -p rsync-shell.sh" "${@:2}")
}

# rsync_telling PHASE PATH RSYNC_ARGUMENT...: as rsync_at, and a step tells how far it has got. That takes rsync 3.1.
rsync_telling() {
  { [[ $muster_doing ]] && rsync --info=progress2 --version >/dev/null 2>&1; } || { rsync_at "${@:2}"; return; }
  rsync_at "$2" --info=progress2 --no-inc-recursive "${@:3}" | take_percent "$1"
  return "${PIPESTATUS[0]}"
}

# send_tree TREE: the manifest stays behind. It follows once the copy is whole and built.
# Once the host has been compared with this machine's snapshot by content, sizes and dates are enough.
send_tree() {
  local by_content=''
  phase "copying the source"
  if is_here; then
    (cd && mkdir -p "$folder" && rm -rf "$folder/source" && ln -s "$1" "$folder/source")
  else
    [[ -e $work/synced.$id ]] || by_content=c settings+=$'\nis_resent=1'
    rsync_telling "copying the source" "$folder/source/" "-rlpt$by_content" --delete --exclude /.fdl-run.yml -- "$1/" host:. &&
      : >"$work/synced.$id"
  fi >&2 || { echo "The source could not be copied to $name." >&2 && return 1; }
}

# send_folder SOURCE DESTINATION: for a folder that the host only reads.
send_folder() {
  if is_here; then (cd && rm -rf "$2" && ln -s "$1" "$2"); else rsync_at "$2/" -rlptc --delete -- "$1/" host:.; fi
}

# send_mount SOURCE DESTINATION RSYNC_OPTION...: up has made sure of rsync wherever cp would not do.
send_mount() {
  local to=${2/#\~/$HOME}
  ! command -v rsync >/dev/null || { rsync_telling "copying files" "$2" -az "${@:3}" -- "$1" host:.; return; }
  [[ $to == /* ]] || to=$HOME/$to
  if [[ -d $1 || $to == */ ]]; then mkdir -p "$to"; else mkdir -p "${to%/*}/"; fi || return
  [[ $1 -ef $to ]] || cp -fpPR "${1/%\///.}" "$to"
}

# fetch_files FOLDER LIST INTO: the host's files that the list names. What a broken copy left in INTO is built upon.
fetch_files() {
  # A newer rsync would check each name against all the others.
  RSYNC_OLD_ARGS=1 rsync_at "$1/" --files-from="$2" --from0 --inplace --ignore-times -pt --chmod=u+rwX --force -- host:. "$3/"
}

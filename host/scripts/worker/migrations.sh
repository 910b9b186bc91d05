# Reads what earlier formats have left on a host as this release would have written it. 

cwd_of_format_1() {
  grep -s '^cwd: ' "$1/tree/.fdl-run.yml" | cut -d'"' -f2
}

# It recorded only when the build ended.
baseline_of_format_1() (
  cd "$1" && find ./tree ! -cnewer built -printf '%y %s %T@ %C@ %p\0%l\0'
)

# For a run that format 2 has started, in which each worker has a folder of its own. run/checkpoints/migrations/parts.ts reads it.
parts_of_format_2() {
  local sets=$1/sets kept container run=$1
  IFS= read -r kept <"$sets/folder" && container=$(<"$1/container") && [[ -e $sets/about ]] || return 0
  share_checkpoint
  printf '%s\n' "part $(<"$sets/about")" "folder $kept"
  if is_supervised "$1"; then on_node "kept=$(printf %q "$kept"); open_files"; else cat "$sets/open"; fi | grep -av 'tfevents\|\.log$' | tagged open
  listing_of "$kept"
  cat "$sets/base" "$sets/seen" | sed 's/^/had /'
}

# The worker's part of the last whole set.
safe_of_format_2() {
  listing_of "$sets/copy-$(<"$sets/whole")/files"
}

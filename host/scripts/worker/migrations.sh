# Reads what format 1 has left on a host as this release would have written it. Each takes a run's folder.

cwd_of_format_1() {
  grep -s '^cwd: ' "$1/tree/.fdl-run.yml" | cut -d'"' -f2
}

# It recorded only when the build ended.
baseline_of_format_1() (
  cd "$1" && find ./tree ! -cnewer built -printf '%y %s %T@ %C@ %p\0%l\0'
)

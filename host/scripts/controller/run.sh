# The Run's delete: stops the ranks everywhere. A host that it misses is stopped by the next launch or by its claim.
# shellcheck disable=SC2154 # The step sets sites.

remove() {
  for each in "${sites[@]}"; do
    (eval "$each" && undo 90 stop_runs) &
  done
  wait
}

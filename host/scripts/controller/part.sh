# The delete of the hub or of a tunnel, at each end. It never fails; a host's claim removes whatever it misses.
# shellcheck disable=SC2154 # The step sets sites.

remove() {
  for each in "${sites[@]}"; do
    (eval "$each" && undo 60 remove_part) || :
  done
}

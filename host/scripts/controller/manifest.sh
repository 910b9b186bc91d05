# The Manifest's delete.
# shellcheck disable=SC2154 # The step sets work.

# shellcheck disable=SC1091,SC2034 # kit.sh is written at run time, and reads folder.
remove() {
  [[ ! -e $work/kit.sh ]] || (cd && folder=$work && . "$work/kit.sh" && withdraw) || :
}

# The listener's delete.
# shellcheck disable=SC2154,SC1091,SC2034 # The step sets work; kit.sh is written at run time, and reads folder.

remove() {
  [[ ! -e $work/kit.sh ]] || (folder=$work && . "$work/kit.sh" && stop_owned listener/ 2) || :
  rm -f "$work/listener.json"
}

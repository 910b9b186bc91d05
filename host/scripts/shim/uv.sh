# Stands for uv in a run's environment. A `uv run` that asks for nothing beyond what was built takes that as it is, since uv
# would install the project again from each run's tree. Any other brings the environment up to date, as in the folder.
# shellcheck disable=SC2154 # uv and built_with come ahead of this.

needs_sync() {
  while shift && (($# > 0)); do
    case $1 in
      --extra | --no-extra | --group | --no-group | --only-group | --package | --python | -p) [[ $built_with == *" $1 $2 "* ]] && shift || return 0 ;;
      --*extra=* | --*group=* | --package=* | --python=* | --all-* | --*-dev | --no-default-groups) [[ $built_with == *" ${1/=/ } "* ]] || return 0 ;;
      --project* | --directory* | --upgrade* | -U | -P | --reinstall*) return 0 ;;
      -m | --module | --) break ;;
      --*=*) ;;
      -w | --with | --with-*[es] | --env-file) shift ;;
      # What follows another option is its value, unless it can be run.
      -*) [[ $2 == -* || -f $2 || $(command -v -- "$2") ]] || shift ;;
      *) break ;;
    esac
  done
  return 1
}

[[ $1 != run ]] || needs_sync "$@" || set -- run --no-sync "${@:2}"
exec "$uv" "$@"

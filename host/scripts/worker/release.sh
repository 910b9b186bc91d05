# Undoes all that the stack did on a host.
# shellcheck disable=SC2154 # The caller sets folder.

# The stack's folders on this host, one a line. A worker with a path of its own adds one.
bases() {
  cat "$folder/bases" 2>/dev/null
  echo "$folder"
}

# Removes ROOT/.muster/STACK/HOST/ID, then the three folders above it if they are empty.
remove_base() {
  [[ $1 == *.muster/*/*/"${folder##*/}" ]] || return 0
  local root=${1%.muster/*}
  [[ $(readlink "${root}tree") != "${1#"$root"}/tree" ]] || rm -f "${root}tree"
  rm -rf -- "$1" 2>/dev/null || { chmod -R u+rwX -- "$1" 2>/dev/null; rm -rf -- "$1"; } || return
  rmdir -- "${1%/*}" "${1%/*/*}" "${1%/*/*/*}" 2>/dev/null || :
}

release() {
  local base
  stop_owned '' || return
  while IFS= read -r base; do
    remove_base "$base" || return
  done < <(bases)
}

#!/usr/bin/env bash
# bare-path.sh FOLDER [PROGRAM...]: fills the folder with links to what every Linux and Mac has, Node, npm and these.
set -euo pipefail

basic=(
  node npm bash sh env awk base64 basename cat chmod cksum cp cut date dd df dirname du find grep gzip head hostname id ln ls
  mkdir mkfifo mktemp mv od printenv printf readlink rm rmdir sed sleep sort sync tail tar tee touch tr uname wc xargs
)
[[ $OSTYPE == linux* ]] && basic+=(setsid flock sha256sum timeout true) || basic+=(perl ps shasum true)
mkdir -p "$1"
for name in "${basic[@]}" "${@:2}"; do
  if found=$(type -P "$name"); then ln -sf "$found" "$1/$name"; fi
done

# The stack's folder on a host. docs/internals.md shows what is in it.

# perform VERB: in a subshell of the shell that the controller keeps open here.
# shellcheck disable=SC2016 # That shell expands it.
perform() {
  verb_pid=${BASHPID:-$(exec sh -c 'echo $PPID')}
  eval "$settings"
  cd && "$1"
}

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# A path from the file, where one that is not absolute starts at the home folder.
absolute() {
  case $1 in
    /*) printf %s "$1" ;;
    \~ | \~/*) printf %s "$HOME${1#\~}" ;;
    *) printf %s "$HOME/$1" ;;
  esac
}

# holds FILE TEXT: starts no process, which counts where it is asked of hundreds of hosts.
holds() {
  local line
  IFS= read -r line 2>/dev/null <"$1"
  [[ $line == "$2" ]]
}

# read_file VARIABLE FILE: as $(cat FILE), with no process. It is false where there is no such file.
read_file() {
  local text=''
  printf -v "$1" %s ''
  [[ -r $2 ]] || return
  IFS= read -r -d '' text <"$2"
  printf -v "$1" %s "${text%$'\n'}"
}

# put FILE: writes stdin so that a reader sees all of it or none.
put() {
  cat >"$1.$$.tmp" && mv -f "$1.$$.tmp" "$1"
}

# overwrite FILE TEXT: in place and at one length, which takes no free space once the file is there.
overwrite() {
  printf '%-47s\n' "$2" 1<>"$1"
}

# says FILE TEXT: as holds, for what overwrite has written.
says() {
  local line
  read -r line 2>/dev/null <"$1"
  [[ $line == "$2" ]]
}

make_base() {
  # Another stack's release may remove an empty parent between the two steps of mkdir.
  { mkdir -p "$1" || mkdir -p "$1"; } 2>/dev/null && chmod 700 "$1" && return
  fail "Cannot create $1 on $HOSTNAME. Set path to a folder that $(id -un) may write to."
}

# Every step that changes the host starts here. The copy of the scripts is for deletes to use, however much later.
open_site() {
  [[ $folder == /* ]] || folder=$HOME/$folder
  holds "$folder/kit.sh" "muster_version=$muster_version" && return
  make_base "$folder"
  printf '%s\n' "$kit" | put "$folder/kit.sh" || fail "Cannot write to $folder on $HOSTNAME. Is the disk full?"
}

# add_base FOLDER: records a further folder of ours before it is made.
add_base() {
  [[ $1 != "$folder" ]] || return 0
  grep -qsxF -- "$1" "$folder/bases" || printf '%s\n' "$1" >>"$folder/bases" || exit
  make_base "$1"
}

claim() {
  local tool tools=(find grep setsid)
  [[ $OSTYPE == linux* ]] || tools=(find grep perl)
  # The controller as its own host has been checked for what it needs.
  [[ $MUSTER_PATH && ! $joins ]] || tools=(rsync "${tools[@]}")
  for tool in "${tools[@]}"; do
    command -v "$tool" >/dev/null || fail "$tool is not installed on $HOSTNAME."
  done
  [[ ! $sudo_for ]] || require_sudo "$sudo_for"
  open_site
  set_rule || exit
  [[ ! $silence ]] || overwrite "$folder/silence" "$silence" || exit
  [[ ! $stop_seconds$stall_seconds$recovers && ! -e $folder/timeouts ]] ||
    overwrite "$folder/timeouts" "${stop_seconds:-10} ${stall_seconds:-0} ${recovers:-0}" || exit
  [[ ! $hold_seconds ]] || open_jobs || exit
  echo "$HOSTNAME" >"$folder/claimed" && remove_strays
}

# The read-only look that the program takes before it declares anything.
look() {
  # One name may lead to several login nodes.
  { is_login_node || holds "$folder/claimed" "$HOSTNAME"; } && echo claimed
  holds "$folder/kit.sh" "muster_version=$muster_version" || echo outdated
  report_nodes
  (report_parts)
  report
}

# Takes back whatever this stack has published from here.
withdraw() {
  local base
  find_bases
  for base in "${all_bases[@]}"; do
    # The manifest goes first.
    rm -rf "$base/tree/.fdl-run.yml" "$base/tree" "$base"/staging-* || return
  done
}

# The last tree is put aside, for the new one to take its links over.
begin_publish() {
  open_site
  rm -rf "$base/tree/.fdl-run.yml" "$base/last-tree" || return
  [[ ! -d $base/tree ]] || mv "$base/tree" "$base/last-tree" || return
  withdraw && add_base "$base"
}

# The source needs room twice: as it was sent, and as a run's copy. Says what is free and what is needed, in KiB, unless that fits.
check_room() {
  local free there
  open_site
  read -r _ _ _ free _ < <(df -Pk "$folder" | tail -n 1)
  [[ $free =~ ^[0-9]+$ ]] && ((free < bytes / 512)) || return 0
  read -r there _ < <(du -sk "$folder/source" 2>/dev/null)
  ((free >= 2 * (bytes / 1024 - there))) || echo "lacks $free $((2 * (bytes / 1024 - there)))"
}

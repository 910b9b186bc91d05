# Ray unpacks a job's working folder on each node, among its temporary files, and tasks may write there. sitecustomize.py notes
# each such folder in the shim's tasks/, and gives the files that came with it one old time, by which the rest is known.
# shellcheck disable=SC2030,SC2031 # What the subshell sets is meant for what it calls.

# Once the node's Ray has stopped, moves what its tasks wrote to the output folder, which comes home. The container may have ended.
keep_task_files() (
  local container node=$folder/nodes/$key shim notes note package to
  grep -qs '^raylet ' "$node/ray" && read -r container 2>/dev/null <"$node/container" || return 0
  use_node
  notes=$shim/tasks
  [[ ! $container ]] || { rm -rf "$node/copies" && copy_out "$notes" "$node/copies" && notes=$node/copies/tasks; } || lose_task_files
  for note in "$notes"/*.folder; do
    [[ -s $note ]] || continue
    package=$(<"$note") to=${note##*/session_}
    [[ ! $container ]] || { copy_out "$package" "$note.copy" && package=$note.copy/${package##*/}; } || lose_task_files
    [[ ! -d $package ]] || move_written "$package" "$folder/output/ray-tasks/$key/${to%.folder}" || lose_task_files
  done
  rm -rf "$node/copies"
)

# For a host whose nodes have had no delete of their own, or one that failed.
keep_every_task_file() {
  local each key
  for each in "$folder"/nodes/*; do
    key=${each##*/} && keep_task_files || return
  done
}

lose_task_files() {
  fail "What Ray's tasks wrote on $name could not be moved to $folder/output. Is the disk full, or tar missing?"
}

# copy_out FOLDER INTO: from the container, if that has it. By way of tar, since a client under sudo would leave root's files.
copy_out() {
  mkdir -p "$2" && command -v tar >/dev/null || return
  docker_cli cp "$container:$1" - 2>/dev/null | tar -xf - -C "$2" 2>/dev/null || [[ ! -e $2/${1##*/} ]]
}

# move_written FROM TO
move_written() {
  local file
  while IFS= read -r -d '' file; do
    mkdir -p "$2/${file%/*}" && mv -f "$1/$file" "$2/$file" || return
  done < <(cd "$1" && find . -name __pycache__ -prune -o ! -type d \( ! -newermt '2001-09-01' -o -newermt '2001-09-20' \) -print0)
}

# Ray unpacks a job's working folder on each node, among its temporary files, and tasks may write there. sitecustomize.py notes
# each such folder in the shim's tasks/, and gives the files that came with it one old time, by which the rest is known.

# Once the node's Ray has stopped, moves what its tasks wrote to the output folder, which comes home. The container may have ended.
keep_task_files() (
  local container node shim notes note package to
  read -r container 2>/dev/null <"$folder/nodes/$key/container" || return 0
  use_node
  notes=$shim/tasks
  if [[ $container ]]; then
    notes=$node/tasks
    rm -rf "$notes"
    docker_cli cp "$container:$shim/tasks" "$notes" &>/dev/null || return 0
  fi
  for note in "$notes"/*.folder; do
    [[ -s $note ]] || continue
    package=$(<"$note") to=${note##*/session_}
    to=$folder/output/ray-tasks/$key/${to%.folder}
    if [[ $container ]]; then
      docker_cli cp "$container:$package" "$note.copy" >/dev/null || continue
      package=$note.copy
    fi
    [[ ! -d $package ]] || move_written "$package" "$to" || fail "What Ray's tasks wrote in $(<"$note") on $name could not be moved to $to. Is the disk full?"
  done
  rm -rf "$node/tasks"
)

# move_written FROM TO
move_written() {
  local file
  while IFS= read -r -d '' file; do
    mkdir -p "$2/${file%/*}" && mv -f "$1/$file" "$2/$file" || return
  done < <(cd "$1" && find . -name __pycache__ -prune -o ! -type d \( ! -newermt '2001-09-01' -o -newermt '2001-09-20' \) -print0)
}

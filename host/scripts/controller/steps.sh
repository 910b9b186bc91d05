# What each Command runs. It hands its step to one process of muster's, which serves all the steps of the operation.

# site ID FOLDER HERE SSH_ARGUMENT...: names a host of the step.
site() {
  local word
  fields+=(site "$1" folder "$2" here "$3")
  for word in "${@:4}"; do fields+=(ssh "$word"); done
  ((${#own_site[@]} > 0)) || own_site=("$@")
}

# step apply|remove CREATE DELETE: what each Command's script ends with.
step() {
  local verb=$2 variable values value kind
  [[ $1 == apply ]] || verb=$3
  [[ $verb != : ]] || return 0
  for value in "${sites[@]}"; do eval "$value"; done
  for variable in verb name names settings results nonce rented key has_init mounts mount_options \
    ssh_seconds setup_seconds stages muster_site muster_record; do
    values="${variable}[@]"
    for value in "${!values}"; do fields+=("$variable" "$value"); done
  done
  # shellcheck disable=SC1091 # It is written at run time.
  reach_server || { . "$work/alone.sh" && without_muster "$1" "$verb"; exit; }
  printf '%s\0' work "$work" plugin $PPID "${fields[@]}" muster-ends '' >&3
  while IFS= read -r -n 1 -u 3 kind && IFS= read -r -d '' -u 3 value; do
    case $kind in
      1) printf '%s\n' "$value" ;;
      2) printf '%s\n' "$value" >&2 ;;
      *) exit "$value" ;;
    esac
  done
  echo "The process that ran this step has ended."
  exit 1
} </dev/null

# Opens descriptor 3. Unless the muster command has started the server, the first step does, and the others wait for it.
# The file has the pid of whoever is at that, and then the address.
reach_server() {
  local file=${muster_steps:-$work/steps.$PPID} address node
  while :; do
    address=''
    read -r address 2>/dev/null <"$file"
    if [[ $address == *\ * ]]; then
      ! greet_server "$address" || return 0
    elif [[ $address ]] && kill -0 "$address" 2>/dev/null; then
      nap 0.02
      continue
    fi
    [[ ! $address ]] || rm -f "$file"
    set -C
    # On a full disk the file stays empty, and each step has a server of its own.
    { echo $$ >"$file"; } 2>/dev/null || { nap 0.02 && [[ ! -s $file ]]; } && break
  done
  set +C
  find_muster && read -r address < <(eval "$muster_unseal"; exec "${node[@]}" serve $PPID 2>/dev/null) &&
    greet_server "$address" && { echo "$address" 1<>"$file" || :; } 2>/dev/null && return
  rm -f "$file"
  return 1
}

# greet_server "PORT OURS THEIRS": any user may dial that port, or take it once the server has gone. So each side shows a password.
greet_server() {
  local said
  # shellcheck disable=SC2086 # Plain words.
  set -- $1
  { exec 3<>"/dev/tcp/127.0.0.1/$1"; } 2>/dev/null && printf %s "$2" >&3 && read -r -t 600 -u 3 said && [[ $said == "$3" ]]
}

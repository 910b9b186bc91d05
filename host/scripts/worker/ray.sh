# Ray on a node. Hooks are never edited. Their `ray` calls pass through a shim, which completes `ray start`, marks
# what it starts as this node's, and has `ray stop` end only that.

install_shim() {
  local mode=${auth_mode:-${asks_token:+token}}
  use_node
  [[ -O $shim ]] || (umask 077 && mkdir -p "$shim" && [[ -O $shim ]]) || fail "Cannot create $shim on $name."
  [[ ! -e $shim/started ]] || rm "$shim/started"
  [[ -d $shim/tasks ]] || mkdir "$shim/tasks"
  printf '%s' "$python_sitecustomize" >"$shim/sitecustomize.py"
  printf '%s' "$python_sitecustomize" >"$shim/tasks/sitecustomize.py"
  {
    printf 'muster_script=shim\n%s\n' "$kit"
    printf 'folder=%q key=%q resources=%q tunnel_address=%q\n' "$folder" "$key" "$resources" "$tunnel_address"
    ((${#ray_flags[@]} == 0)) || declare -p ray_flags
    echo 'ray_shim "$@"'
  } >"$shim/ray.sh"
  [[ $ray_token$mode ]] || { [[ ! -e $shim/login.sh ]] || rm -f "$shim/login.sh" "$shim/token"; return; }
  printf %s "$ray_token" >"$shim/token"
  # shellcheck disable=SC2016 # The user's shell expands these.
  {
    [[ ! $mode ]] || echo "export RAY_AUTH_MODE=$mode"
    [[ ! $ray_token ]] || printf '[[ ${RAY_AUTH_TOKEN-}${RAY_AUTH_TOKEN_PATH-} ]] || export RAY_AUTH_TOKEN_PATH=%q\n' "$shim/token"
  } >"$shim/login.sh"
}

# Bash that lets what follows it into the stack's Ray.
ray_login_line() {
  printf '[[ ! -r %q ]] || . %q\n' "$shim/login.sh" "$shim/login.sh"
}

# The same, with its address on a node that has joined it.
ray_client_lines() {
  local tag gcs node shim
  use_node
  while read -r tag gcs; do
    [[ $tag != gcs ]] || printf 'export RAY_ADDRESS=%q\n' "$gcs"
  done 2>/dev/null <"$node/ray"
  ray_login_line
}

# ray_shim PROGRAM... -- ARGUMENT...
ray_shim() {
  local ray=("${muster_unsealed[@]}") word
  while [[ $1 != -- ]]; do ray+=("$1") && shift; done
  shift
  PYTHONPATH=:$PYTHONPATH: && PYTHONPATH=${PYTHONPATH//":$MUSTER_SHIM:"/:} && PYTHONPATH=${PYTHONPATH#:} && PYTHONPATH=${PYTHONPATH%:}
  [[ $PYTHONPATH ]] || unset PYTHONPATH
  for word in "$@"; do
    case $word in
      stop) stop_ray 10; return ;;
      start) start_ray "$@"; return ;;
      -* | debug | info | warning | error | critical) ;;
      *) break ;;
    esac
  done
  exec "${ray[@]}" "$@"
}

start_ray() {
  local arguments=() head='' address='' port=6379 theirs=''
  : >"$MUSTER_SHIM/started"
  while (($# > 0)); do
    case $1 in --address | --port | --resources | --autoscaling-config) set -- "$1=$2" "${@:3}" ;; esac
    [[ $1 != --address=* || ! $tunnel_address ]] || set -- "--address=$tunnel_address" "${@:2}"
    case $1 in
      --head) head=1 ;;
      --address=*) address=${1#*=} ;;
      --port=*) port=${1#*=} ;;
      --resources=*) theirs=${1#*=} ;;
    esac
    # Only `ray up` writes the autoscaler's file, and a hook that blocked would never finish.
    case $1 in --resources=* | --autoscaling-config=* | --block) ;; *) arguments+=("$1") ;; esac
    shift
  done
  # Of two equal keys in JSON the last counts, so the type's resources win over the command's own.
  [[ $theirs != *:* || $resources != *:* ]] || resources="${theirs%\}*},${resources#\{}"
  [[ $resources == *:* ]] || resources=$theirs
  [[ ! $resources ]] || arguments+=("--resources=$resources")

  if [[ $head ]]; then
    ! is_listened_on "$port" || fail "Port $port is in use on $HOSTNAME, perhaps by another Ray. Give this head another --port, and its workers too."
    step_aside --dashboard-port 8265
    step_aside --ray-client-server-port 10001
  elif [[ $address =~ ^([^:]+):([0-9]+)$ ]]; then
    # Ray itself would go on trying for many minutes.
    await_port "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" ||
      fail "Nothing answers at $address from $HOSTNAME. Check the head's name and port, and any firewall between the two."
  fi
  step_aside --dashboard-agent-listen-port 52365
  (PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$MUSTER_SHIM/tasks start_owned "node/$key/ray" "${ray[@]}" "${arguments[@]}" "${ray_flags[@]}")
}

# step_aside FLAG DEFAULT: takes a free port where the command gives none and another Ray has the default.
step_aside() {
  [[ " ${arguments[*]}" == *" $1"* ]] || ! is_listened_on "$2" || arguments+=("$1=$(free_port)")
}

is_listened_on() {
  grep -qsi "^ *[0-9]*: [0-9a-f]*:$(printf %04x "$1" 2>/dev/null) [0-9a-f:]* 0A " /proc/net/tcp /proc/net/tcp6
}

# await_port HOST PORT [SECONDS]
await_port() {
  read_clock
  local patience=$((uptime + ${3-15}))
  until within 5 dial "$1" "$2" 2>/dev/null; do
    before "$patience" && sleep 1 || return
  done
}

dial() {
  : <>"/dev/tcp/$1/$2"
}

# Prints what the node's Ray is, from the command lines of the processes that the node started.
describe_ray() {
  local pid found born=()
  find_owned "node/$key/"
  for pid in $found; do describe_process "$pid" || :; done
}

# Where a Ray is due and not there yet, waits for it: a hook may have put `ray start` in the background.
await_ray() {
  read_clock
  local began=$uptime said
  use_node
  [[ ! -e $shim/started ]] || expects_ray=1
  while said=$(describe_ray) && [[ $expects_ray && $said != *gcs\ * ]]; do
    read_clock
    ((uptime - began < 10)) || { ((uptime - began < 120)) && has_marked "node/$key/ray"; } || return
    sleep 0.5
  done
  echo "$said"
}

describe_process() {
  local word words=()
  while IFS= read -r -d '' word; do words+=("$word"); done 2>/dev/null <"/proc/$1/cmdline"
  [[ $OSTYPE == linux* ]] || read -ra words < <(ps -ww -o command= -p "$1")
  case ${words[0]} in */raylet | */gcs_server) echo "vital $(identity_of "$1")" ;; *) return ;; esac
  [[ ${words[0]} == */raylet ]] || { echo "store $1" && return; }
  echo "raylet $1"
  for word in "${words[@]}"; do
    case $word in
      --node_id=*) echo "id ${word#*=}" ;;
      --gcs-address=*) echo "gcs ${word#*=}" ;;
      --temp_dir=*) echo "temp ${word#*=}" ;;
      --python_worker_command=*) word=${word#*=} && echo "python ${word%% *}" ;;
    esac
  done
}

# The flags with which the node's dashboard was started.
describe_dashboard() {
  local pid words found born=()
  use_node
  [[ ! -s $shim/token ]] || echo "token $(<"$shim/token")"
  find_owned "node/$key/"
  for pid in $found; do
    words=$(tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" || ps -ww -o command= -p "$pid")
    [[ $words != */dashboard/dashboard.py\ * ]] || echo "dashboard $words"
  done
}

find_dashboard() {
  on_node describe_dashboard
}

# stop_ray GRACE: also removes Ray's note of this cluster's address, which a later ray.init() would try to join.
stop_ray() {
  local tag value gcs='' temp='' store=''
  while read -r tag value; do
    case $tag in gcs) gcs=$value ;; temp) temp=$value ;; store) store+=" $value" ;; esac
  done < <(describe_ray)
  ! grep -qsxF "$gcs" "$temp/ray_current_cluster" || rm -f "$temp/ray_current_cluster"
  # The others take leave of the GCS as they end, and would wait for one that had gone.
  [[ ! $store ]] || spared=$store stop_owned "node/$key/ray" "$1"
  stop_owned "node/$key/ray" "$1"
}

# Asks the head's Ray who has joined, with the Python and the environment that the head's raylet has. No hook runs.
list_nodes() {
  use_node
  on_node ask_ray
}

ask_ray() {
  printf %s "$python_list_nodes" | as_raylet - "$gcs" "$count" "${ids[@]}"
}

# A head must turn away one who has no token. It does not if its Ray is too old, or has not heard of the token, as under sudo.
# Ray admits no worker of another version or without the head's token, so the head vouches for all.
check_token() {
  local tag value raylet python gcs store version
  [[ ${auth_mode:-${asks_token:+token}} == token ]] || return 0
  while read -r tag value; do
    case $tag in raylet | python | gcs | store) printf -v "$tag" %s "$value" ;; esac
  done <"$node/ray"
  [[ $store && $python ]] || return 0
  version=$(on_node "$(printf 'raylet=%q python=%q gcs=%q' "$raylet" "$python" "$gcs") ask_as_stranger" 2>/dev/null | grep '^admitted ') || return 0
  printf '%s\n' "On $name, Ray ${version#* } would run code for anyone who reaches its port, so it was stopped. It takes the stack's token from 2.52 on, unless RAY_AUTH_MODE is changed or dropped, as by sudo." \
    "  fix: use such a Ray and leave that variable alone, or set auth_mode: disabled on a network that you trust" >&2
  return 1
}

ask_as_stranger() {
  printf %s "$python_ask_as_stranger" | stranger=1 as_raylet - "$gcs"
}

# as_raylet ARGUMENT...: runs the raylet's Python in the raylet's environment.
as_raylet() {
  local pair
  # A Mac does not show that environment.
  [[ $OSTYPE == linux* ]] || eval "$(ray_login_line)"
  [[ $OSTYPE != linux* ]] || while IFS= read -r -d '' pair; do
    [[ $pair == MUSTER_OWNER=* ]] || export "MUSTER_HIDDEN_$pair" 2>/dev/null
  done <"/proc/$raylet/environ"
  [[ ! $stranger ]] || export MUSTER_HIDDEN_RAY_AUTH_MODE=disabled
  within 120 start_owned "node/$key/ask" "${muster_unsealed[@]}" "$python" "$@"
}

# Reports a host's devices and network as they are. plan/layout.ts judges the report.

tagged() {
  local line left=300
  while ((left--)) && { IFS= read -r line || [[ $line ]]; }; do printf '%s %s\n' "$1" "${line:0:300}"; done
}

probe() {
  local path number
  open_site
  echo "machine $HOSTNAME $(boot_id)"
  echo "cpus $(env -u OMP_NUM_THREADS nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"
  for path in "${data_paths[@]}"; do
    [[ -r $(absolute "$path") ]] || echo "unreadable $path"
  done
  for number in "${!disks[@]}"; do describe_disk "$number" "${disks[number]}"; done
  for number in "${preferred[@]}"; do echo "preferred $number"; done
  probe_network
  [[ ! $gpus ]] || probe_gpus
}

probe_network() {
  local PATH=$PATH:/usr/sbin:/sbin dialled
  read -r _ _ dialled _ <<<"$SSH_CONNECTION"
  echo "dialled $dialled"
  if [[ ! -e /proc/net/route ]]; then
    echo "loopback lo0"
  elif ip -V &>/dev/null; then
    ip -o -4 address show up | tr -s ' ' | cut -d' ' -f1-4 | tagged address
    ip -o -4 route show table all | grep -E '^([0-9]|default)' | tagged route
  else
    tagged proc-route </proc/net/route
    grep -B1 '/32 host' /proc/net/fib_trie | grep -oE '([0-9]+\.){3}[0-9]+' | tagged proc-address
  fi
}

# A hung driver can make nvidia-smi unkillable, so it writes to files and nothing waits on it.
probe_gpus() {
  local out=$folder/probe
  rm -rf "$out" && mkdir "$out" || exit
  probe_amd
  held_gpus | tagged "$([[ $share ]] && echo shared || echo held)"
  every_hold
  list_tickets
  [[ ! $share ]] || echo shares
  [[ ! $is_ahead ]] || echo ahead
  [[ ! $will_wait ]] || echo will-wait
  within "$patience" login_shell probe/ ask_driver </dev/null &>"$out/log"
  if [[ $? == 124 ]]; then
    echo "nvidia-exit timeout $patience"
  else
    [[ -e $out/report ]] || fail "The login shell on $HOSTNAME did not run the probe. Does a login file run exit or exec?"
    each_worker probe_worker
    cat "$out/masks" "$out/report"
    tagged nvidia <"$out/stdout"
    tagged nvidia-error <"$out/stderr"
    tagged nvidia-use <"$out/use"
    grep -s ', Enabled$' "$out/mig" | tagged nvidia-mig
    tagged nvidia-program <"$out/programs"
    name_runners <"$out/programs"
  fi
  stop_owned probe/ 0 || :
}

# In the order in which ROCm numbers them.
probe_amd() {
  local nodes=/sys/class/kfd/kfd/topology/nodes number count=0
  for ((number = 0; number < 256; number++)); do
    [[ -e $nodes/$number ]] || continue
    grep -qsx 'vendor_id 4098' "$nodes/$number/properties" || continue
    echo "amd-gpu $(grep -E '^(unique_id|gfx_target_version) ' "$nodes/$number/properties" | tr ' \n' '= ')"
    describe_amd "$count" "$(grep '^drm_render_minor ' "$nodes/$number/properties")"
    count=$((count + 1))
  done
  echo "amd $count"
}

# describe_amd NUMBER "drm_render_minor N"
describe_amd() {
  local device=/sys/class/drm/renderD${2##* }/device total='' used='' busy='' model=''
  { read -r total <"$device/mem_info_vram_total"; read -r used <"$device/mem_info_vram_used"; } 2>/dev/null
  { read -r busy <"$device/gpu_busy_percent"; read -r model <"$device/product_name"; } 2>/dev/null
  echo "amd-card $1,$total,$model"
  echo "amd-use $1,$used,$busy"
}

name_runners() {
  local pid user
  while IFS=', ' read -r _ pid _; do
    [[ $pid =~ ^[0-9]+$ ]] && user=$(stat -c %U "/proc/$pid" 2>/dev/null) && echo "runner $pid $user"
  done
  return 0
}

# Its env commands or its container may set a mask, or bring the driver's tools. If they fail, its build will say so.
probe_worker() {
  local ask=''
  [[ $container${activate[*]} || ! $MUSTER_PATH ]] || return 0
  [[ $container ]] || ! holds "$out/report" 'nvidia-exit absent' || ask='; ask_nvidia'
  within $((patience + 60)) in_worker probe/ "print_masks \$key$ask" 2>&1 </dev/null | grep -a "^mask $key "
  return 0
}

ask_driver() {
  print_masks - >"$folder/probe/masks" && ask_nvidia
}

# print_masks WORKER: a line with no variable says that it has been asked.
print_masks() {
  local variable
  printf '\nmask %s \n' "$1"
  for variable in {CUDA,ROCR,HIP}_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; do
    [[ ! ${!variable+set} ]] || echo "mask $1 $variable=${!variable//[[:space:]]/}"
  done
}

ask_nvidia() {
  local smi
  cd "$folder/probe" && touch stdout stderr use programs || exit
  smi=$(on_path nvidia-smi || on_path /usr/lib/wsl/lib/nvidia-smi) || { echo "nvidia-exit absent" >report && return; }
  (as_user "$smi" --query-gpu=uuid,memory.used,utilization.gpu --format=csv,noheader) >use 2>/dev/null &
  # By itself, since a driver from before MIG refuses the whole query.
  (as_user "$smi" --query-gpu=uuid,mig.mode.current --format=csv,noheader) >mig 2>/dev/null &
  (as_user "$smi" --query-compute-apps=gpu_uuid,pid,process_name --format=csv,noheader) >programs 2>/dev/null &
  (as_user "$smi" --query-gpu=index,uuid,name,memory.total --format=csv,noheader) >stdout 2>stderr
  set -- $?
  wait
  echo "nvidia-exit $1" >report
}

# Reports a host's devices and network as they are. plan/layout.ts judges the report.

tagged() {
  local line left=300
  while ((left--)) && { IFS= read -r line || [[ $line ]]; }; do printf '%s %s\n' "$1" "${line:0:300}"; done
}

probe() {
  local path
  open_site
  echo "machine $HOSTNAME $(boot_id)"
  echo "cpus $(env -u OMP_NUM_THREADS nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"
  for path in "${data_paths[@]}"; do
    [[ -r $(absolute "$path") ]] || echo "unreadable $path"
  done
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
  echo "amd $(grep -lsx 'vendor_id 4098' /sys/class/kfd/kfd/topology/nodes/*/properties | grep -c .)"
  held_gpus | tagged "$([[ $share ]] && echo shared || echo held)"
  within "$patience" login_shell probe/ ask_driver </dev/null &>"$out/log"
  if [[ $? == 124 ]]; then
    echo "nvidia-exit timeout $patience"
  else
    cat "$out/report" || fail "The login shell on $HOSTNAME did not run the probe. Does a login file run exit or exec?"
    tagged nvidia <"$out/stdout"
    tagged nvidia-error <"$out/stderr"
  fi
  stop_owned probe/ 0 || :
}

ask_driver() {
  cd "$folder/probe" && touch stdout stderr || exit
  {
    [[ ! ${CUDA_VISIBLE_DEVICES+set} ]] || echo "nvidia-mask $CUDA_VISIBLE_DEVICES"
    [[ ! ${ROCR_VISIBLE_DEVICES+set}${HIP_VISIBLE_DEVICES+set} ]] || echo "amd-mask ${ROCR_VISIBLE_DEVICES-$HIP_VISIBLE_DEVICES}"
    if is_on_path nvidia-smi; then
      (as_user nvidia-smi --query-gpu=index,uuid,name,memory.total --format=csv,noheader) >stdout 2>stderr
      echo "nvidia-exit $?"
    else
      echo "nvidia-exit absent"
    fi
  } >report
}

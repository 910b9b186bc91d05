# Tells a rank that has run out of memory so, in its log. Only the host can know, and only at that moment.

# count_memory_kills VARIABLE: how many processes the kernel has killed for memory, also within a cgroup's limit.
count_memory_kills() {
  local counter count
  printf -v "$1" 0
  while read -r counter count; do [[ $counter != oom_kill ]] || printf -v "$1" %s "$count"; done 2>/dev/null </proc/vmstat
  return 0
}

# explain_end RANK STATUS
explain_end() {
  local log=$run/rank-$1.log last kills total
  (($2 != 0)) && ! is_ending || return 0
  last=$(tail -c 8000 "$log" | tr -d '\0')
  count_memory_kills kills
  if ((kills > kills_before)) && [[ $2 == 137 || $last =~ Killed|SIGKILL ]]; then
    read -r _ total _ </proc/meminfo
    echo "muster: $HOSTNAME ran out of memory, and its kernel killed a process. It has $((total / 1024)) MiB, and your login may be limited to less."
  elif [[ $vendor != cpu && $last =~ (CUDA|HIP)(\ error:)?\ out\ of\ memory|CUDA_ERROR_OUT_OF_MEMORY|_ALLOC_FAILED|RESOURCE_EXHAUSTED:\ Out\ of\ memory|OOM\ when\ allocating ]]; then
    echo "muster: the GPU ran out of memory. $(describe_neighbours)"
  fi >>"$log"
} 2>/dev/null

# What has memory on the worker's GPUs, beside its own ranks.
describe_neighbours() {
  local smi index uuid on pid used program found born=() said=''
  [[ $vendor == nvidia ]] && smi=$(on_path nvidia-smi || on_path /usr/lib/wsl/lib/nvidia-smi) || return
  find_owned "$scope"
  while IFS=', ' read -r index uuid; do
    [[ " ${devices[*]} " == *" $index "* ]] || continue
    while IFS=', ' read -r on pid used program; do
      [[ $on == "$uuid" && " ${found//$'\n'/ } " != *" $pid "* ]] || continue
      said+="${said:+; }GPU $index also had ${program##*/} (process $pid$(stat -c ' of user %U' "/proc/$pid")), with $used MiB"
    done < <(within 10 as_user "$smi" --query-compute-apps=gpu_uuid,pid,used_memory,process_name --format=csv,noheader,nounits)
  done < <(within 10 as_user "$smi" --query-gpu=index,uuid --format=csv,noheader)
  echo "${said:-The driver lists no other program on it}." | tr -cd ' -~'
}

# One node of a job's step. It keeps its worker's keeper inside the step, and lets the user in by further steps.

# serve_node NONCE LEASE ATTEMPT
serve_node() {
  local job_run=$1 lease=$2 step_dir=$job_dir/step.$2 is_cut='' beat_at='' keeper own watchdog=''
  trap 'trap "" TERM; is_cut=1' TERM
  load_order || exit
  own=${workers[SLURM_PROCID]}$'\n'"first_attempt=$3 in_step=1"
  eval "$own"
  # Slurm has given out the GPUs, and where it hides the others a number names none. So no lock is taken.
  settings+=$'\n'$own$'\n''devices=()'
  use_worker
  beat && choose_gpus && meet_nodes || exit
  echo "$SLURMD_NODENAME" >"$run/job"
  [[ $position != 0 || -e $run/rank-0.began ]] || date +%s >"$run/rank-0.began"
  forget_step
  set -m
  detach_supervisor </dev/null &>/dev/null &
  keeper=$!
  set +m
    trap '' PIPE
  [[ ! $checkpoint ]] || exec {watchdog}> >(kill_ranks_if_silent)
  while [[ ! $is_cut ]] && kill -0 $keeper 2>/dev/null; do
    beat
    nap 0.1
  done
  # The keeper may have had Slurm's TERM first.
  [[ -e $run/over ]] || nap 0.5
  if [[ $is_cut ]]; then outlast_ranks; elif [[ -e $run/over ]]; then leave_step 'done'; else leave_step killed; fi
}

# Once a second at most, to spare the shared disk. A node that Slurm is ending needs no time to be waited out.
beat() {
  read_date
  [[ $now != "$beat_at" ]] || return 0
  beat_at=$now
  ! has_lost_lease || leave_step killed
  overwrite "$step_dir/$position.beat" "${is_cut:+0 }$now"
  [[ ! $watchdog ]] || echo 2>/dev/null 1>&"$watchdog"
  pass_halt_on
  return 0
}

# A node that is cut off from the disk hangs in beat. Its ranks must not write again when the disk is back.
kill_ranks_if_silent() {
  local status=0
  while ((status == 0)); do read -r -t "$lease_seconds" || status=$?; done
  ((status < 128)) || kill_worker
}

kill_worker() {
  local found born=()
  find_owned "run/$nonce/$key/"
  # shellcheck disable=SC2086 # A list of numbers.
  signal KILL $found
  stop_owned "run/$nonce/$key/" 0
}

# leave_step WORD
leave_step() {
  kill_worker
  overwrite "$step_dir/$position.beat" "$1"
  exit
}

# Each node does it too, so that no cache of the file system's keeps it from the keeper.
pass_halt_on() {
  local grace
  read -r grace <"$step_dir/halt" && [[ $grace ]] || return 0
  says "$run/grace" "$grace" || overwrite "$run/grace" "$grace"
  ask_to_stop "$run"
}

# If this process ended on Slurm's TERM, Slurm would kill ranks that are saving. Where it tracks a step by cgroups, no other
# process gets that TERM. Elsewhere all do, which ends the rest of ours.
outlast_ranks() {
  local sets kept real place role were_open were_alive=running left_open='' sight='' ticks=0 found born=()
  # Where Slurm knows a step's processes only by their parents, its KILL would miss the ranks.
  ( (while kill -0 $$; do sleep 0.2; done; kill_worker) </dev/null &>/dev/null &)
  overwrite "$run/grace" $((stop_seconds > 120 ? stop_seconds : 120)) && ask_to_stop "$run"
  while kill -0 "$keeper" 2>/dev/null; do beat && nap 0.05; done
  ! use_sets "$run" || were_open=$(cat "$place/open/$position" 2>/dev/null)
  while find_owned "run/$nonce/$key/rank" && [[ $found ]]; do
    beat
    watch_writes "$found"
    nap 0.05
  done
  watch_writes none
  leave_step cut
}

# Exports the mask of as many of the step's GPUs as the worker has ranks.
choose_gpus() {
  local given
  IFS=, read -ra given <<<"${CUDA_VISIBLE_DEVICES:-${ROCR_VISIBLE_DEVICES:-$GPU_DEVICE_ORDINAL}}"
  [[ $vendor != cpu ]] || return 0
  if [[ ${given[0]} == NoDevFiles ]] || ((${#given[@]} < rank_count)); then
    leave_step "failed Slurm has shown the job ${#given[@]} GPUs on $HOSTNAME, and it has asked for $rank_count"
  fi
  MUSTER_STEP_GPUS=$(IFS=, && echo "${given[*]::rank_count}") && export MUSTER_STEP_GPUS
}

# Exports what plan/slurm.ts has left open: each node's address, this one's interface, and a free port on the first.
meet_nodes() {
  local each address=127.0.0.1 link=lo port peer=$SLURM_LAUNCH_NODE_IPADDR patience
  read_clock
  patience=$((uptime + 300))
  if ((${#workers[@]} > 1)); then
    [[ $position != 0 ]] || { await_address 1 && peer=$address; }
    route_to "$peer"
  fi
  overwrite "$step_dir/$position.at" "$address $(free_port)"
  export MUSTER_STEP_LINK=$link
  for each in "${!workers[@]}"; do
    await_address "$each"
    export "MUSTER_STEP_ADDRESS_$each=$address"
    ((each != 0)) || export MUSTER_STEP_PORT=$port
  done
  for each in "${hostfile[@]}"; do muster_fill_in "$each" && echo "$muster_text"; done | { [[ ! ${hostfile[*]} ]] || put "$run/hostfile"; }
}

# await_address POSITION: sets address and port.
await_address() {
  until read -r address port <"$step_dir/$1.at" && [[ $port ]]; do
    [[ ! $is_cut && ! $(<"$step_dir/halt") =~ [0-9] ]] || leave_step cut
    before "$patience" || leave_step "failed the job's nodes did not all start. Do they all see $job_dir?"
    beat
    nap 0.05
  done
}

# route_to ADDRESS: sets link and address. Without a route to go by, the libraries choose, by this node's name.
route_to() {
  local PATH=$PATH:/usr/sbin:/sbin route=' dev ([^ ]+) .*src ([0-9.]+)'
  link='' address=$HOSTNAME
  [[ ! $(ip -o -4 route get "$1" 2>/dev/null) =~ $route || ${BASH_REMATCH[1]} == lo ]] || link=${BASH_REMATCH[1]} address=${BASH_REMATCH[2]}
}

# Lightning, JAX, DeepSpeed and MPI would take the step's one task on each node for the run's ranks.
forget_step() {
  unset SLURM_{NTASKS,NPROCS,PROCID,LOCALID,GTIDS,TASK_PID,NTASKS_PER_NODE,TASKS_PER_NODE} "${!SLURM_STEP_@}" "${!SLURM_CPU_BIND@}" "${!PMI_@}" "${!PMIX_@}"
}

# For enter, on the login node. It returns only if the job has no node for this worker now.
enter_step() {
  local job_dir job_id job_run job_state state_ends node='' options=(--unbuffered)
  [[ $base && ! $in_step ]] && use_worker && [[ -e $run/job ]] || return 0
  use_job && is_job_heard && read -r node <"$run/job"
  if [[ ! $node ]]; then
    [[ ! $attaches$relay_port ]] || fail "The Slurm job of this run has no nodes now."
    echo "The Slurm job of this run has no nodes now, so this is the login node." >&2
    return 0
  fi
  [[ ! $terminal ]] || options=(--pty)
  # Until 22.05, two steps could not have the same GPUs.
  [[ ! $(slurm srun --version) =~ \ 2[01]\. ]] || options+=(--gres=none)
  export MUSTER_STEP_ENTRY=$settings
  become_slurm srun --jobid="$job_id" --overlap --nodes=1 --ntasks=1 --nodelist="$node" --mem=0 --mpi=none --quiet --export=ALL \
    --chdir=/ "${options[@]}" "${run_file[@]}" "$job_dir/script" enter_node
}

enter_node() {
  settings=$MUSTER_STEP_ENTRY$'\n'in_step=1
  unset MUSTER_STEP_ENTRY
  eval "$settings"
  export MUSTER_STEP_GPUS=${CUDA_VISIBLE_DEVICES:-$ROCR_VISIBLE_DEVICES}
  forget_step
  [[ ! $relay_port ]] || { relay_to_port; exit; }
  cd && enter
}

# One connection of muster forward.
relay_to_port() {
  { exec 3<>"/dev/tcp/127.0.0.1/$relay_port"; } 2>/dev/null || fail "Nothing listens on port $relay_port of $HOSTNAME."
  cat <&0 >&3 &
  cat <&3 &
  wait -n
  # shellcheck disable=SC2046 # A list of numbers.
  kill $(jobs -p) 2>/dev/null || :
}

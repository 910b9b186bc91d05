# Asks Slurm, from a login node. sources/slurm judges the answers.

# What a Slurm command is given of the login's variables. Slurm stores those of sbatch, and the rest may hold secrets.
slurm_variables='^(PATH|LD_LIBRARY_PATH|HOME|USER|LOGNAME|SHELL|LANG|TERM|KRB5CCNAME|SLURM_CONF.*|SLURM_TIME_FORMAT|SBATCH_(ACCOUNT|PARTITION|QOS|RESERVATION|CONSTRAINT|TIMELIMIT)|MUSTER_STEP_ENTRY)$'
job_is_over='^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT)$'

# become_slurm COMMAND...: after a login, which at many sites is what puts Slurm on PATH.
# shellcheck disable=SC2016 # That shell expands these.
become_slurm() {
  exec "${muster_unsealed[@]}" "$BASH" --login -c '
    set +eu; trap - EXIT; IFS=$'"' \n'"'; PATH+=:$1; export SLURM_TIME_FORMAT=%s
    for muster_name in $(compgen -e); do [[ $muster_name =~ $0 ]] || export -n "$muster_name"; done
    for muster_name in $(compgen -A function); do export -nf "$muster_name"; done
    command -v "$2" >/dev/null || { echo "There is no $2 on the PATH of a login on $HOSTNAME. Is that a login node of a Slurm cluster?" >&4; exit 127; }
    builtin exec "${@:2}" <&5 >&3 2>&4 3>&- 4>&- 5<&-' "$slurm_variables" "$PATH" "$@" 3>&1 4>&2 5<&0 </dev/null &>/dev/null
}

slurm() {
  within 150 become_slurm "$@" </dev/null
}

# One line for each kind of node in each partition and state.
list_partitions() {
  local listing
  listing=$(slurm sinfo --noheader --exact --Format=Partition:80,Available:12,Time:24,Nodes:12,StateCompact:24,CPUs:12,Memory:16,Gres:400,GresUsed:400) || exit
  echo "$listing" | tr -s ' ' | sed 's/^/nodes /'
  echo "chosen $(slurm printenv SBATCH_PARTITION)"
}

try_job() {
  slurm sbatch --test-only "${sbatch[@]}" --wrap=:
}

# All the jobs of one site have this name, and no other job has. So a job is found though nobody has noted its id.
job_name() {
  local stack=${folder%/*/*}
  echo "muster-${stack##*/}-${folder##*/}"
}

# "NAME ID STATE START REASON" for each of the user's jobs that the options leave.
list_jobs() {
  slurm squeue --all --noheader --states=all --user="$(id -un)" --format='%j %i %T %S %r' "$@"
}

has_live_job() {
  local listing state
  listing=$(list_jobs --name="$(job_name)") || exit
  while read -r _ _ state _; do [[ ! $state || $state =~ $job_is_over ]] || return 0; done <<<"$listing"
  return 1
}

cancel_jobs() {
  slurm scancel --user="$(id -un)" --name="$(job_name)"
}

# The last answer of list_jobs to any of the user's stacks, so that a grid asks no more often than one run does.
queue_cache() {
  echo "${folder%/*/*/*}/.queue"
}

# The input's line about this stack's job, less the name. With no id, that is any job which is not over.
own_job_in() {
  local name own id state rest
  own=$(job_name)
  while read -r name id state rest; do
    [[ $name == "$own" ]] && { [[ $id == "$job_id" ]] || [[ ! $job_id && ! $state =~ $job_is_over ]]; } && echo "$id $state $rest" && return
  done
  return 1
}

# Notes what Slurm says of the job in its file seen, unless that is less than a minute old. Status 3 says that the job is
# over, which is never taken from the cache.
consult_slurm() {
  local asked_at cached_at cache line listing state
  read_date
  read -r asked_at _ <"$job_dir/seen"
  ((now >= asked_at + 60 || now < asked_at - 60)) || return 0
  cache=$(queue_cache)
  if read -r cached_at 2>/dev/null <"$cache" && ((cached_at > asked_at && now < cached_at + 60)) && line=$(own_job_in <"$cache") && [[ $line == *\ PENDING\ * ]]; then
    echo "$cached_at $line" | put "$job_dir/seen"
    return 0
  fi
  read -r _ line <"$job_dir/seen"
  echo "$now $line" | put "$job_dir/seen" && listing=$(list_jobs 2>/dev/null) || return 0
  printf '%s\n' "$now" "$listing" | (umask 077 && put "$cache") 2>/dev/null
  line=$(own_job_in <<<"$listing")
  echo "$now $line" | put "$job_dir/seen"
  read -r _ state _ <<<"$line"
  [[ $state && ! $state =~ $job_is_over ]] || return 3
}

# Sets now. Unlike read_clock, it means the same on every node: Slurm itself needs their clocks to agree.
read_date() {
  now=${EPOCHSECONDS:-$(date +%s)}
}

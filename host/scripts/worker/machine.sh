# Sets up a rented VM, before anything else is done on it.

# machine_stage STAGE TOKEN HOOK...: runs the hooks in one login, unless the stage has passed with this token.
machine_stage() {
  open_site
  local node=$folder/machine shim=$folder/machine hook_seconds=$seconds_left
  mkdir -p "$node" || exit
  await_first_boot
  (($# > 2)) && [[ $(cat "$node/$1" 2>/dev/null) != "$2" ]] || return 0
  together "machine/$1/" "${@:3}" || { stop_owned "machine/$1/" 2; exit 1; }
  echo "$2" >"$node/$1" && echo "log in again"
}

# It may still hold the package manager's lock, or be running the user's data.
await_first_boot() {
  [[ ! -e $node/booted ]] && command -v cloud-init >/dev/null || return 0
  timeout "$((seconds_left > 0 ? seconds_left : 1))" cloud-init status --wait &>/dev/null
  (($? != 124)) || fail "On $name, cloud-init has not finished. Its log is /var/log/cloud-init-output.log."
  : >"$node/booted"
}

run_default_setup() {
  machine_stage default passed "the default setup" "(skip_default_setup: true leaves it out)" \
    "$(declare -f "${default_setup_functions[@]}"); default_setup"
}

run_own_setup() {
  machine_stage own "$setup_token" "${setup[@]}"
}

# lifetime.sh leaves this file once its timer is set.
check_lifetime() {
  read_clock
  local patience=$((uptime + 60))
  until [[ -e /run/muster-lifetime ]]; do
    before "$patience" && sleep 1 && continue
    fail "On $name, nothing enforces max_lifetime: that takes an image with cloud-init and systemd."
  done
}

# For a VM that is about to be ended. It puts all that is worth keeping in stores.
gather_results() {
  local base
  # After a start, a disk that was mounted by hand is not, and its results would pass for none.
  [[ ! -e $folder/bases ]] || while IFS= read -r base; do
    [[ -d $base ]] || fail "$base is not there. If it is on a disk of its own, mount that."
  done <"$folder/bases"
  keep_every_task_file && save_elsewhere
}

# Runs on controllers and hosts alike, so it keeps to bash 3.2 and does without timeout(1).

# Sets uptime, in seconds. bash's own SECONDS follows the date, which may be stepped, and only a Mac has to go by that.
read_clock() {
  IFS=. read -r uptime _ 2>/dev/null </proc/uptime || uptime=$SECONDS
}

# before UPTIME
before() {
  read_clock
  ((uptime < $1))
}

# within SECONDS COMMAND...: the command's status, or 124 if it ran out of time.
# The command is also ended if this script is killed, as a cancelled step is.
within() {
  read_clock
  local end=$((uptime + $1)) job guard status
  shift
  "$@" <&0 &
  job=$!
  {
    while before "$end" && kill -0 $$ ; do nap 0.5; done
    kill -KILL $job
  } </dev/null &>/dev/null &
  guard=$!
  wait $job 2>/dev/null
  status=$?
  { kill -KILL $guard && wait $guard; } 2>/dev/null
  read_clock
  ((status != 137 || uptime < end)) || status=124
  return $status
}

# nap SECONDS: as sleep, for loops. It starts no program where bash can wait by itself.
nap() {
  [[ $nap_pipe || $OSTYPE != linux* ]] || ((BASH_VERSINFO[0] < 5)) || { exec {nap_pipe}<> <(:); } 2>/dev/null
  if [[ $nap_pipe ]]; then read -r -t "$1" -u "$nap_pipe" || :; else sleep "$1"; fi
}

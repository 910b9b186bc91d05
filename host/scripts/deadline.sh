# Runs on controllers and hosts alike, so it keeps to bash 3.2 and does without timeout(1).

# within SECONDS COMMAND...: the command's status, or 124 if it ran out of time.
# The command is also ended if this script or caller_pid is killed, as a cancelled step is.
within() {
  local end=$((SECONDS + $1)) job guard status
  shift
  "$@" <&0 &
  job=$!
  {
    while ((SECONDS < end)) && kill -0 $$ && kill -0 "${caller_pid:-$$}"; do nap 0.5; done
    kill -KILL $job
  } </dev/null &>/dev/null &
  guard=$!
  wait $job 2>/dev/null
  status=$?
  { kill -KILL $guard && wait $guard; } 2>/dev/null
  ((status != 137 || SECONDS < end)) || status=124
  return $status
}

# nap SECONDS: as sleep, for loops. It starts no program where bash can wait by itself.
nap() {
  [[ $nap_pipe || $OSTYPE != linux* ]] || ((BASH_VERSINFO[0] < 5)) || { exec {nap_pipe}<> <(:); } 2>/dev/null
  if [[ $nap_pipe ]]; then read -r -t "$1" -u "$nap_pipe" || :; else sleep "$1"; fi
}

# The claim of a rented VM, which first waits for it and sets it up.

claim_machine() {
  phase "waiting for ssh"
  await_login && set_up_machine && claim && note_if_empty && return
  echo "$name is running, and is billed until the stack is destroyed. The next up takes it from here." >&2
  return 1
}

# Any failure may pass: a VM refuses its own key until its first boot has installed it. From OpenSSH 9.8 on,
# each refusal adds 5 s to a penalty that shuts this machine out at 15 s, so those are tried again more slowly.
await_login() {
  local said end=$((SECONDS + ssh_seconds))
  until said=$({ log_in && { within 30 reach </dev/null || unreachable; }; } 2>&1); do
    ((SECONDS < end)) && sleep "$([[ $said == *Permission\ denied* ]] && echo 12 || echo 2)" && continue
    printf '%s\n' "$name did not let ssh in within its ssh_timeout of $ssh_seconds s. The last attempt said:" "${said%$'\n'*}" \
      "Check ssh_user and ssh_private_key, and that ssh_allow has this machine's address." >&2
    return 1
  done
}

# A new group, such as docker, reaches only a new connection.
set_up_machine() {
  local stage said left end=$((SECONDS + setup_seconds))
  for stage in "${stages[@]}"; do
    left=$((end - SECONDS))
    if ! said=$(settings+=$'\n'"seconds_left=$left" && seconds=$((left + 90)) follow "VM setup" hooks "$stage"); then
      ((SECONDS < end)) || echo "Its setup_timeout is $setup_seconds s." >&2
      return 1
    fi
    [[ ! $said ]] || "${ssh[@]}" -O stop 2>/dev/null
  done
}

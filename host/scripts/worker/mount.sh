# A worker's mount of the first worker's checkpoint folder, by sshfs. serve_folder.py answers it.

why_no_mount() {
  if [[ $container ]]; then
    echo "$name runs in a container"
  elif [[ $OSTYPE != linux* || ! $(command -v sshfs) || ! $(command -v fusermount3) ]]; then
    echo "$name has no sshfs"
  elif [[ ! -w /dev/fuse ]]; then
    echo "$name does not let $(id -un) use /dev/fuse"
  fi
}

mount_checkpoint() {
  open_site
  each_worker mount_folder
}

mount_folder() {
  local sets kept real place role safe
  open_checkpoint
  place=$(places_in "$base")/$token role=mount
  real=$place/files
  # Hosts that share a home folder mount at one place, and a host's workers share one mount.
  [[ $(cat "$place/launch" 2>/dev/null) == "$launch mounted" ]] ||
    { take_place && echo "$launch mounted" >"$place/launch"; } || fail "$place on $name is another stack's, or cannot be made"
  mkdir -p "$real" && : >"$place/mounted.$HOSTNAME.$position" && link_to_real || exit
  is_mounted || start_sshfs || fail "sshfs failed on $name: $(log_tail "$sets/mount.log" 1)"
}

is_mounted() {
  [[ $(</proc/self/mountinfo) == *" muster-$nonce "* ]]
}

# With no caches, what one rank has written is there for the next. With reconnect, a cut link fails each write, and the mount stays.
start_sshfs() {
  read_clock
  local patience=$((uptime + 30)) options=dir_cache=no,attr_timeout=0,entry_timeout=0,negative_timeout=0,reconnect pid
  [[ $(sshfs -h 2>&1) != *contain_symlinks* ]] || options+=,no_contain_symlinks
  stop_owned mount/ 0 && write_dial "$folder/board/mount" "$pool_mount" "$pool_password" || return
  # The folder beneath is closed, so that no save lands there if the mount goes.
  chmod 700 "$real" && exec 8<"$real" || return
  # sshfs splits its command at spaces, so bash finds the script by PATH.
  (PATH=$folder/board/mount:$PATH start_owned "mount/$nonce/" \
    sshfs -f -o "$options,fsname=muster-$nonce,ssh_command=bash --norc -p dial" first:/ "$real") </dev/null &>"$sets/mount.log" 8<&- &
  pid=$!
  until is_mounted; do kill -0 $pid 2>/dev/null && before "$patience" && nap 0.05 || return; done
  chmod 0 /proc/self/fd/8 && [[ -d $real/. ]]
}

# For a keeper whose run is over.
leave_mount() {
  rm -f "$place/mounted.$HOSTNAME.$position"
  set -- "$place/mounted.$HOSTNAME".*
  [[ -e $1 ]] || unmount_checkpoint
}

# A worker that sees another host's tree, and would build the same, runs in that tree and in its Python environment.
# It is then a sharer: its folder has only its logs and records, and the owner's has all that the ranks write.
#   tree-of      in a sharer's folder, the owner's folder and its place among the results
#   ran-in       the owner's folder when the sharer's ranks were last started. A recovery may have changed tree-of since
#   has-sharers  in the owner's folder

# describe_disk NUMBER BASE: for the probe. Hosts that print the same have that path on one disk, and are of one kind.
describe_disk() {
  local base token
  [[ $OSTYPE == linux* ]] || return 0
  base=$(absolute "$2") && add_base "$base" && token=$(disk_token_in "$base") || exit
  # Another user's stack of this name may have that folder.
  (make_base "${token%/*}" && ln -sn "$HOSTNAME.$$.$RANDOM$RANDOM" "$token") 2>/dev/null
  [[ -L $token ]] || return 0
  echo "disk $1 $(readlink "$token") $({ echo "${token%/*} $MACHTYPE" && kind_of_machine; } | cksum)"
}

# What a compiler or an installer may go by.
kind_of_machine() {
  grep -hs '' /etc/os-release /proc/driver/nvidia/version
  grep -m1 -E '^(flags|Features)' /proc/cpuinfo
}

# False if this worker has a tree of its own, or is to have one.
join_tree() {
  local owner
  [[ $owner_base && (! -e $run/built || -e $run/tree-of) ]] || return
  owner=$(absolute "$owner_base")/runs/$nonce/$owner_key
  ! { [[ -e $run/built ]] && holds "$run/tree-of" "$owner"; } || return 0
  [[ -e $owner/built && -d $owner/$deep_tree && $(run=$owner held_nonce) == "$nonce" ]] || return
  empty_run && printf '%s\n' "$owner" "$owner_results" >"$run/tree-of" && ln -s "$owner/$deep_tree" "$run/tree" || return
  [[ ! -e $owner/python ]] || cp "$owner/python" "$run" || return
  logged "$run/build.log" 600 in_worker build/ check_shared_tree && [[ -e $run/built ]] || return
  drop_unstarted || :
}

# Runs in the worker's environment. An environment leads to a Python and a tool that may be on the owner's own disk.
check_shared_tree() {
  local venv
  enter_folder "$real_tree"
  export_paths
  if read -r venv 2>/dev/null <"$run/python"; then
    [[ -e $venv/.muster-tool ]] &&
      (as_user "$venv/bin/python" -I -c 'import os, sysconfig; os.listdir(sysconfig.get_path("purelib"))') || exit
  fi
  enter_python
  check_built
}

# For hello.
describe_sharing() {
  [[ ! -e $run/tree-of ]] || echo "sharer $key $(tail -n 1 "$run/tree-of")"
  [[ ! -e $run/ran-in ]] || holds "$run/tree-of" "$(<"$run/ran-in")" || echo "ran-in $key $(<"$run/ran-in")"
}

# For an owner, ahead of the start, since a sharer's ranks could otherwise begin in a tree that it is still seeing to.
settle_trees() {
  each_worker settle_tree
}

settle_tree() {
  local former
  { settle_data && : >"$run/has-sharers"; } || fail "Cannot copy the source to $run on $HOSTNAME. Is the disk full?"
  for former in "${former_trees[@]}"; do
    carry_over "$former" ||
      tell_ranks_log "not all that the ranks wrote before the recovery could be copied here. It is in $former/tree"
  done
}

# For start_worker.
note_tree() {
  local owner
  if IFS= read -r owner 2>/dev/null <"$run/tree-of"; then echo "$owner" >"$run/ran-in"; elif [[ -e $run/ran-in ]]; then rm "$run/ran-in"; fi
}

# carry_over RUN: copies what ranks have written in that tree, less the checkpoint, which has its own way.
carry_over() (
  local heir=$run update='' sets kept real place role
  # What ranks have written here since is newer.
  [[ ! -e $run/started || -e $run/ran-in ]] || update=-u
  use_sets "$1"
  cd "$1" && list_paths ./.8 | beyond_listing baseline | paths_of_files "${kept:+.${kept#"$1"}}" |
    xargs -0r cp -pP $update --parents --remove-destination --reflink=auto -t "$heir"
) 2>/dev/null

# describe_owners_store RUN: for inventory, in the place of an owner that does not answer. Its ranks may still be writing.
describe_owners_store() {
  local owner base
  IFS= read -r owner 2>/dev/null <"$1/tree-of" && [[ -d $owner && $adopted != *"/$owner/"* ]] || return 0
  base=${owner%/runs/*} adopted+=/$owner/
  describe_store "$owner" && printf '%s\0' stands-for "${1##*/}" live ''
}

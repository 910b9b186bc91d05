# A supervisor's part in run.checkpoint. It runs where the ranks do, which may be an image with no find.

# The files that some process has open for writing. Only Linux tells.
# shellcheck disable=SC2010 # One ls takes the place of a readlink for each descriptor.
open_files() {
  local top line
  [[ $OSTYPE == linux* ]] && top=$(cd "$kept" 2>/dev/null && pwd -P) || return 0
  while IFS= read -r line; do
    [[ $line != l?w* || $line == *" (deleted)" ]] || echo ".${line#*" -> $top"}"
  done < <(LC_ALL=C ls -ln /proc/[0-9]*/fd/ 2>/dev/null | LC_ALL=C grep -aF -- " -> $top/")
}

# Far cheaper than open_files. A folder of many files is looked at less often.
has_changed() {
  local last=$sight
  [[ $OSTYPE == linux* ]] && ((++ticks % (1 + ${#sight} / 100000) == 0)) || return
  sight=$(cd "$kept" && LC_ALL=C exec ls -lnAR --time-style=full-iso .)
  [[ $sight != "$last" ]]
}

# watch_writes WHO: tells the folder's keeper which files are open. One that is closed just as WHO changes, which is who
# is alive, was closed by a death, and stays on the list.
watch_writes() {
  local open
  # The first worker sees for itself what is written through a mount.
  [[ $kept && $role != mount ]] || return 0
  [[ $1 != "$were_alive" || $were_open ]] || has_changed || return 0
  open=$(open_files)
  [[ $1 == "$were_alive" || ! $were_open ]] || left_open+=$(echo "$were_open" | lines_beyond <(echo "$open"))$'\n'
  [[ $open == "$were_open" && $1 == "$were_alive" ]] || echo "$left_open$open" >"$place/open/$position"
  were_open=$open were_alive=$1
} 2>/dev/null

# Sets fault if what the ranks write would no longer reach the other workers.
check_folder() {
  local workers
  fault=''
  [[ $kept ]] && read -r _ workers _ <"$sets/about" && ((workers > 1)) || return 0
  if [[ $role == mount ]] && ! is_mounted; then
    fault="the first worker's checkpoint folder is no longer mounted on $HOSTNAME"
  elif [[ ! -L $kept && $kept != "$real" && ($role == guest || $role == mount || -e $sets/shared) ]]; then
    fault="the program has removed $checkpoint, which is a link to the folder that the workers share. Have it remove only what is in there"
  elif [[ $role == copy ]] && has_orbax_shard; then
    fault="Orbax cannot finish a save while $HOSTNAME has only a copy of $checkpoint. Set run.checkpoint.shared to true, and up says what these hosts lack to share it"
  fi
}

# Of a process other than the first, which would wait for it until Orbax gave up.
has_orbax_shard() {
  local each
  for each in "$kept"/{,*/,*/*/}*.orbax-checkpoint-tmp*/ocdbt.process_[1-9]*; do [[ ! -e $each ]] || return 0; done
  return 1
}

# Trainer loads its best model on every host at the end, and only warns on one that lacks it. Sets fault if a worker's copy may have.
check_best_model() {
  local each last='' best
  [[ $kept && -d $sets/delivered ]] || return 0
  for each in "$kept"/{,*/,*/*/}checkpoint-*/trainer_state.json; do [[ ! -e $each || $last -nt $each ]] || last=$each; done
  [[ $last ]] && best=$(grep -a '"best_model_checkpoint": "' "$last") || return 0
  best=${best%\"*} && best=${best##*/}
  # The arguments are a pickle, in which this byte is False.
  ! LC_ALL=C grep -aqE $'load_best_model_at_end(q.|r....|\x94)\x89' "${last%/*}/training_args.bin" || return 0
  [[ -e $sets/delivered/$best && $sets/delivered/$best -ot $last ]] ||
    fault="Trainer has loaded $best as its best model before the other hosts had it, so its last evaluation is of unlike models. The saves are whole. Install sshfs on those hosts, or resume the run to evaluate again"
}

# Gives each worker a built copy of the published tree: its own, or one that it shares, as shared-tree.sh says.

build() {
  open_site
  take_over "$folder/builder" stop_builds
  # A step that was killed may have left a build running.
  stop_owned build/ 2 && each_worker build_worker
}

stop_builds() {
  stop_owned build/ 2
  each_worker stop_build_in_container
}

stop_build_in_container() {
  [[ ! $container ]] || on_node 'stop_owned build/ 2'
}

build_worker() {
  add_base "$base"
  [[ ! $project ]] || holds "$base/project" "$project" || echo "$project" >"$base/project"
  [[ ! -e $run/tree/.fdl-run.yml || $(held_nonce) == "$nonce" ]] || rm -f "$run/built"
  keeps_python || rm -f "$run/built"
  join_tree || [[ -e $run/built && ! -e $run/tree-of ]] || build_anew
  if [[ $manifest ]]; then
    [[ -e $run/tree-of ]] || printf '%s\n' "$manifest" | put "$run/tree/.fdl-run.yml" || exit
    [[ $(held_nonce) == "$nonce" ]] || fail "$name is refused: it fetched run $(held_nonce), not $nonce. Run up again."
    # With borrowed files, settle_data does it.
    [[ -e $run/lender ]] || record_baseline
  fi
  note_inputs || exit
  cat "$run/built"
  report_python
}

# Status 96 asks the controller for the source, and 95 for its own uv.
build_anew() {
  local status
  [[ ! $is_unsent ]] || exit 96
  [[ $uv_sent && -e $run/lacks-uv ]] || fresh_tree || fail "Cannot copy the source to $run on $HOSTNAME."
  [[ ! $python_kind ]] || mkdir -p "$pythons/bin" || exit
  [[ ! $uv_sent || ! -e $folder/uv ]] || mv -f "$folder/uv" "$pythons/bin/uv"
  build_once
  if [[ $container && -e $run/lacks-uv ]] && fetch_uv_on_host; then build_once; fi
  [[ ! -e $run/lacks-uv || $uv_sent || $uv_offered != "$(uname -sm)" ]] || exit 95
  [[ $status == 0 && -e $run/built ]] || { on_node 'stop_owned build/ 2'; fail_with "$run/build.log" "$status" "The build on $name"; }
  drop_unstarted
}

# An image may have no Python to fetch it with.
fetch_uv_on_host() {
  local container='' activate=()
  logged "$run/build.log" 600 in_worker build/ 'use_pips_index && fetch_uv'
}

# Sets status.
build_once() {
  rm -f "$run/lacks-uv"
  [[ ! $container ]] || { stop_build_in_container && chmod a+rwx "${run%/*}" "$pythons"{,/bin}; chmod -R a+rwX "$run"; } 2>/dev/null
  logged "$run/build.log" 7200 in_worker build/ build_tree
  status=$?
  [[ ! $container ]] || share_files "$container"
}

# The gate of a tree that has nothing to build.
check_tree() {
  enter_folder "$tree"
  if choose_recipe; then echo builds; else check_bin; fi
}

enter_folder() {
  cd "$1/$cwd" 2>/dev/null || fail "publish.cwd is $cwd, and the published tree has no such folder."
}

# False if there is none. A command that does not run cargo's output has no need of it.
choose_recipe() {
  [[ $recipe || ! -e Cargo.toml || ($command_line && $command_line != *target/release/*) ]] || recipe='cargo build --release'
  [[ $recipe ]]
}

# Runs in the worker's environment.
build_tree() {
  local rustc=
  enter_folder "$real_tree"
  export_paths
  [[ ! $python_kind || ! $runs_here ]] || { make_python && enter_python; } || exit
  check_needs "${build_needs[@]}"
  if choose_recipe; then
    # The recipe may hold a secret, so it is not an argument.
    # shellcheck disable=SC2016 # The inner shell expands it.
    printf %s "$recipe" | as_user sh -c 'muster_recipe=$(cat) && eval "$muster_recipe" </dev/null' build || exit
    ! has_built_rust || rustc=$(as_user rustc -V 2>/dev/null)
  fi
  check_built "$rustc"
}

# check_built [RUSTC]
check_built() {
  check_bin
  check_needs "${run_needs[@]}"
  { [[ ! $runs_here || $lacks_inputs ]] || check_program; } >"$run/.spare-built" && echo "rustc $1" >>"$run/.spare-built" && mv "$run/.spare-built" "$run/built"
}

# Cargo leaves that file in its target folder, whichever script has called it.
has_built_rust() {
  [[ $recipe =~ (^|[^[:alnum:]_])(cargo|rustc|maturin)($|[^[:alnum:]_]) || $(find . -maxdepth 4 -name .rustc_info.json) ]]
}

# check_needs [NAME FILES MESSAGE]...: each variable must be set, unless one of those files, which are sourced, may set it.
# shellcheck disable=SC2016 # The user's shell expands it.
check_needs() {
  local unset=()
  while [[ $runs_here ]] && (($# >= 3)); do
    (as_user "$BASH" --norc -p -c '[[ ${!0+set} ]]' "$1") || may_set "$1" "$2" || unset+=("$3")
    shift 3
  done
  ((${#unset[@]} == 0)) || fail "${unset[@]}"
}

# may_set NAME FILES: one that is not there yet may, and so may one that reads others.
may_set() {
  local file reads_more='(^|[[:space:];&|])((source|\.|eval|conda|module)[[:space:]]|(export|declare)[^=]*[$`])'
  while IFS= read -r file; do
    [[ $file ]] || continue
    file=${file/#\~/$HOME}
    [[ -r $file ]] && ! grep -av '^[[:space:]]*#' -- "$file" | grep -aqE "$1|$reads_more" || return 0
  done < <(echo "$2")
  return 1
}

runs_module() {
  [[ ${interpreter[*]} =~ \ (-[A-Za-z]*m|--module)$ ]]
}

check_bin() {
  ! runs_module || return 0
  [[ -f $bin ]] || fail "publish.bin is $bin, and there is no such file${recipe:+ after the build}. Ignored files are not published." \
    "For a module, or a program on PATH, write publish.command in its place."
  ((${#interpreter[@]} == 0)) && [[ ! -x $bin ]] || return 0
  [[ ! $(find -L "./$bin" -perm -100) ]] ||
    fail "$bin cannot be run on $HOSTNAME, as $PWD is mounted noexec. Set path to a folder on another disk."
  fail "$bin is not executable. Run chmod +x on it, or set run.interpreter."
}

# A command that is one plain word is started with no shell.
is_one_word() {
  [[ $command_line =~ ^([[:alnum:]_./+-]+)(\ \"\$@\")?$ ]] && program=${BASH_REMATCH[1]}
}

# Prints a note where a terminal would start another Python.
# shellcheck disable=SC2016 # One is for another shell, and one is a mark in the user's text.
check_program() {
  local program found other=''
  if is_one_word; then
    [[ $(on_path "$program") ]] && return
    [[ ! -f $program ]] || fail "$program cannot be run as it is. Begin the command with its interpreter, or make it executable and write ./${program#./}."
    [[ $program != python || ! $(on_path python3) ]] || fail "There is no python on PATH. Write python3."
    fail "There is no program $program${container:+ in the container}, on PATH or among the published files."
  fi
  ((${#interpreter[@]} > 0)) || return 0
  found=$(muster_fill_env "${env[@]}" && muster_fill_in "${interpreter[0]}" && on_path "$muster_text")
  [[ $container$python_kind$MUSTER_PATH || ${interpreter[0]} == */* || ($found && (${activate[*]} || ${interpreter[0]} != python*)) ]] ||
    other=$(as_user "$BASH" --norc -p -c "$(terminal_lines)"'; command -v -- "$0"' "${interpreter[0]}")
  [[ $other && $other != "$found" ]] && other="A terminal there finds $other. To use that, add worker_env_commands: [source ~/.bashrc]" || other=''
  [[ $found ]] || fail "run.interpreter is ${interpreter[0]/#'${host:HOME}'/\~}, which is not on the login's PATH. ${other:-Give its path; for several words, write a list}."
  [[ ! $other ]] || echo "note On $name, ${interpreter[0]} is $found. $other."
}

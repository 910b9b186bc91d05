# Gives each worker its own built copy of the published tree.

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
  local status
  add_base "$base"
  [[ ! -e $run/tree/.fdl-run.yml || $(held_nonce) == "$nonce" ]] || rm -f "$run/built"
  if [[ ! -e $run/built ]]; then
    fresh_tree || fail "Cannot copy the source to $run on $HOSTNAME."
    [[ ! $container ]] || { stop_build_in_container && chmod a+rwx "${run%/*}" 2>/dev/null; chmod -R a+rwX "$run" 2>/dev/null; }
    logged "$run/build.log" 7200 in_worker build/ build_tree
    status=$?
    [[ ! $container ]] || share_files "$container"
    [[ $status == 0 && -e $run/built ]] || { on_node 'stop_owned build/ 2'; fail_with "$run/build.log" $status "The build on $name"; }
    drop_unstarted
  fi
  if [[ $manifest ]]; then
    printf '%s\n' "$manifest" | put "$run/tree/.fdl-run.yml" || exit
    [[ $(held_nonce) == "$nonce" ]] || fail "$name is refused: it fetched run $(held_nonce), not $nonce. Run up again."
    record_baseline
  fi
  cat "$run/built"
}

# Nothing of an earlier build is kept but cargo's target folder, and with it the compiled dependencies.
# The sources are then made newer than it, so that cargo compiles them again whatever their dates were.
fresh_tree() {
  local last target
  # Ranks have written in one that was started.
  [[ ! -e $run/started ]] || mv "$run" "$run.$$" || return
  rm -rf "$run" && mkdir -p "$run" && cp -pPR "$folder/source" "$run/tree" || return
  last=$base/runs/$(cat "$base/last-built.$key" 2>/dev/null)/$key/tree
  for target in target "$cwd/target"; do
    [[ -e $last/$target/CACHEDIR.TAG && ! -e $run/tree/$target && -e $run/tree/${target%target}Cargo.toml ]] || continue
    cp -pPR "$last/$target" "$run/tree/$target" || rm -rf "${run:?}/tree/$target"
    [[ -e $folder/source/$cwd/$bin ]] || rm -f "$run/tree/$cwd/$bin"
    cp -fPR "$folder/source/." "$run/tree" || return
  done
}

# Earlier copies that no rank ever ran in hold nothing of the user's.
drop_unstarted() {
  local other
  echo "$nonce" >"$base/last-built.$key"
  for other in "$base"/runs/*/"$key"; do
    [[ $other == "$run" || -e $other/started ]] || { rm -rf "$other" && rmdir "${other%/*}"; } 2>/dev/null
  done
}

# Runs in the worker's environment.
build_tree() {
  local rustc=
  cd "$run/tree/$cwd" 2>/dev/null || fail "publish.cwd is $cwd, and the published tree has no such folder."
  [[ $recipe || ! -e Cargo.toml ]] || recipe='cargo build --release'
  export_paths
  if [[ $recipe ]]; then
    # The recipe may hold a secret, so it is not an argument.
    # shellcheck disable=SC2016 # The inner shell expands it.
    printf %s "$recipe" | as_user sh -c 'muster_recipe=$(cat) && eval "$muster_recipe" </dev/null' build || exit
    rustc=$(as_user rustc -V 2>/dev/null)
  fi
  [[ -f $bin ]] || fail "publish.bin is $bin, and there is no such file${recipe:+ after the build}. Ignored files are not published."
  if ((${#interpreter[@]} == 0)); then
    [[ -x $bin ]] || fail "$bin is not executable. Run chmod +x on it, or set run.interpreter."
  elif [[ $runs_here ]]; then
    is_on_path "${interpreter[0]}" ||
      fail "run.interpreter is ${interpreter[0]}, which is not on the login's PATH. Give its path; for several words, write a list."
  fi
  echo "rustc $rustc" >"$run/built"
}

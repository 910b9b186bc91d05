# A run's own copy of the published tree. A large file that the last run has not changed is taken over from it, and not
# copied again. The two share it from the build until that run has been stopped.

# The tree lies deep in folders that hold nothing else, so that no path such as ../../out meets a file of muster's.
# $run/tree is a link to it.
deep_tree=.8/.7/.6/.5/.4/.3/.2/.1/tree

fresh_tree() {
  local update=''
  empty_run && mkdir -p "$run/$deep_tree" && ln -s "$deep_tree" "$run/tree" || return
  [[ $OSTYPE != linux* || $is_resent ]] || { borrow_data 2>/dev/null; update=-u; }
  cp -pPR $update "$folder/source/." "$run/tree" && rm -f "$run/tree/.fdl-run.yml" && place_inputs && keep_cargo_target
}

# Ahead of a build. A sharer whose ranks have run keeps its logs.
empty_run() {
  if [[ -e $run/ran-in ]]; then
    rm -rf "$run"/{built,python,tree,tree-of,lender,.8} && : >"$run/baseline"
  else
    # Ranks have written in one that was started.
    { [[ ! -e $run/started ]] || mv "$run" "$run.$$"; } && rm -rf "$run" && mkdir -p "$run"
  fi && : >"$run/build.log"
}

# large_files TREE [TEST...]: "SIZE MODIFIED,MODE PATH" for each. The source gives each version of a file another date.
large_files() {
  local mode=%m
  # A container's files are opened to all.
  [[ ! $container ]] || mode=''
  (cd "$1" && LC_ALL=C find . -type f -size +64k ! -name '*.rs' ! -path $'*\n*' "${@:2}" -printf "%s %T@,$mode %p\n")
}

# on_each TREE COMMAND...: on the files that the input lists as large_files does.
on_each() {
  cut -d' ' -f3- | (cd "$1" && xargs -r -d '\n' "${@:2}")
}

borrow_data() {
  local lender current last
  read -r current <"$folder/current"
  read -r last <"$base/last-built.$key"
  lender=$base/runs/$current/$key
  [[ -e $lender/started ]] || lender=$base/runs/$last/$key
  [[ -e $lender/built && ! -e $lender/tree-of ]] && large_files "$folder/source" >"$run/.spare-large" && [[ -s $run/.spare-large ]] || return 0
  large_files "$lender/tree" | lines_of "$run/.spare-large" >"$run/borrowed" || return 0
  # What a build writes in a shared file would reach the lender's ranks too.
  ! will_build || { printf '%s\n' "$lender" copied >"$run/lender"; return; }
  echo "$lender" >"$run/lender" && : >"$lender/lent" && on_each "$lender/tree" cp -l --parents -t "$run/tree" <"$run/borrowed"
}

will_build() {
  (cd "$folder/source/$cwd" && choose_recipe) || { [[ $python_kind ]] && ! (find_python "$(python_place)".*); }
}

# Once the lender's ranks have stopped. What they have written stays theirs, and the rest is this run's alone.
settle_data() {
  local lender
  read -r lender 2>/dev/null <"$run/lender" || return 0
  { large_files "$lender/tree" | lines_of "$run/borrowed" | on_each "$lender/tree" rm -f; } 2>/dev/null
  # Those that it has written to, or still has under another name, are copied anew.
  grep -qx copied "$run/lender" || lines_of <(large_files "$run/tree" -links 1) -v <"$run/borrowed" |
    on_each "$folder/source" cp -p --remove-destination --parents -t "$run/tree" || return
  [[ ! $container ]] || chmod -R a+rwX "$run/tree" 2>/dev/null
  rm "$run/lender" && record_baseline
}

# Nothing of an earlier build is kept but cargo's target folder, and with it the compiled dependencies.
# The sources are then made newer than it, so that cargo compiles them again whatever their dates were.
keep_cargo_target() {
  local last target
  for target in target "$cwd/target"; do
    [[ -e $run/tree/${target%target}Cargo.toml && ! -e $run/tree/$target ]] || continue
    last=$base/runs/$(cat "$base/last-built.$key" 2>/dev/null)/$key/tree
    [[ -e $last/$target/CACHEDIR.TAG ]] || continue
    cp -pPR "$last/$target" "$run/tree/$target" || rm -rf "${run:?}/tree/$target"
    [[ -e $folder/source/$cwd/$bin ]] || rm -f "$run/tree/$cwd/$bin"
    (cd "$folder/source" && find . -type f \( ! -size +64k -o -name '*.rs' \) -print0) | (cd "$run/tree" && xargs -0 touch -c) || return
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

# A store is a folder that ranks have written in: a worker's run, an output folder, what lies beside that among our own
# files, a copy that outputs.sh has made of one of those two, or what elsewhere.sh has saved. It is deleted only on a
# verdict. The controller gives one for a listing once it has copied from it, so a store that has changed since has none.

# each_store FUNCTION: calls it with each store, and with base set.
each_store() {
  local base store
  find_bases
  for base in "${all_bases[@]}"; do
    [[ $base == /* ]] || base=$HOME/$base
    for store in "$base"/runs/*/*; do
      [[ ! -e $store/started ]] || "$1" "$store" </dev/null || return
    done
    for store in "$base/output" "$base" "$base"/runs/*/.{output,beside,elsewhere}.*; do
      [[ ! -e $store ]] || ! is_written_in "$store" || "$1" "$store" </dev/null || return
    done
  done
}

is_written_in() (
  ! enter_store "$1" || ((${#names[@]} > 0))
) 2>/dev/null

# enter_store STORE: for a subshell. Sets names to all in it that is not muster's own, and a run's logs come first.
enter_store() {
  local LC_ALL=C name
  names=()
  shopt -s dotglob nullglob
  cd "$1" && [[ -r . ]] || return
  if [[ $1 == "$base" ]]; then
    # No rank runs in the controller's own folder.
    [[ $base == */.controller/* ]] || for name in * runs/* runs/*/*; do is_of_stack "$name" || names+=("./$name"); done
  elif is_run_store "$1"; then
    names=(./rank-*)
    # Nothing has run in one that waits, whose inputs may be half in place.
    [[ -e waiting && ! -e rank-0.began ]] || for name in *; do is_of_run "$name" || names+=("./$name"); done
  else
    names=(./*)
  fi
}

is_run_store() {
  [[ $1 == "$base"/runs/*/[!.]* ]]
}

# These two name what muster puts in a stack's folder and in a run's. Whatever they do not name is the user's.
is_of_stack() {
  case $1 in
    runs/.python/* | runs/*/.output.* | runs/*/.beside.* | runs/*/.elsewhere.*) ;;
    runs/*/*) [[ -L ${1%/*} || -e $1/started || -e $1/build.log ]] ;;
    runs/*) [[ -d $1 && ! -L $1 ]] ;;
    runs | output | source | inputs | project | nodes | network | machine | mounts | board | inherited | guests | jobs | probe | uv | .outputs-* | *.[0-9]*.tmp) ;;
    kit.sh | bases | builder | claimed | collect | collect-limit | current | docker | docker.new | gpus-kept | last-built.* | replacing | silence | timeouts) ;;
    # What format 2 has left on a joiner.
    outbox | source.whole | copied.* | delivered.* | verdicts.* | matched.* | copying | copying.lock | checkpoint.lock) ;;
    *) false ;;
  esac
}

is_of_run() {
  case $1 in
    rank-*) ;;
    sets) [[ -e sets/path ]] ;;
    built | build.log | baseline | started | cwd | container | collect-before | collected | supervisor.log | taken | \
      attempt | ready | halt | stop | lost | over | told | verdict | flodl.said | delivered | refused | unsent | asked | pulled | .spare-* | \
      python | hostfile | lacks-uv | lender | borrowed | lent | generation | grace | active | active.next | stalled | pid-* | \
      job | waiting | tree-of | ran-in | has-sharers) [[ ! -d $1 ]] ;;
    *) false ;;
  esac
}

# list_paths PATH...: "KIND SIZE MODIFIED CHANGED PATH" and a link's target, each ended by NUL. Kind x cannot be read.
# With with_modes set, "MODE,INODE" takes the place of CHANGED. With follows set, a PATH that is a link is followed.
list_paths() {
  local facts='%s %T@ %C@ %p\0%l\0'
  [[ ! $with_modes ]] || facts='%s %T@ %m,%i %p\0%l\0'
  if [[ $OSTYPE == linux* ]]; then
    find ${follows:+-H} "$@" -type d ! \( -readable -executable \) -printf "x $facts" -prune -o -printf "%y $facts"
    return
  fi
  # A Mac's find has no -printf.
  perl -MTime::HiRes=lstat -e 'my ($with_modes, $follows) = splice @ARGV, 0, 2;
  sub show {
    my ($path, $itself, $folder) = @_;
    my @all = lstat $itself or exit 1;
    my @facts = (@all[7, 9], $with_modes ? sprintf("%o,%s", $all[2] & 07777, $all[1]) : $all[10]);
    my $kind = -l $itself ? "l" : -f _ ? "f" : !-d _ ? "p" : -x _ && opendir($folder, $path) ? "d" : "x";
    print "$kind @facts $path\0", readlink($itself), "\0";
    show("$path/$_", "$path/$_") for $kind eq "d" ? grep { !/^\.\.?\z/ } readdir $folder : ();
  } show($_, $follows ? "$_/." : $_) for @ARGV' -- "$with_modes" "$follows" "$@"
}

# Where the listing is not whole, the store is of kind x.
list_store() (
  local LC_ALL=C
  # NFS tells of another host's write only once the file is opened.
  [[ ! -e $1/has-sharers ]] || find "$1/.8" -type f -exec head -qc0 {} +
  { enter_store "$1" && { ((${#names[@]} == 0)) || list_paths "${names[@]}"; } && list_checkpoint "$1"; } || printf 'x 0 0 0 .\0\0'
) 2>/dev/null

# A checkpoint folder that is not parked is listed where its link is.
list_checkpoint() {
  local run sets kept real place role
  use_sets "$1" && [[ (! -e $1/waiting || -e $1/rank-0.began) && ($role == holder || $role == copy) && -L $kept && -d $kept ]] || return 0
  follows=1 list_paths ".${kept#"$1"}"
}

# Prints delete, keep, or nothing.
verdict_on() {
  local sum=(sha256sum) fingerprint
  command -v sha256sum >/dev/null || sum=(shasum -a 256)
  [[ ! $verdicts ]] || read -r fingerprint _ < <({ printf %s "$1" && list_store "$1"; } | "${sum[@]}")
  if [[ $fingerprint && $verdicts == *"$fingerprint:delete"* ]]; then
    echo delete
  elif [[ $keep_rest || ($fingerprint && $verdicts == *"$fingerprint:keep"*) ]]; then
    echo keep
  fi
}

kept_folder() {
  printf %s "${base%.muster/*}muster-kept/${base##*.muster/}"
}

keep_store() {
  [[ $1 != "$base/output" ]] || { keep_path "$1" && { cp "$folder/current" "$(kept_folder)/.output-of" 2>/dev/null || :; }; return; }
  [[ $1 == "$base" ]] || { keep_path "$1"; return; }
  (enter_store "$1" && for name in "${names[@]}"; do keep_path "$base/${name#./}" || exit; done)
}

# keep_path PATH: moves it out of the stack's folders, and points its absolute links at the new place.
keep_path() {
  local kept to link target
  kept=$(kept_folder) && to=$kept${1#"$base"}
  [[ ! -e $to ]] || to=$to.$$
  mkdir -p "${to%/*}" && chmod 700 "$kept" && mv "$1" "$to" || return
  while IFS= read -r -d '' link; do
    target=$(readlink "$link")
    [[ $target != "$base"/* ]] || ln -sfn "$kept${target#"$base"}" "$link"
  done 2>/dev/null < <(find "$to" -type l -print0 2>/dev/null)
  return 0
}

judge_store() {
  case $(verdict_on "$1") in
    delete) ;;
    keep) to_keep+=("$base" "$1") ;;
    *) return 3 ;;
  esac
}

# Status 3 asks for a copy.
check_stores() {
  local to_keep=()
  each_store judge_store
}

# Leaves only stores that may be deleted, and names the folders that hold the rest. Status 3 asks for a copy first.
settle_stores() {
  local base size to_keep=()
  # Someone who cleans a host by hand has no verdicts.
  [[ ${verdicts+given} ]] || keep_rest=1
  park_places && each_store judge_store || return
  set -- "${to_keep[@]}"
  while (($# > 0)); do
    base=$1 && keep_store "$2" && shift 2 || return
  done
  find_bases
  for base in "${all_bases[@]}"; do
    [[ $base == /* ]] || base=$HOME/$base
    [[ -d $(kept_folder) ]] || continue
    read -r size _ < <(LC_ALL=C du -sh "$(kept_folder)" 2>/dev/null)
    printf '\nmuster-kept-size %s\nmuster-kept %s\n' "$size" "$(kept_folder)"
  done
}

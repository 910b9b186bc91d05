# A store is a folder that ranks have written in: a worker's run, or an output folder. It is deleted only on a verdict.
# The controller gives one for a listing once it has copied from it, so a store that has changed since has none.

# each_store FUNCTION: calls it with each store, and with base set.
each_store() {
  local base store
  while IFS= read -r base; do
    [[ $base == /* ]] || base=$HOME/$base
    for store in "$base"/runs/*/*; do
      [[ ! -e $store/started ]] || "$1" "$store" </dev/null || return
    done
    [[ ! -e $base/output || ! $(ls -A "$base/output" 2>&1) ]] || "$1" "$base/output" </dev/null || return
  done < <(bases)
}

# list_paths PATH...: "KIND SIZE MODIFIED CHANGED PATH" and a link's target, each ended by NUL. Kind x cannot be read.
list_paths() {
  local facts='%s %T@ %C@ %p\0%l\0'
  if [[ $OSTYPE == linux* ]]; then
    find "$@" -type d ! \( -readable -executable \) -printf "x $facts" -prune -o -printf "%y $facts"
    return
  fi
  # A Mac's find has no -printf.
  perl -MTime::HiRes=lstat -e 'sub show {
    my ($path, $folder) = @_;
    my @facts = (lstat $path)[7, 9, 10];
    defined $facts[0] or exit 1;
    my $kind = -l $path ? "l" : -f _ ? "f" : !-d _ ? "p" : -x _ && opendir($folder, $path) ? "d" : "x";
    print "$kind @facts $path\0", readlink($path), "\0";
    show("$path/$_") for $kind eq "d" ? grep { !/^\.\.?\z/ } readdir $folder : ();
  } show($_) for @ARGV' -- "$@"
}

# A run's logs come first, and its other records are left out. Where the listing is not whole, the store is of kind x.
list_store() (
  local LC_ALL=C name names=()
  shopt -s dotglob nullglob
  { cd "$1" && [[ -r . ]]; } || { printf 'x 0 0 0 .\0\0' && exit; }
  [[ $1 == */output ]] || names=(./rank-*)
  for name in *; do
    [[ $1 == */output ]] || case $name in
      rank-* | built | build.log | baseline | started | cwd | container | collect-before | collected | supervisor.log) continue ;;
      attempt | ready | halt | stop | lost | over | told | verdict | flodl.said | delivered | refused | unsent | asked | pulled | .spare-*) continue ;;
      python | hostfile | lacks-uv | lender | borrowed | lent | sets | generation | grace | active | stalled | pid-*) continue ;;
    esac
    names+=("./$name")
  done
  ((${#names[@]} == 0)) || list_paths "${names[@]}" || printf 'x 0 0 0 .\0\0'
) 2>/dev/null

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

# keep_store STORE: moves it out of the stack's folders, and points its absolute links at the new place.
keep_store() {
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
  local base to_keep=()
  # Someone who cleans a host by hand has no verdicts.
  [[ ${verdicts+given} ]] || keep_rest=1
  each_store judge_store || return
  set -- "${to_keep[@]}"
  while (($# > 0)); do
    base=$1 && keep_store "$2" && shift 2 || return
  done
  while IFS= read -r base; do
    [[ $base == /* ]] || base=$HOME/$base
    [[ ! -d $(kept_folder) ]] || printf '\nmuster-kept %s\n' "$(kept_folder)"
  done < <(bases)
}

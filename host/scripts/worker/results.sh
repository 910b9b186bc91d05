# Tells the controller what the stores hold, and by which rule it is to be copied back.

# The file collect has run.collect's patterns, and is absent where that is not set.
# No pattern starts with a slash. The rule /all stands for no file, and / ends each rule.
read_rule() {
  read_file rule "$folder/collect" || rule=/all
  rule=${rule:+$rule$'\n'}/
}

set_rule() {
  local rule
  read_rule
  [[ $rule == "$(rule_of_claim)"$'\n/' || ($logs_only && $rule == /) ]] || each_run '' remember_rule
  if [[ $logs_only ]] || ((${#collect[@]} > 0)); then rule_of_claim | put "$folder/collect"; else rm -f "$folder/collect"; fi || return
  if [[ $collect_limit ]]; then echo "$collect_limit" | put "$folder/collect-limit"; else rm -f "$folder/collect-limit"; fi
}

rule_of_claim() {
  [[ $logs_only ]] || printf '%s\n' "${collect[@]:-/all}"
}

# What a run's earlier rules name is still copied.
remember_rule() {
  printf '%s\n' "$rule" >>"$1/collect-before" || exit
}

# Pairs of fields, each ended by NUL: a tag and its value, or a file as list_paths gives it.
inventory() {
  local shared='' adopted='' unsaved rule limit current
  # The deletes use the host's own copy of the scripts, which must list the stores as this one does. The disk may be full.
  [[ $dry || ! -e $folder/kit.sh ]] || holds "$folder/kit.sh" "muster_version=$muster_version" || (open_site) 2>/dev/null
  [[ $dry || (! -d $folder/machine && ! -e $folder/docker) ]] || unsaved=$(save_elsewhere 2>&1 >/dev/null) && unsaved=''
  read_rule
  read_file limit "$folder/collect-limit"
  read_file current "$folder/current"
  printf '%s\0' now "${EPOCHSECONDS:-$(date +%s)}" rule "$rule" limit "$limit" current "$current"
  [[ ! -d $folder/machine ]] || printf 'rented\0\0'
  each_store describe_store && { [[ ! $adopts ]] || each_run "$adopts" describe_owners_store; } && printf 'whole\0\0'
}

describe_store() {
  [[ $base == "$described_base" ]] || described_base=$base real_base=$(cd "$base" && pwd -P) kept_base=$(kept_folder)
  printf '%s\0' store "$1" base "$base" real "$real_base" kept "$kept_base"
  ! is_run_store "$1" || describe_run "$1"
  printf 'files\0\0'
  list_store "$1"
  list_caches "$1"
  printf 'baseline\0\0'
  [[ $1 != "$base/output" ]] || cat "$base/.outputs-inputs" 2>/dev/null
  ! is_run_store "$1" || { cat "$1/baseline" || baseline_of_format_1 "$1"; printf 'records\0\0' && (cd "$1" && list_paths ./started ./built); } 2>/dev/null
  return 0
}

# The tags that begin as the Cache Directory Tagging Specification asks.
list_caches() (
  enter_store "$1" && ((${#names[@]} > 0)) &&
    find "${names[@]}" -name CACHEDIR.TAG -type f -exec grep -q '^Signature: 8a477f597d28d172789f06886806bc55' {} ';' -exec printf 'cache\0%s\0' {} ';'
) 2>/dev/null

describe_run() {
  local above=${1%/*} container='' cwd earlier_rules
  read_file cwd "$1/cwd" || cwd=$(cwd_of_format_1 "$1")
  read_file earlier_rules "$1/collect-before"
  printf '%s\0' cwd "$cwd" before "$earlier_rules"
  [[ ! -e $1/generation ]] || printf '%s\0' generation "$(<"$1/generation")"
  [[ ! -e $1/sets ]] || printf '%s\0' checkpoint "$(<"$1/sets/path")"
  (describe_checkpoint "$1")
  [[ ! -e $1/tree-of ]] || printf '%s\0' owner "$(tail -n 1 "$1/tree-of")"
  [[ ! -e $1/lent ]] || printf 'lent\0\0'
  ! holds "$base/last-built.${1##*/}" "${above##*/}" || printf 'newest\0\0'
  [[ ! $unsaved ]] || printf '%s\0' missing "$unsaved"
  ! is_supervised "$1" || printf 'live\0\0'
  [[ $dry || ! -s $1/container ]] || container=$(<"$1/container")
  [[ ! $container || $shared == *"/$container/"* ]] || { shared+=/$container/ && share_files "$container" 2>/dev/null; }
}

# Where the checkpoint folder is in the store and on the host, and which worker has the run's.
describe_checkpoint() {
  local holder
  use_sets "$1" && read -r _ _ _ _ holder <"$sets/about" || return 0
  printf '%s\0' checkpoint-link "${kept#"$1"}" checkpoint-real "$real"
  [[ $role == holder || $role == copy ]] || printf '%s\0' checkpoint-holder "$holder"
}

# What the tree held before any rank ran in it. The rest is theirs. A sharer that has changed trees has emptied it.
record_baseline() {
  [[ ! -e $run/started || (-e $run/baseline && ! -s $run/baseline) ]] || return 0
  (cd "$run" && list_paths ./tree ./.8 2>/dev/null) | put "$run/baseline" || fail "Cannot write to $run on $HOSTNAME. Is the disk full?"
}

# Of the runs before this one, the last two stay, and any that has no verdict.
prune_runs() {
  local other store kept=0
  while IFS= read -r other; do
    other=${other%/started}
    if [[ $other == "$run" ]] || ((++kept <= 2)); then continue; fi
    for store in "$other" "${other%/*}"/.{output,beside,elsewhere}.*; do
      [[ ! -e $store ]] || case $(verdict_on "$store") in
        delete) chmod -R u+rwX "$store"; rm -rf "$store" ;;
        keep) keep_store "$store" ;;
      esac
    done
    rmdir "${other%/*}"/.elsewhere.* "${other%/*}"
  done < <(ls -td "$base"/runs/*/"$key"/started)
} 2>/dev/null

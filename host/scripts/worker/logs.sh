# Finds and reads the logs on a host.

# "log NAME PATH" for each log of the step.
list_logs() {
  local base each name
  case $step in
    ranks) each_run "$nonce" list_rank_logs ;;
    setup)
      for each in "$folder/machine/setup.log" "$folder"/nodes/*/{docker,setup}.log; do
        name=${each%/*}
        [[ ! -e $each ]] || echo "log ${name##*/} $each"
      done
      ;;
    *)
      find_bases
      for base in "${all_bases[@]}"; do
        # The newest, which may be of a publish that failed.
        name=$(ls -td "$base"/runs/*/*/"$step.log" 2>/dev/null) || continue
        name=${name%%$'\n'*}
        for each in "${name%/*/*}"/*/"$step.log"; do
          name=${each%/*}
          echo "log ${name##*/} $each"
        done
      done
      ;;
  esac
}

list_rank_logs() {
  local each name
  for each in "$1"/rank-*.log; do
    name=${each##*/rank-}
    [[ ! -e $each ]] || echo "log ${name%.log} $each"
  done
}

print_file() {
  tail -n "$lines" "$file"
}

# A line "more INDEX OFFSET COUNT", then that many bytes, for each file in offsets, which holds a path and an offset
# for each. An empty offset stands for the last lines.
read_on() {
  local index=0 size from count
  set -- "${offsets[@]}"
  while (($# > 0)); do
    if size=$(wc -c 2>/dev/null <"$1"); then
      from=${2:-$((size - $(head -c $((size)) "$1" 2>/dev/null | tail -n "$lines" | wc -c)))}
      ((from <= size)) || from=0
      count=$((size - from < bytes ? size - from : bytes))
      echo "more $index $from $count"
      ((count == 0)) || tail -c "+$((from + 1))" "$1" | head -c $count
    fi
    index=$((index + 1))
    shift 2
  done
}

# The end of one rank's log.
print_log() {
  each_run "$nonce" print_if_here
}

print_if_here() {
  [[ ! -e $1/rank-$rank.log ]] || tail -c "$bytes" "$1/rank-$rank.log" | tail -n "$lines"
}

# "pid RANK PID BEGAN" for each rank's process, and "printed RANK TIME LINE" for each log that is not empty.
describe_ranks() {
  each_run "$nonce" describe_own_ranks
  echo "now $(date +%s)"
}

describe_own_ranks() {
  local file rank
  for file in "$1"/pid-*; do
    [[ ! -s $file ]] || echo "pid ${file##*-} $(<"$file") $(date -r "$file" +%s)"
  done
  for file in "$1"/rank-*.log; do
    rank=${file##*-}
    [[ ! -s $file ]] || echo "printed ${rank%.log} $(date -r "$file" +%s) $(tail -c 8192 "$file" | tr '\r\0' '\n ' | grep -a '[^[:space:]]' | tail -n 1)"
  done
}

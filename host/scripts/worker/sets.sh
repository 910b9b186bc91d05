# The first worker watches the run's checkpoint folder, and copies it whenever whole.awk finds it whole. Each copy is a
# set. These are in $run/sets:
#   kept/LABEL  a set: its files, its listing, what whole.awk then knew, and which save it has
#   order       the labels of the newest set and of the one before, and how many attempts have failed on them
#   judgement   whole.awk's last output
#   why         since when, and why, the folder has not been whole
#   settled     see settled_attempt. It and closing, by which the keeper says how the run has ended, take no new room
#   outcome      is there once the ranks have ended, and the folder has been judged for the last time

# It runs beside the keeper.
tend_sets() {
  local said settled ending sight='' looked='' taken='' taken_saves='' may_take_at=0 may_amend_at=0 judged=whole
  export LC_ALL=C
  read_order
  until read -r ending <"$sets/closing" && [[ $ending ]]; do
    said="${first_attempt:-0} run"
    [[ ! $cohort ]] || read_board
    take_deliveries
    read_state
    if [[ $said == *settle && $settled != "$said" ]]; then
      settled=$said
      settle_folder || said='failed settle'
      overwrite "$sets/settled" "${said% *}"
    elif [[ $said == *run && $state != failing && ! -e $run/stop ]]; then
      look_at_folder
    fi
    offer_to_copies
    # A large folder is looked at less often.
    nap $((${#sight} / 500000)).3
  done
  take_deliveries
  close_sets "$ending"
}

# The last attempt after which the folder has been made whole, or failed.
settled_attempt() {
  local word
  read -r word <"$run/sets/settled" && echo "$word"
}

# Sets current to the set that the ranks have started from, or have saved since. Failures go through the two in turn.
read_order() {
  read -r newest earlier failures <"$sets/order"
  [[ $earlier != - ]] && ((failures % 2)) && current=$earlier || current=$newest
}

# write_order NEWEST EARLIER FAILURES
write_order() {
  local each
  echo "$*" | put "$sets/order" && read_order || return
  for each in "$sets"/kept/*; do [[ ${each##*/} == "$1" || ${each##*/} == "$2" ]] || remove_copy "$each"; done
}

look_at_folder() {
  local last=$sight open open_here='' began saves
  sight=$(sight_of "$kept")
  # The supervisors' lists may be late, so what has yet to count as whole is looked for here too.
  [[ $judged == whole ]] || open_here=$(open_files)
  open=$(list_open; is_merging)
  [[ $sight == "$last" ]] || : >"$sets/written"
  [[ $sight != "$last" || $open != "$looked" || $judged == waiting ]] && looked=$open && judge_folder running
  [[ $judged == whole && $sight != "$taken" ]] || return 0
  [[ $(<"$sets/listing") != "$(<"$sets/base")" ]] || { taken=$sight && return; }
  saves=$(judged_lines save | sort)
  read_clock
  began=$uptime
  if [[ $saves != "$taken_saves" ]]; then ((began >= may_take_at)); else ((began >= may_amend_at)); fi && keep_set || return 0
  read_clock
  # The copies take a third of the time at most, and far less where only a log has grown.
  taken=$sight taken_saves=$saves may_take_at=$((uptime + 2 * (uptime - began - 1))) may_amend_at=$((uptime + 5 + 20 * (uptime - began)))
}

list_open() {
  cat "$place"/open/* 2>/dev/null
  [[ ! $open_here ]] || echo "$open_here"
}

judged_lines() {
  LC_ALL=C grep -a "^$1"$'\2' "$sets/judgement" | LC_ALL=C cut -d$'\2' -f2-
}

# judge_folder STATE: sets judged, and sight to what it has judged.
judge_folder() {
  local now ranks why rest=0.8
  [[ ! -d $sets/delivered ]] || rest=2
  [[ ! $container ]] || share_checkpoint
  [[ $1 == running && ! $container ]] || sight=$(sight_of "$kept")
  now=$(time_for_saves)
  read -r _ _ ranks _ <"$sets/about"
  {
    cat "$sets/judgement"
    list_open | sed $'s/^/open\2/'
    paths_in <"$sets/received" | sed $'s/^/received\2/'
    echo "$sight" | without_inodes | files_in | lines_beyond "$sets/listing" | paths_in | describe_contents
    echo "$sight"
  } | awk -v now="$now" -v ranks="$ranks" -v rest=$rest -v state="$1" -v is_merging="$(is_merging "$1")" "$awk_whole" >"$sets/judgement.next" &&
    mv -f "$sets/judgement.next" "$sets/judgement" && echo "$sight" | without_inodes | { grep -a . || :; } >"$sets/listing" &&
    IFS=$'\2' read -r judged why <"$sets/judgement" || judged=waiting why="there is no room to note what it holds"
  note_why "$why"
}

# The nodes of a Slurm cluster take the folder over from one another, and have only the date in common.
time_for_saves() {
  ! is_login_node || { date +%s.%N && return; }
  cut -d' ' -f1 /proc/uptime 2>/dev/null || date +%s
}

note_why() {
  local since
  [[ $1 ]] || { [[ ! -e $sets/why ]] || rm -f "$sets/why"; return 0; }
  read -r since _ 2>/dev/null <"$sets/why" || since=$(time_for_saves)
  echo "${since%.*} $1" >"$sets/why"
}

# For each path of the input: how it begins if it is text, and whether it is a zip file with no end, as torch.save may leave.
describe_contents() {
  local path
  while IFS= read -r path; do
    if read_head "$kept/${path//$'\1'/$'\n'}"; then
      printf 'head\2%s\2%s\n' "$path" "${head//$'\n'/$'\1'}"
    elif [[ $head == $'PK\3\4'* ]] && ! tail -c 1000 "$kept/${path//$'\1'/$'\n'}" | grep -aq $'PK\5\6'; then
      printf 'cut\2%s\n' "$path"
    fi
  done 2>/dev/null
}

# read_head FILE: sets head to its first bytes, and is true if those are text.
read_head() {
  local LC_ALL=C control=$'[\001-\010\016-\032]'
  head=''
  [[ -f $1 && ! -L $1 ]] || return
  ! IFS= read -r -d '' -n 256 head <"$1" || ((${#head} == 256)) || return
  [[ ! $head =~ $control ]]
}

# saves_in MEMORY FIELD: of whole.awk's line about the saves.
saves_in() {
  local fields
  IFS=$'\2' read -ra fields < <(grep -a ^saves "$1")
  echo "${fields[$2 - 1]:-0}"
}

# Copies what has been judged. It fails if any of that but a log has changed since.
keep_set() {
  local label draft from=$sets/kept/$current is_new=''
  [[ $(saves_in "$sets/judgement" 5) == "$(saves_in "$from/memory" 5)" ]] || is_new=1
  # Only a new save takes the place of a set that an attempt has failed on.
  [[ $is_new || $current == "$newest" ]] || return 0
  label=$(new_password) && draft=$sets/kept/$label || return
  if ! { link_copy "$from/files" "$draft/files" && copy_judged "$draft"; } 2>"$sets/error"; then
    [[ ! -s $sets/error ]] || { note_why "it could not be copied: $(tail -n 1 "$sets/error")"; read_clock; may_take_at=$((uptime + 3)) may_amend_at=$((uptime + 3)); }
    remove_copy "$draft"
    return 1
  fi
  if [[ $is_new ]]; then
    echo "$label" >"$draft/save" && write_order "$label" "$current" 0
  else
    cp "$from/save" "$draft" && write_order "$label" "$earlier" "$failures"
  fi && cp "$sets/listing" "$sets/safe" && note_why ''
}

# copy_judged SET
copy_judged() {
  { [[ ! -d $kept ]] && remove_copy "$1/files" && mkdir "$1/files"; } || make_like "$kept" "$1/files" "$sets/listing" || return
  [[ ! $(judged_lines save | lines_beyond <(listing_of "$kept")) && ! $(judged_lines save | lines_beyond <(listing_of "$1/files")) ]] || return
  mend_links "$1/files" && date_folders "$kept" "$1/files" <"$sets/listing" && listing_of "$1/files" >"$1/listing" || return
  grep -aE $'^(saves|slot|mark)\2' "$sets/judgement" >"$1/memory" && cp "$sets/received-upto" "$1" || return
  # After a power cut, a file that was not flushed may have its size and not its contents.
  [[ $OSTYPE != linux* ]] || grep -a '^f ' "$1/listing" | lines_beyond "$from/listing" | paths_in | on_paths "$1/files" sync
}

# mend_links COPY: a link by this host's own path would lead nowhere on another.
mend_links() {
  make_links_relative "$1" "$real" "$kept" "$(cd "$kept" 2>/dev/null && pwd -P)" "$(cd "${kept%/*}" && pwd -P)/${kept##*/}"
}

# judge_ended STATE: sets has_failed_on_set if the ranks have written nothing but logs.
judge_ended() {
  has_failed_on_set=''
  judge_folder "$1"
  [[ $judged != whole || $(judged_lines save | sort) != "$(sort "$sets/began")" ]] || has_failed_on_set=1
}

# settle_folder [STATE]: between two attempts. With a state, it is Slurm that has ended the first, and no set is to blame.
settle_folder() {
  local why
  judge_ended "${1:-killed}"
  [[ ! $1 ]] || has_failed_on_set=''
  [[ $judged == whole ]] || { read -r _ why <"$sets/why" && tell_ranks_log "a checkpoint was left unfinished, as $why, so the ranks go back to the last whole one"; }
  for _ in 1 2 3 4; do
    [[ $judged != whole && $(judged_lines drop) ]] || break
    drop_unfinished && judge_folder killed
  done
  [[ $judged != whole ]] || keep_set || [[ ! -d $sets/delivered ]] || judged=waiting
  if [[ $has_failed_on_set && $earlier != - ]]; then
    write_order "$newest" "$earlier" $((failures + 1)) || return
    why='the newest again'
    # The next save takes the newest set's place, and what that has is not to be lost.
    [[ $current == "$newest" ]] || { why='the one before' && : >"$sets/safe"; }
    tell_ranks_log "the ranks failed before they saved anything, so their checkpoint may be at fault, and they take $why"
    judged=unfinished
  fi
  [[ $judged == whole ]] || go_back || return
  begin_attempt
}

# resume_sets STATE: for the next step of a Slurm job.
resume_sets() {
  local sets kept real place role newest earlier current failures sight judged has_failed_on_set
  export LC_ALL=C
  use_sets "$run" && read_order || return
  # A node that was cut off may yet flush what it had buffered. That is to go to files which are no longer the folder's.
  [[ $1 != killed ]] || { cp -a "$real" "$sets/renewed" && mv "$real" "$sets/stale" && mv "$sets/renewed" "$real"; }
  remove_copy "$sets/renewed" && remove_copy "$sets/stale"
  settle_folder "$1" && rm -f "$sets"/{outcome,ranks-ended} && overwrite "$sets/closing" '' && overwrite "$sets/settled" ''
}

# An unfinished save under new names is set aside, and the rest stays.
drop_unfinished() {
  judged_lines drop >"$sets/dropped"
  awk -F'\002' 'FILENAME == ARGV[1] { dropped[$0]; next }
    { for (path = substr($1, index($1, " ./") + 1); path != "."; sub(/\/[^\/]*$/, "", path)) if (path in dropped) next } 1' \
    "$sets/dropped" "$sets/listing" >"$sets/staying" && set_aside "$sets/staying" && on_paths "$kept" rm -rf <"$sets/dropped"
}

go_back() {
  local from=$sets/kept/$current
  set_aside "$from/listing" && make_like "$from/files" "$kept" && cp "$from/memory" "$sets/judgement" && : >"$sets/listing" &&
    cp "$from/listing" "$sets/safe"
}

begin_attempt() {
  rm -f "$place"/open/* "$sets/why" && : >"$sets/received" && : >"$sets/received-upto" && : >"$sets/kept/$current/received-upto" || return
  [[ ! $container ]] || chmod -R a+rwX "$kept/" 2>/dev/null
  judge_folder restored
  judged_lines save >"$sets/began" && cp "$sets/listing" "$sets/base" && : >"$sets/seen" && offer_to_copies anew
}

# close_sets STATE: failed is as killed, where every worker is known to have ended by itself.
close_sets() {
  judge_ended "${1/failed/killed}"
  [[ $judged != whole ]] || keep_set || { [[ -e $sets/why ]] || note_why "it changed while it was copied"; }
  [[ $1 != failed || ! $has_failed_on_set ]] || write_order "$newest" "$earlier" $((failures + 1))
  : >"$sets/outcome"
}

# For hold_folder. The controller has put the sets that it has in inherited/checkpoint, from the newest.
restore_sets() {
  local index from newest earlier current sight judged
  export LC_ALL=C
  for index in "${!labels[@]}"; do
    from=$folder/inherited/checkpoint/$index
    plant_set "${labels[index]}" "$from" "${saves[index]}" "${memories[index]}" || return
  done
  if ((${#labels[@]} == 0)); then
    # With no set, what the earlier ranks have left may be a part of a save.
    [[ -e $run/started ]] && from=$folder/source/$cwd/$checkpoint || from=$kept
    labels=(start) failures=0
    plant_set start "$from" start '' || return
  fi
  [[ -e $run/started ]] || listing_of "$kept" >"$sets/safe"
  write_order "${labels[0]}" "${labels[1]:--}" "${failures:-0}" && go_back && begin_attempt && rm -rf "$folder/inherited/checkpoint"
}

# plant_set LABEL FOLDER SAVE MEMORY
plant_set() {
  local to=$sets/kept/$1
  mkdir -p "$to/files" && { [[ $2 == "$kept" || $1 == start ]] || link_copy "$2" "$to/files"; } || return
  [[ ! -d $2 ]] || make_like "$2" "$to/files" || return
  [[ $1 != start || $2 != "$folder"/source/* ]] || each_input lay_checkpoint_input "$to/files" || return
  listing_of "$to/files" >"$to/listing" && echo "$3" >"$to/save" && printf %s "$4" | base64 -d >"$to/memory"
}

# For inputs that have come since restore_sets.
replant_start() (
  export LC_ALL=C
  [[ -d $sets/kept/start ]] || exit 0
  remove_copy "$sets/kept/start" && plant_set start "$kept" start '' && listing_of "$kept" >"$sets/safe" && read_order && go_back && begin_attempt
)

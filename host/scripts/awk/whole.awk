# Tells whether a checkpoint folder holds only whole saves. It is a pure function from a look at the folder, and its own
# last output, to a verdict. It runs on the host, since a restart must work with the controller off.
#
# A file is whole once it is closed and the program has outlived it, or it has the size of the one before. A save is whole
# once it has its framework's mark, and every file that the saves before it had. Logs are no part of any save.
#
# Variables: now, in seconds; ranks, of the run; rest, the seconds for which a write must have stood; is_merging, if a
# worker may have writes that are not here yet; and state, which is running, killed, stopped, succeeded or restored.
# Input: the lines of sight_of, the last output, and "open", "cut", "received" and "head" with a path each.
# Output: "whole", "unfinished" or "waiting", with the reason; "save" and the line of each file that is no log;
# "drop" and each path that can be removed to leave an earlier save; and what it remembers. Of that, "saves" has the count
# of writes, then in its fifth field the write with which the latest save began, and in its sixth the time until which
# that save may only have paused, if no save before it shows its shape.
#
# A slot is a file that is written again and again, or all the files whose paths differ only in their numbers. A group is
# the slots that have always been written together. It is level when each has been written as often as the others.

BEGIN {
  FS = OFS = "\002"
  CONVFMT = OFMT = "%.6f"
  # A write that has failed is followed by the program's end, which takes a while.
  OUTLIVES_SLOW = 3
  OUTLIVES_SMALLER = 10
  LONGEST_DRAFT = 30
  OUTLIVES_NEW = 10
  MOST_PAUSES = 8
  # In bytes. Settings and metrics are no larger.
  SMALL = 65536
  hex = "[0-9a-f]"
  NUMBER = hex hex hex hex hex hex hex hex "+|[0-9]+"
  saves = last_group = open_group = save_began = proven_at = 0
}

/^[0-9]/ { read_entry() }
$1 == "open" { is_open[$2] = 1 }
$1 == "cut" { is_cut[$2] = 1 }
$1 == "received" { is_received[$2] = 1 }
$1 == "head" { new_head[$2] = $3 }
$1 == "saves" { saves = $2 + 0; last_group = $3 + 0; open_group = $4 + 0; save_began = $5 + 0; proven_at = state == "restored" ? 0 : $6 + 0 }
$1 == "mark" { mark_habit[$2] = $3 }
$1 == "slot" {
  group[$2] = $3; writes[$2] = $4 + 0; born[$2] = $5 + 0; need[$2] = $6 + 0; had_bytes[$2] = $7 + 0; offset[$2] = $8
  level_path[$2] = $9; seen_path[$2] = $10; seen_version[$2] = $11; seen_count[$2] = $12 + 0; was_doubted[$2] = $13
  saved_in[$2] = $14 + 0; seen_bytes[$2] = $15 + 0
}
$1 == "file" {
  old_stamp[$2] = $3; old_inode[$2] = $4; level_stamp[$2] = $5; since[$2] = $6 + 0; restless_since[$2] = $7 + 0
  opened_at[$2] = $8; traits[$2] = $9; head[$2] = $10; name_of[$4] = $2
}

END {
  for (path in old_stamp) if (!(path in stamp)) has_lost_files = 1
  for (path in stamp) track(path)
  for (path in stamp) sort_out(path)
  if (state != "restored") {
    check_marks()
    check_files()
  }
  gather_slots()
  
  if (!verdict) check_slots()
  if (!verdict) level_groups()
  if (!verdict) check_folders()
  report()
}

function read_entry(    words, path) {
  split($1, words, " ")
  path = substr($1, index($1, " ./") + 1)
  if (words[2] == "d") {
    folder_time[path] = words[4] + 0
    return
  }
  line[path] = substr($0, index($0, " ") + 1)
  inode[path] = words[1]; size[path] = words[3] + 0; time[path] = words[4] + 0; stamp[path] = words[3] " " words[4]
}

function parent(path) {
  sub(/\/[^\/]*$/, "", path)
  return path
}

function has(path, trait) {
  return index(traits[path], trait) > 0
}

function is_fresh(path) {
  return level_stamp[path] != stamp[path] && !has(path, "l")
}

function is_rewritten(path) {
  return is_fresh(path) && level_stamp[path] != ""
}

# The path with # for each number. It leaves them in number, with the depth of each and what its name says of it.
function template_of(path,    template, count, above) {
  template = ""
  for (count = 1; match(path, NUMBER); count++) {
    template = template substr(path, 1, RSTART - 1) "#"
    number[count] = substr(path, RSTART, RLENGTH)
    path = substr(path, RSTART + RLENGTH)
    above = template
    is_step[count] = template ~ /(epoch|step|iter|checkpoint)[-_=]?#$/
    is_shard[count] = template ~ /(rank|shard|part)[-_]?#$/ || path ~ /^-of-/
    depth_of[count] = gsub(/\//, "", above)
  }
  numbers = count - 1
  return template path
}

function slot_for(path) {
  return (path in group) ? path : template_of(path)
}

# Sets the traits: t for text, l for a log, r if it has come by a rename, o if it was seen open, and c if it is cut short.
function track(path,    was_log, is_appended, is_renamed, draft) {
  if (old_stamp[path] != stamp[path]) {
    was_log = has(path, "l")
    is_appended = head[path] != "" && size[path] > old_stamp[path] + 0 && index(new_head[path], head[path]) == 1
    is_renamed = old_inode[path] != "" && old_inode[path] "" != inode[path] ""
    draft = name_of[inode[path]]
    if (draft != "" && !(draft in stamp) && (level_stamp[draft] == "" || level_stamp[draft] == stamp[path])) {
      is_renamed = 1
      # An older file is an earlier save, which is being moved out of the way.
      if (now - since[draft] < LONGEST_DRAFT) was_draft[slot_for(draft)] = 1
    }
    if (old_stamp[path] == "" || now - since[path] > rest) restless_since[path] = now
    traits[path] = (has(path, "o") && now - since[path] < OUTLIVES_SLOW ? "o" : "") (path in new_head ? "t" : "")
    traits[path] = traits[path] (is_renamed && !(path in is_received) ? "r" : "") (path in is_cut ? "c" : "")
    # A save may be caught as it grows too, but not after it has been closed and counted.
    if (is_appended && (was_log || (level_stamp[path] == old_stamp[path] && !has_fellows(path)))) traits[path] = traits[path] "l"
    since[path] = now
    head[path] = substr(new_head[path], 1, size[path])
  }
  if (!(path in is_open)) opened_at[path] = ""
  else if (opened_at[path] == "") opened_at[path] = now
  if ((path in is_open) && is_fresh(path) && !has(path, "o")) traits[path] = traits[path] "o"

  slot_of[path] = slot_for(path)
  if (path ~ /\/_CHECKPOINT_METADATA$/) is_orbax[parent(path)] = 1
  if (has(path, "l") || (path in is_open)) return
  if (is_fresh(path)) has_closed_write[slot_of[path]] = 1
  if (since[path] > last_closed) last_closed = since[path]
}

# It has been part of a save with other files, and more than once.
function has_fellows(path,    slot, other) {
  slot = slot_for(path)
  if (!(slot in group) || writes[slot] < 2) return 0
  for (other in group) if (other != slot && group[other] == group[slot]) return 1
  return 0
}

# Finds the logs that are not known by their growth, and the files that only stand beside the saves.
function sort_out(path,    slot, is_new, above) {
  slot = slot_of[path]
  is_new = (path in is_open) && !(slot in group) && !(slot in has_closed_write)
  if (path ~ /tfevents[^\/]*$/ || (is_new && has(path, "t") && now - opened_at[path] > OUTLIVES_SLOW))
    if (!has(path, "l")) traits[path] = traits[path] "l"
  if (has(path, "l") || (is_new && (has(path, "t") || last_closed - opened_at[path] >= 1))) is_log[path] = 1
  else if (has(path, "t") && !has(path, "r") && now - since[path] <= rest && since[path] - restless_since[path] > OUTLIVES_SLOW)
    if (!has_fellows(path)) is_log[path] = 1
  # Orbax gives its files new random names each time, and its mark stands for them all.
  for (above = parent(path); above != "." && path !~ /\/_CHECKPOINT_METADATA$/; above = parent(above))
    if (above in is_orbax) is_inner[path] = 1
}

# The first reason stands. Once the ranks have ended, nothing more can be waited for.
function object(kind, why) {
  if (state == "succeeded") return
  if (!verdict || (verdict == "unfinished" && kind == "waiting")) verdict = state == "running" ? kind : "unfinished"
  if (!reason) reason = why
}

function mark_for(path) {
  if (path ~ /\.distcp$/) return parent(path) "/.metadata"
  if (path ~ /\/checkpoint-[0-9]+\/training_args\.bin$/) return parent(path) "/trainer_state.json"
  if (path ~ /\/[^\/]+\/[^\/]*_(model|optim)_states\.pt$/) return parent(parent(path)) "/latest"
  return ""
}

function check_marks(    path, folder, mark, kind, is_old, missing) {
  for (path in stamp) if (level_stamp[path] != "") is_old[parent(path)] = 1
  for (path in stamp) {
    if (!is_fresh(path)) continue
    folder = parent(path)
    mark = mark_for(path)
    if (match(path, /\.orbax-checkpoint-tmp[^\/]*\//)) {
      folder = substr(path, 1, RSTART + RLENGTH - 2)
      object("unfinished", folder " is not committed")
      to_drop[folder] = 1
    } else if (mark == "") {
      continue
    } else if ((mark in stamp) && size[mark] > 0 && (is_fresh(mark) || ((folder in is_old) && !is_rewritten(path)))) {
      is_marked[folder] = 1
      mark_habit[template_of(folder)] = "kept"
    } else if (!(folder in missing) || is_rewritten(path)) {
      missing[folder] = mark
    }
  }
  # A program that has gone on to another such folder, and has never written a mark, writes none.
  for (folder in missing) {
    kind = template_of(folder)
    if (mark_habit[kind] == "") mark_habit[kind] = folder
    else if (mark_habit[kind] != "kept" && mark_habit[kind] != folder) mark_habit[kind] = "none"
  }
  for (folder in missing) {
    if (mark_habit[template_of(folder)] == "none") continue
    object("unfinished", folder " has no " substr(missing[folder], length(parent(missing[folder])) + 2))
    if (folder in is_old) must_go_back = 1
    else to_drop[folder] = 1
  }
}

function check_files(    path, slot, saves_by_renaming) {
  for (path in stamp) if (has(path, "r")) saves_by_renaming = 1
  if (has_lost_files && state == "running") object("waiting", "files are being removed")
  for (path in stamp) {
    if (!is_fresh(path) || (path in is_log)) continue
    slot = slot_of[path]
    if (is_merging) {
      object("waiting", "another worker has writes that have not arrived")
      must_go_back = 1
    }
    if (has(path, "c")) object("unfinished", path " is cut short")
    else if (state == "running" && (path in is_open)) object("unfinished", path " is open for writing")
    else if (state == "running" && !has(path, "r") && now - since[path] < rest) object("waiting", path " keeps changing")
    else if ((path in is_open) && !(slot in group)) object("unfinished", path " was being written")
    else continue
    if (!is_rewritten(path) && ((slot in group) ? slot != path : saves_by_renaming)) to_drop[path] = 1
    else if (!is_dropped(path)) must_go_back = 1
  }
}

function is_dropped(path) {
  for (; path != "."; path = parent(path)) if (path in to_drop) return 1
  return 0
}

function is_member(path) {
  return !(path in is_log) && !(path in is_inner)
}

# Files such as shard-0 and shard-1 have turned out to be written again under the same names, so each is a slot.
function split_fixed_names(    path, slot, is_fixed, is_a_log) {
  for (path in stamp) {
    slot = slot_of[path]
    if (has(path, "l")) is_a_log[slot] = 1
    else if (is_rewritten(path) && slot != path && (slot in group) && writes[slot] == 1) is_fixed[slot] = 1
  }
  for (path in stamp) {
    slot = slot_of[path]
    if (!(slot in is_fixed) || level_stamp[path] == "") continue
    slot_of[path] = level_path[path] = path
    group[path] = group[slot]; writes[path] = need[path] = 1; born[path] = born[slot]; had_bytes[path] = level_stamp[path] + 0
    offset[path] = ""; saved_in[path] = saved_in[slot]
  }
  for (slot in is_fixed) delete group[slot]
  for (slot in is_a_log) if ((slot in group) && !(slot in has_closed_write)) delete group[slot]
}

function note_numbers(slot, path,    at, key) {
  template_of(path)
  for (at = 1; at <= numbers; at++) {
    key = slot SUBSEP at
    if (!(key in first_number)) first_number[key] = number[at]
    else if (first_number[key] "" != number[at] "") varies[key] = 1
    if (is_step[at] || number[at] !~ /^[0-9]+$/ || number[at] + 0 >= ranks) is_no_rank[key] = 1
    else if (number[at] + 0 == 0) has_zero[key] = 1
  }
}

# One number of a path may be a rank's. Of the others, the first that varies is the step's, with those in the same name.
function find_step(slot,    at, key) {
  template_of(newest[slot])
  for (at = 1; at <= numbers; at++) {
    key = slot SUBSEP at
    if ((key in varies) && (is_shard[at] || ((key in has_zero) && !(key in is_no_rank)))) rank_at[slot] = at
  }
  step_depth[slot] = 0
  for (at = numbers; at >= 1; at--) if (((slot, at) in varies) && at != rank_at[slot]) step_depth[slot] = depth_of[at]
}

# The same for all the files of one save.
function step_of(slot, path,    at, step) {
  if (step_depth[slot] == 0 || path == "") return ""
  template_of(path)
  for (at = 1; at <= numbers; at++) if (at != rank_at[slot] && depth_of[at] <= step_depth[slot]) step = step " " number[at]
  return step
}

# Describes each slot's latest write, and the one before it.
function gather_slots(    path, slot, step, before, in_step) {
  split_fixed_names()
  for (path in stamp) {
    if (!is_member(path)) continue
    slot = slot_of[path]
    if (slot != path) note_numbers(slot, path)
    if (!(slot in newest) || is_later(path, newest[slot])) newest[slot] = path
  }
  for (slot in newest) {
    if (slot != newest[slot] && (slot in group)) note_numbers(slot, level_path[slot])
    find_step(slot)
    latest_step[slot] = step_of(slot, newest[slot])
  }
  for (path in stamp) {
    if (!is_member(path)) continue
    slot = slot_of[path]
    step = step_of(slot, path)
    in_step[slot, step]++
    if (step == latest_step[slot]) add_to_write(slot, path)
    else if (!(slot in before) || is_later(path, before[slot])) before[slot] = path
  }
  for (slot in was_draft) if (!(slot in newest) && writes[slot] < 2) delete group[slot]
  for (slot in newest) {
    if (slot in before) count_before[slot] = in_step[slot, step_of(slot, before[slot])]
    if (!(slot in group)) continue
    has_moved[slot] = version[slot] != "" || step_of(slot, level_path[slot]) != latest_step[slot]
    has_moved_again[slot] = has_moved[slot] && seen_path[slot] != "" &&
      (seen_version[slot] "" != version[slot] "" || step_of(slot, seen_path[slot]) != latest_step[slot])
  }
}

function is_later(path, other) {
  return time[path] > time[other] || (time[path] == time[other] && (length(path) > length(other) || (length(path) == length(other) && path > other)))
}

function add_to_write(slot, path) {
  is_latest[path] = 1
  count[slot]++
  bytes[slot] += size[path]
  if (!is_fresh(path)) return
  is_written[slot] = 1
  if ((slot == path || is_rewritten(path)) && time[path] >= version[slot] + 0) version[slot] = time[path] ""
  if (path in is_open) was_left_open[slot] = path
  if (has(path, "r") || (parent(path) in is_marked)) return
  unproven[slot] = path
  if (since[path] > written_at[slot]) written_at[slot] = since[path]
  if (has(path, "o")) was_slow[slot] = 1
  if (!has(path, "t") || size[path] > 4096) is_large[slot] = 1
}

function check_slots(    slot, is_known, is_smaller, usual, lived) {
  if (state == "restored") return
  for (slot in is_written) {
    is_known = (slot in group) && (has_moved[slot] || count[slot] <= need[slot])
    # A small file that was caught open has been stalled, and its size says nothing.
    if (is_known && bytes[slot] == had_bytes[slot] && (bytes[slot] > 1048576 || !(slot in was_slow))) continue
    if (count[slot] < needed(slot)) {
      lacks(slot, newest[slot] " has " count[slot] " of the " needed(slot) " files like it that the save before had")
      note_seen(slot)
    } else if (slot in was_left_open) {
      lacks(slot, was_left_open[slot] " was being written")
    } else if (slot in unproven) {
      
      usual = has_moved_again[slot] && seen_bytes[slot] < had_bytes[slot] ? seen_bytes[slot] : had_bytes[slot]
      is_smaller = is_known && bytes[slot] < usual * least_share(slot)
      lived = state == "running" ? now - written_at[slot] : 0
      if (is_smaller && lived < OUTLIVES_SMALLER) {
        lacks(slot, unproven[slot] " is smaller than the one before", "waiting")
        note_seen(slot)
      } else if ((slot in was_slow) && state != "stopped" && lived < OUTLIVES_SLOW) {
        lacks(slot, unproven[slot] " was still being written a moment ago", "waiting")
      }
    }
  }
}

# Of the usual size. A small text is written in one go, and its length varies with its numbers. A save that was not under
# way when the ranks were stopped has been made for that, and a compressed one may be a little smaller.
function least_share(slot) {
  if (slot in was_slow) return 1
  return !(slot in is_large) ? 0.75 : state == "stopped" ? 0.9 : 1
}

# A program that has gone on to the next save has shown that the last one needed no more.
function needed(slot) {
  if (!(slot in group)) return count_before[slot] + 0
  if (!has_moved[slot]) return 0
  if (has_moved_again[slot] && seen_count[slot] < need[slot]) return seen_count[slot]
  return count_before[slot] > 0 && count_before[slot] < need[slot] && writes[slot] == 1 ? count_before[slot] : need[slot]
}

function note_seen(slot) {
  seen_path[slot] = newest[slot]; seen_version[slot] = version[slot]; seen_count[slot] = count[slot]; seen_bytes[slot] = bytes[slot]
}

# An unfinished save under new names has done the one before no harm.
function lacks(slot, why, kind) {
  object(kind ? kind : "unfinished", why)
  if (version[slot] != "" || (!(slot in group) && !count_before[slot])) must_go_back = 1
  else is_short[slot] = 1
}

function level_groups(    slot, id) {
  for (slot in group) if (has_moved[slot]) note_move(slot, group[slot])
  if (state != "restored") for (slot in group) if (!has_moved[slot] && (group[slot] in moved)) await_or_part(slot, group[slot])
  # Those that are left may be in two rounds: the one that has shown who belongs, and the next.
  for (slot in group) {
    id = group[slot]
    if (state == "succeeded" || !(id in parted) || !(id in again_at) || has_moved_again[slot] || time[newest[slot]] >= again_at[id]) continue
    is_behind[id] = newest[slot]
    next_round[id] = again_at[id]
  }
  if (state != "restored" && state != "succeeded") for (id in moved) if (!(id in is_behind)) find_next_round(id)
  for (slot in group) {
    id = group[slot]
    if (!(id in is_behind) || !has_moved[slot] || ((id in next_round) && time[newest[slot]] < next_round[id])) continue
    is_ahead[slot] = 1
    lacks(slot, newest[slot] " has been written, and " is_behind[id] " has not")
    note_seen(slot)
  }
  level_slots()
}

function note_move(slot, id) {
  if (!(id in moved) || born[slot] < first_born[id]) first_born[id] = born[slot]
  if (!(id in moved) || offset[slot] + 0 < first_offset[id]) first_offset[id] = offset[slot] + 0
  if (has_moved_again[slot] && (!(id in again_at) || time[newest[slot]] < again_at[id])) again_at[id] = time[newest[slot]]
  if (slot ~ /best/) has_best_moved[id] = 1
  if (id == open_group) open_group = 0
  moved[id] = 1
}

# For a slot that has not been written with the rest of its group. It is no part of a save once one has gone without it.
# Nor is a small file that was there before the first save, such as the settings, or a best model.
function await_or_part(slot, id,    is_setting) {
  is_setting = (slot in newest) && (has(newest[slot], "t") || line[newest[slot]] ~ /^l/) && offset[slot] != "" && offset[slot] + 0 < first_offset[id]
  is_setting = writes[slot] == 1 && had_bytes[slot] <= SMALL && (is_setting || born[slot] < first_born[id])
  if (state == "succeeded" || (id in again_at) || is_setting || (slot ~ /best/ && !(id in has_best_moved))) {
    if (!(id in parted)) parted[id] = ++last_group
    group[slot] = parted[id]
  } else {
    is_behind[id] = level_path[slot]
  }
}

# Every slot has moved. But if a write went unseen, the slot that leads a save may be at the start of the next one.
function find_next_round(id,    slot, leader, span, earlier, was_watched, gap) {
  for (slot in group) {
    if (group[slot] != id) continue
    if (offset[slot] == "") return
    if (offset[slot] == 0) leader = slot
    else if (seen_path[slot] != "") was_watched = 1
    if (offset[slot] > span) span = offset[slot]
  }
  if (leader == "" || (was_watched && seen_path[leader] == "") || (was_doubted[leader] && has_moved_again[leader])) return
  for (slot in group)
    if (group[slot] == id && time[newest[slot]] < time[newest[leader]] && (earlier == "" || is_later(newest[slot], earlier))) earlier = newest[slot]
  gap = 2 * span + (state == "running" ? rest + 1 : 0.05)
  if (earlier == "" || time[newest[leader]] - time[earlier] <= gap) return
  is_behind[id] = earlier
  next_round[id] = time[newest[leader]]
  was_doubted[leader] = 1
}

function level_slots(    slot, path, id, began, most) {
  for (slot in group) if (!(slot in newest) && had_bytes[slot] > most) most = had_bytes[slot]
  for (slot in newest) {
    if (!(slot in group) && (slot in is_written) && state != "restored") {
      if (!open_group) open_group = ++last_group
      group[slot] = open_group; born[slot] = saves; writes[slot] = 0
    }
    if (!(slot in group)) continue
    id = group[slot]
    if (!(id in began) || time[newest[slot]] < began[id]) began[id] = time[newest[slot]]
    if (bytes[slot] > most) most = bytes[slot]
  }
  for (slot in newest) {
    if (!(slot in group) || (slot in is_ahead)) continue
    if (state != "restored") {
      if (!has_moved[slot] && !(slot in is_written)) continue
      is_leveled[slot] = 1
      if (has_moved[slot]) has_repeated = 1
      # A small file that is written often must not push the saves out of the sets that are kept.
      if ((has_moved[slot] || !writes[slot]) && (bytes[slot] > SMALL || bytes[slot] * 10 >= most)) note_new_save(slot)
      if (has_moved[slot] || !writes[slot]) writes[slot]++
      need[slot] = count[slot]; had_bytes[slot] = bytes[slot]
      if (!(group[slot] in next_round)) offset[slot] = time[newest[slot]] - began[group[slot]]
    }
    level_path[slot] = newest[slot]
    seen_path[slot] = seen_version[slot] = was_doubted[slot] = ""
  }
  for (path in stamp) if (!(slot_of[path] in is_ahead) && (!(path in is_log) || state == "restored")) level_stamp[path] = stamp[path]
  saves += is_new_save
  if (is_new_save) proven_at = has_new_shape ? now + OUTLIVES_NEW : 0
  # Files of new kinds, with none written again, may be the rest of the save before.
  if (is_new_save && (has_repeated || !save_began || saves - save_began > MOST_PAUSES)) save_began = saves
  for (slot in is_leveled) in_save[group[slot]] = 1
  for (slot in group) if (group[slot] in in_save) saved_in[slot] = saves
}

function note_new_save(slot,    folder) {
  is_new_save = 1
  folder = parent(newest[slot])
  if (!writes[slot] && !count_before[slot] && !(folder in is_marked) && !(folder in is_orbax)) has_new_shape = 1
}

# A save may begin by removing the last one, or by making its folder.
function check_folders(    slot, path, folder, has_files, is_kind, last) {
  for (slot in group) {
    if (slot in newest) continue
    if (is_new_save || saved_in[slot] < saves || state == "restored") delete group[slot]
    else if (state != "succeeded") {
      object("unfinished", level_path[slot] " has been removed")
      must_go_back = 1
    }
  }
  for (path in stamp) {
    for (folder = parent(path); folder != "." && !(folder in has_files); folder = parent(folder)) has_files[folder] = 1
    if (!(path in is_log) && time[path] > last) last = time[path]
  }
  for (folder in has_files) is_kind[template_of(folder)] = 1
  for (folder in folder_time) {
    if (state == "restored" || (folder in has_files) || folder_time[folder] < last) continue
    if (!(template_of(folder) in is_kind) && folder !~ /\.orbax-checkpoint-tmp/) continue
    object("unfinished", folder " is empty")
    to_drop[folder] = 1
  }
}

function report(    path, slot, kind) {
  gsub(/ \.\//, " ", reason)
  sub(/^\.\//, "", reason)
  print (verdict ? verdict : "whole"), reason
  print "saves", saves, last_group, open_group, save_began, proven_at
  for (slot in group)
    print "slot", slot, group[slot], writes[slot], born[slot], need[slot], had_bytes[slot], offset[slot], level_path[slot],
      seen_path[slot], seen_version[slot], seen_count[slot], was_doubted[slot], saved_in[slot], seen_bytes[slot]
  for (kind in mark_habit) print "mark", kind, mark_habit[kind]
  for (path in stamp) {
    print "file", path, stamp[path], inode[path], level_stamp[path], since[path], restless_since[path], opened_at[path], traits[path], head[path]
    if (!verdict && !(path in is_log)) print "save", line[path]
    if ((slot_of[path] in is_short) && (path in is_latest)) to_drop[path] = 1
  }
  if (verdict && !must_go_back) for (path in to_drop) print "drop", path
}

# Says where each file that another worker has delivered belongs, as if it had been written in the first worker's folder.
# Input: listings, each line tagged: base, as the attempt began; received, since then; live; and arrived. Also seen, with each
# folder that there has been. delay is what to add to a time of the other worker's. Output: two paths for each file.

BEGIN { FS = OFS = "\002" }

{
  split($1, words, " ")
  tag = words[1]
  path = substr($1, index($1, " ./") + 1)
  stamp = words[3] " " words[4]
}
tag == "base" { is_given[path, stamp] }
tag == "received" { is_given[path, stamp]; came_as[stamp] = path }
tag == "seen" { was_there[path] }
tag == "live" && words[2] == "d" { is_folder[path] }
tag == "live" && words[2] ~ /[fl]/ { stamp_of[path] = stamp; time_of[path] = words[4] + 0 }
tag == "arrived" { place(path, words[4] + delay) }

function template_of(text) {
  gsub(/[0-9]+/, "#", text)
  return text
}

function parent(text) {
  sub(/\/[^\/]*$/, "", text)
  return text
}

function place(path, time,    folder, missing, renamed) {
  for (folder = parent(path); folder != "."; folder = parent(folder)) if (!(folder in is_folder)) missing = folder
  if (missing != "") renamed = new_name_of(missing, path, time)
  if (renamed != "") print path, renamed substr(path, length(missing) + 1)
  # A folder that has been pruned stays gone.
  else if (!(missing in was_there) && (!(path in stamp_of) || ((path, stamp_of[path]) in is_given))) print path, path
}

# A folder that was renamed has another kind of name, and the first worker's file of this kind, from about the same time.
function new_name_of(missing, path, time,    inside, above, other, folder, best, distance, least, target) {
  inside = substr(path, length(missing) + 1)
  above = parent(missing) "/"
  for (other in stamp_of) {
    if (index(other, above) != 1 || ((other, stamp_of[other]) in is_given) || (stamp_of[other] in came_as)) continue
    folder = substr(other, length(above) + 1)
    if (!sub(/\/.*/, "", folder)) continue
    folder = above folder
    if (template_of(folder) == template_of(missing) || template_of(substr(other, length(folder) + 1)) != template_of(inside)) continue
    distance = time_of[other] > time ? time_of[other] - time : time - time_of[other]
    if (best == "" || distance < least) { best = folder; least = distance }
  }
  target = best inside
  return best != "" && (!(target in stamp_of) || came_as[stamp_of[target]] == path) ? best : ""
}

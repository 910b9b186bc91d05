# Says whether a run that waits on its host may take its GPUs, by the rules of plan/gpu-use.ts and plan/tickets.ts.
# Input: a probe, and "candidate NUMBER UUID BYTES MODEL" for each GPU that the run could take, with the best first. One counts
# as in use from that many bytes on, or while a program is listed on it. With 0 bytes it never does.
# Output: "ahead JOBS", and if the turn has come, "take NUMBER MODEL" for as many as count. "blocked" says that
# programs outside muster leave it too few.

$1 == "candidate" {
  number_at[++candidates] = $2
  uuid_of[$2] = $3
  limit_of[$2] = $4 + 0
  model_of[$2] = substr($0, length($1 $2 $3 $4) + 5)
}
$1 == "stack" { own_id = $2 "" }
$1 == "ticket" && NF == 3 { read_ticket($3) }
$1 == "held" && $2 == vendor { is_taken[$3] }
$1 == "hold" && $2 == vendor { has_hold[$3] }
$1 == "nvidia-exit" && $2 != "0" && $2 != "absent" && vendor == "nvidia" { is_broken = 1 }
$1 == "nvidia-use" { split(substr($0, 12), fields, / *, */); used_by_uuid[fields[1]] = fields[2] * 1048576 }
$1 == "amd-use" && vendor == "amd" { split($2, fields, ","); used_by_number[fields[1]] = fields[2] + 0 }
$1 == "nvidia-program" {
  split(substr($0, 16), fields, / *, */)
  if (fields[2] ~ /^[0-9]+$/ && !is_service(fields[3])) has_program[fields[1]]
}

# Any user may have written one.
function read_ticket(name,    words) {
  if (name !~ /^muster-ticket,[A-Za-z0-9_]+,[0-9]+,[A-Za-z0-9_.+-]+,[0-9]+,(nvidia|amd),(granted-[0-9]+|[0-9]+(\+[0-9]+)*)?,[0-9]+$/) return
  split(name, words, ",")
  if (words[3] + 0 > 1e12) return
  id_of[++tickets] = words[2] ""
  place_of[tickets] = words[3] + 0
  vendor_of[tickets] = words[6]
  wanted_by[tickets] = words[7]
}

function is_service(name) {
  if (name ~ /(^|\/)(nvidia-[A-Za-z0-9_-]+|nv-hostengine|gnome-[A-Za-z0-9_-]+|kwin[A-Za-z0-9_]*|Xorg|Xwayland|nautilus|sunshine|nxnode\.bin)$/) return 1
  return name ~ /^\/(usr\/(lib|libexec|share)|snap)\// && name !~ /python|java|\/R($|[^A-Za-z0-9_])/
}

function is_in_use(gpu) {
  if (!limit_of[gpu] || gpu in has_hold) return 0
  return uuid_of[gpu] in has_program || used_by_uuid[uuid_of[gpu]] + used_by_number[gpu] >= limit_of[gpu]
}

END {
  for (each = 1; each <= tickets; each++) {
    if (id_of[each] == own_id || wanted_by[each] ~ /^granted/) continue
    if (place_of[each] > number + 0 || (place_of[each] == number + 0 && id_of[each] > own_id)) continue
    ahead++
    if (vendor_of[each] == vendor) for (at = split(wanted_by[each], fields, /\+/); at > 0; at--) is_taken[fields[at] + 0]
  }
  print "ahead", ahead + 0
  for (each = 1; each <= candidates && found < count + 0 && !is_broken; each++) {
    gpu = number_at[each]
    if (gpu in is_taken || is_in_use(gpu)) continue
    chosen = chosen "take " gpu " " model_of[gpu] "\n"
    found++
  }
  if (found == count + 0) printf "%s", chosen
  for (each = 1; each <= candidates; each++) left += !is_in_use(number_at[each])
  if (left < count + 0) print "blocked"
}

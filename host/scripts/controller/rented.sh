# The delete of a VM's setup, which is the last chance for its results. Nothing that is wrong with the VM spares it.

empty_machine() {
  local _
  [[ ,$MUSTER_FORGET, != *,"$name",* ]] || return 0
  for _ in 1 2; do
    with_verdicts undo check_stores >/dev/null
    (($? == 3)) || return 0
    collect < <(print_site)
    case $? in
      0) continue ;;
      4) echo "This machine cannot store the results of $name, so that VM was not ended and is still billed." ;;
      127) echo "muster is not here to copy the results of $name, so that VM was not ended and is still billed." ;;
      *) return 0 ;;
    esac
    echo "Mend that and destroy again, or give its results up by destroying with MUSTER_FORGET=$name"
    return 1
  done
}

# Releases an owned host, once what its ranks wrote is safe.

# release_with HOST COMMAND...: the host keeps what goes on changing, and all of it if muster is not here to copy it.
release_with() {
  local try said line size keep_rest='' notes=${results/#\~/$HOME}
  for try in 1 2 3 4; do
    said=$(with_verdicts "${@:2}") && break
    [[ $? == 3 && ! $keep_rest ]] || return 1
    collect < <(print_site)
    case $? in
      0) ((try < 3)) || keep_rest=1 ;;
      127) keep_rest=1 ;;
      *) return 1 ;;
    esac
  done
  while IFS= read -r line; do
    case $line in
      muster-kept-size\ *[KMGT]) size=${line#* } && size=" (${size%?} ${size: -1}iB)" ;;
      muster-kept\ *) mkdir -p "$notes"; echo "$1 keeps outputs$size in ${line#* }" | tee -a "$notes/KEPT-ON-HOSTS" >&2 ;;
    esac
  done < <(echo "$said")
  : >"$work/clean.$id"
}
